//! Maps a git error to a job's failure.

use drover::v1::Refusal;

use super::GitError;
use crate::worker::failure::{Failure, FailureKind};

impl From<GitError> for Failure {
    fn from(error: GitError) -> Self {
        let may_be_damaged_clone = error.may_be_damaged_clone();
        let kind = match error {
            GitError::NotStarted(_) => FailureKind::WorkerUnfit,
            GitError::LeaseLost => return Self::revoked(),
            GitError::CredentialDenied(_) => FailureKind::Refused(Refusal::RepositoryUnusable),
            GitError::Unreachable(_) | GitError::NoCredential(_) => FailureKind::Transient,
            GitError::Unusable(_)
            | GitError::Empty
            | GitError::NoLfs
            | GitError::Unsigned(_)
            | GitError::Submodule(..) => FailureKind::Refused(Refusal::RepositoryUnusable),
            GitError::NoBranch(_) | GitError::NoDefaultBranch | GitError::BaseLost(_) => {
                FailureKind::Refused(Refusal::BaseMissing)
            }
            GitError::BaseRewritten(..) => FailureKind::Refused(Refusal::BaseRewritten),
            GitError::PushRejected(_) => FailureKind::Refused(Refusal::PushRejected),
            GitError::BranchMoved(_) => FailureKind::Refused(Refusal::BranchMoved),
            _ => return Self { may_be_damaged_clone, ..Self::local(error.to_string()) },
        };
        Self { may_be_damaged_clone, ..kind.because(error.to_string()) }
    }
}
