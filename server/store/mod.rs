//! Postgres. Only this folder knows diesel.
//!
//! A write outside a transaction is read with `load`, never `get_result`. That answers at the first row, which
//! Postgres may send ahead of a commit that then fails.

mod address;
mod audit;
mod campaigns;
mod caps;
mod connect;
mod events;
mod held_files;
mod job_writes;
mod jobs;
mod logins;
mod logs;
mod metrics;
mod outbox;
mod projects;
mod queue;
mod retention;
mod schedules;
mod schema;
mod statement;
mod stats;
mod tasks;
mod threads;
mod tokens;
mod transaction;
mod uploads;
mod waits;
mod workers;
mod writes;

pub use address::DatabaseUrl;
use diesel::result::DatabaseErrorKind;
use diesel_async::{
    AsyncPgConnection,
    pooled_connection::deadpool::{Object, Pool, PoolError},
};
pub use jobs::{JobRef, UsageGroup};
pub use logins::LoginKind;
pub use logs::JobLog;
pub use metrics::Readings;
pub use outbox::{HeldCall, LANES};
pub use projects::ProjectRecord;
pub use queue::{Candidate, Queue, Standing};
pub use tasks::TaskFilter;
pub use threads::{Cursor, ThreadMarks};
pub use tokens::new_secret;
pub use transaction::{Answer, Locked, Transaction};
pub use workers::Registration;
pub use writes::Writes;

#[derive(Clone)]
pub struct Store {
    pool: Pool<AsyncPgConnection>,
    /// For heartbeats and the engine alone, so that no flood of logs or reads can hold up a lease.
    reserve: Pool<AsyncPgConnection>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// It may pass. A write that ends so may or may not have been committed.
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    /// The same request would fail again.
    #[error("the database refused: {0}")]
    Refused(String),
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

impl From<diesel::result::Error> for StoreError {
    fn from(error: diesel::result::Error) -> Self {
        use diesel::result::Error::{DatabaseError, DeserializationError};
        // SQLSTATE classes 22, 23 and 54: bad data, a broken constraint, a limit. Everything else may pass.
        let is_about_data = |state: &str| ["22", "23", "54"].iter().any(|class| state.starts_with(class));
        match &error {
            DatabaseError(DatabaseErrorKind::UnableToSendCommand, _) => Self::Unavailable(error.to_string()),
            DatabaseError(_, info) if !info.sqlstate().is_some_and(|state| is_about_data(&state.to_string())) => {
                Self::Unavailable(error.to_string())
            }
            DeserializationError(cause) => Self::Refused(format!(
                "a stored value cannot be read, as when a newer release wrote it: {}",
                drover::client::root_cause(&**cause)
            )),
            _ => Self::Refused(error.to_string()),
        }
    }
}

impl From<PoolError> for StoreError {
    fn from(error: PoolError) -> Self {
        Self::Unavailable(drover::client::root_cause(&error))
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Refused(format!("a stored value cannot be read: {error}"))
    }
}

impl From<prost::DecodeError> for StoreError {
    fn from(error: prost::DecodeError) -> Self {
        Self::Refused(format!("a stored value cannot be read: {error}"))
    }
}

impl Store {
    async fn connection(&self) -> Result<Object<AsyncPgConnection>> {
        Ok(self.pool.get().await?)
    }

    async fn reserved_connection(&self) -> Result<Object<AsyncPgConnection>> {
        Ok(self.reserve.get().await?)
    }
}

fn task_state(word: &str) -> drover::v1::TaskState {
    drover::v1::TaskState::from_str_name(&format!("TASK_STATE_{}", word.to_uppercase())).unwrap_or_default()
}

/// Postgres stores no NUL in text.
fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
