//! Sorts database errors by what the caller can do about them.

use std::time::Duration;

use diesel::result::{DatabaseErrorKind, Error};

use crate::server::model::UnreadableTask;

const READ_ONLY: &str = "25006";
const LOCK_TIMEOUT: &str = "55P03";
/// The SQLSTATE classes of bad data, a broken constraint, a limit, and an exception that a trigger raised.
const CAUSED_BY_THE_STATEMENT: [&str; 4] = ["22", "23", "54", "P0"];

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// The error may be temporary. A write that fails with it may or may not have been committed.
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    #[error("another transaction holds a lock that this needs; try again, or end that transaction")]
    Locked,
    /// The same request would fail again, but other requests may succeed.
    #[error("the database refused: {0}")]
    Refused(String),
    #[error(transparent)]
    Unreadable(#[from] Box<UnreadableTask>),
}

impl StoreError {
    pub(super) fn no_answer(limit: Duration) -> Self {
        Self::Unavailable(format!("it did not answer within {}", humantime::format_duration(limit)))
    }

    pub(super) fn undecodable(cause: impl std::fmt::Display) -> Self {
        Self::Refused(format!("a stored value cannot be read, as when a newer release wrote it: {cause}"))
    }
}

fn sqlstate(error: &Error) -> Option<String> {
    if let Error::DatabaseError(_, info) = error { info.sqlstate().map(|state| state.to_string()) } else { None }
}

pub(super) fn is_read_only(error: &Error) -> bool {
    sqlstate(error).as_deref() == Some(READ_ONLY)
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        let state = sqlstate(&error).unwrap_or_default();
        match &error {
            _ if state == LOCK_TIMEOUT => Self::Locked,
            Error::DatabaseError(DatabaseErrorKind::UnableToSendCommand, _) => Self::Unavailable(error.to_string()),
            Error::DatabaseError(..) if !CAUSED_BY_THE_STATEMENT.iter().any(|class| state.starts_with(class)) => {
                Self::Unavailable(error.to_string())
            }
            Error::DeserializationError(cause) => Self::undecodable(drover::client::root_cause(&**cause)),
            _ => Self::Refused(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::undecodable(error)
    }
}

impl From<prost::DecodeError> for StoreError {
    fn from(error: prost::DecodeError) -> Self {
        Self::undecodable(error)
    }
}
