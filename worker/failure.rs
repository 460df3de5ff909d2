//! Every way in which a job does not succeed, in the terms of the server's outcomes.

use std::io;

use drover::v1::{Outcome, Refusal};
use jiff::Timestamp;

/// The system's words, then git's own as it writes an index and as it checks a file out.
const SIGNS_OF_A_FULL_DISK: [&str; 4] =
    ["No space left on device", "Disk quota exceeded", "Out of diskspace", "unable to write file"];

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    /// What happened, and the remedy.
    pub message: String,
    /// Whether a damaged clone would explain it.
    pub may_be_damage: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    Failed,
    Transient,
    /// The agent's quota is spent, until the time that it stated.
    Limited(Option<Timestamp>),
    AgentUnfit,
    /// No job at all can run here.
    WorkerUnfit,
    Refused(Refusal),
    Stopped,
    Revoked,
}

impl FailureKind {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { kind: self, message: message.into(), may_be_damage: false }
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

    /// Whether the project's files or settings are the cause, and not the worker or an order to stop.
    pub fn is_the_projects(&self) -> bool {
        matches!(self.kind, FailureKind::Failed | FailureKind::Refused(_))
    }

    /// A fault on this machine. Git reports a full disk only in words.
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
