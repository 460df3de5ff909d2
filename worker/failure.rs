//! The ways in which a job can fail, and the outcome that each reports to the server.

use std::io;

use drover::v1::{Outcome, Refusal};
use jiff::Timestamp;

/// Messages that mean a full disk: two from the operating system, then git's own for writing an index and for checking
/// out a file.
const SIGNS_OF_A_FULL_DISK: [&str; 4] =
    ["No space left on device", "Disk quota exceeded", "Out of diskspace", "unable to write file"];

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    /// What happened, and the remedy.
    pub message: String,
    /// Whether a damaged clone could have caused the failure.
    pub may_be_damaged_clone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    Failed,
    Transient,
    /// The agent's quota is used up. Holds the reset time, if the agent stated one.
    Limited(Option<Timestamp>),
    AgentUnfit,
    /// No job at all can run on this worker.
    WorkerUnfit,
    Refused(Refusal),
    Stopped,
    Revoked,
}

impl FailureKind {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { kind: self, message: message.into(), may_be_damaged_clone: false }
    }

    pub fn outcome(self) -> Outcome {
        match self {
            Self::Failed => Outcome::Failed,
            Self::Transient => Outcome::Transient,
            Self::Limited(_) => Outcome::Limited,
            Self::AgentUnfit | Self::WorkerUnfit => Outcome::Unfit,
            Self::Refused(_) => Outcome::Refused,
            Self::Stopped => Outcome::Stopped,
            Self::Revoked => Outcome::Revoked,
        }
    }
}

impl Failure {
    pub fn revoked() -> Self {
        FailureKind::Revoked.because("the job was revoked")
    }

    /// Whether the project's files or settings caused the failure, rather than the worker or a request to stop.
    pub fn is_caused_by_project(&self) -> bool {
        matches!(self.kind, FailureKind::Failed | FailureKind::Refused(_))
    }

    /// Classifies an error on this machine by its message, since git reports a full disk in no other way.
    pub fn local(message: String) -> Self {
        if SIGNS_OF_A_FULL_DISK.iter().any(|sign| message.contains(sign)) {
            return FailureKind::WorkerUnfit.because(format!("the worker's disk is full; free some space ({message})"));
        }
        FailureKind::Failed.because(message)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::local(format!("the worker cannot use the task's folder: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_spends_no_try_however_git_words_it() {
        let kind = |words: &str| Failure::local(words.to_owned()).kind;
        assert_eq!(kind("fatal: sha1 file 'index.lock' write error. Out of diskspace"), FailureKind::WorkerUnfit);
        assert_eq!(kind("error: unable to write file README.md"), FailureKind::WorkerUnfit);
        assert_eq!(kind("error: unable to create file a: File name too long"), FailureKind::Failed);
    }
}
