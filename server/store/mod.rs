//! Postgres. Only this folder knows diesel, and `connection` runs every query.

mod address;
mod audit;
mod call_metrics;
mod campaigns;
mod caps;
mod connection;
mod error;
mod events;
mod held_files;
mod job_writes;
mod jobs;
mod logins;
mod logs;
mod metrics;
mod migrate;
mod notifications;
mod outbox;
mod projects;
mod queue;
mod races;
mod retention;
mod schedules;
mod schema;
mod statement;
mod stats;
mod task_lists;
mod task_writes;
mod tasks;
mod threads;
mod tokens;
mod transaction;
mod uploads;
mod waits;
mod workers;
mod writes;

use std::{sync::Arc, time::Duration};

pub use address::DatabaseUrl;
pub use call_metrics::CallMetrics;
use connection::{Call, Pools, Query, Target};
use drover::{
    convert::{self, task_state},
    v1::TaskState,
};
pub use error::StoreError;
pub use jobs::UsageGroup;
pub use logins::{Holder, LoginId, LoginKind};
pub use logs::{JobLog, LogBatch};
pub use metrics::MetricRows;
pub use outbox::{HeldCall, LANES};
pub use projects::{ProjectChange, ProjectRecord};
pub use queue::{Candidate, Queue, TaskSyncState};
pub use task_lists::{Order, TaskFilter};
pub use threads::{Cursor, ThreadMarks};
pub use tokens::new_secret;
pub use transaction::{LockWait, LockedTask, Locks, StoredResponse, Transaction};
pub use workers::{Heartbeat, Registration};
pub use writes::Writes;

use crate::server::log_once;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

const TASK_STATES: [TaskState; 7] = {
    use TaskState::{Blocked, Cancelled, Complete, Paused, Queued, Running, Waiting};
    [Queued, Running, Waiting, Blocked, Paused, Complete, Cancelled]
};

#[derive(Clone)]
pub struct Store {
    pools: Arc<Pools>,
}

impl Store {
    /// Brings the schema up to date. The deadline of each call depends on `lease`.
    pub async fn open(url: DatabaseUrl, lease: Duration) -> Result<Self> {
        let connection = url.connect().await.map_err(|error| {
            StoreError::Unavailable(format!(
                "cannot connect to {url}: {error}; check --database-url, and that Postgres runs"
            ))
        })?;
        migrate::run(connection).await.map_err(|error| StoreError::Refused(format!("cannot migrate: {error}")))?;
        Ok(Self { pools: Pools::new(url, lease)? })
    }

    pub fn call_metrics(&self) -> &CallMetrics {
        &self.pools.metrics
    }

    fn call(&self, name: &'static str) -> Call<'_> {
        Call { name, target: Target::Shared(&self.pools) }
    }

    fn long_call(&self, name: &'static str) -> Call<'_> {
        Call { name, target: Target::Long(&self.pools) }
    }

    fn reserved_call(&self, name: &'static str) -> Call<'_> {
        Call { name, target: Target::Reserved(&self.pools) }
    }
}

fn state_word(state: TaskState) -> String {
    convert::word(state.as_str_name())
}

/// The values of `tasks.state` for which `rule` holds. Queries take this list, so that they restate no rule.
fn states_where(rule: impl Fn(TaskState) -> bool) -> Vec<String> {
    TASK_STATES.into_iter().filter(|state| rule(*state)).map(state_word).collect()
}

/// Leaves out a row that cannot be decoded, so that it does not hide the others.
fn if_readable<T, E: std::fmt::Display>(what: impl std::fmt::Display, decoded: Result<T, E>) -> Option<T> {
    decoded
        .inspect_err(|cause| log_once::warn(format_args!("{what} is left out, since it cannot be read: {cause}")))
        .ok()
}

/// Postgres stores no NUL in text.
fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
