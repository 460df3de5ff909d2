//! Finds problems that would block the round's push, before any money is spent on an agent.

use std::fs;

use drover::v1::Credential;

use super::{
    Job,
    source::{OPTIONAL_CALL_TIMEOUT, Origin},
};
use crate::worker::{
    failure::Failure,
    git::{self, Checkout, CredentialProvider, GitError},
};

/// Borrows a credential that allows a push, which an agent's job does not otherwise get.
struct ForPush<'a>(&'a Job<'a>);

impl CredentialProvider for ForPush<'_> {
    async fn credential(&self) -> git::Result<Option<Credential>> {
        self.0.ask_for_credential(true).await
    }
}

impl Job<'_> {
    /// Whether commits are signed. `is_asked` is what the project's settings say.
    pub(super) async fn signs(&self, is_asked: bool) -> bool {
        is_asked || (self.lease.sign_like_checkout && self.checkout().await.is_some_and(Checkout::signs_commits))
    }

    /// Tests signing and pushing, once for each branch of a task on this worker.
    pub(super) async fn preflight(&self, origin: &Origin) -> Result<(), Failure> {
        let Some(needs) = self.lease.preflight else { return Ok(()) };
        let (signs, mark) = (self.signs(needs.sign).await, self.task.state.join("preflight"));
        let tried = format!("{} {} {signs}", self.source.branch, needs.push);
        if fs::read_to_string(&mark).is_ok_and(|earlier| earlier == tried) {
            return Ok(());
        }
        if signs {
            self.unless_interrupted(origin.clone.try_signing(origin.commit)).await?;
        }
        if needs.push {
            self.unless_interrupted(self.try_push(origin)).await?;
        }
        Ok(fs::write(mark, tried)?)
    }

    /// Tests the push. An unreachable remote is only a warning, since it may be back by the time of the real push.
    async fn try_push(&self, origin: &Origin) -> git::Result<()> {
        let credential_provider = ForPush(self);
        let push = origin.clone.try_push(&credential_provider, origin.commit, &self.source.branch);
        match tokio::time::timeout(OPTIONAL_CALL_TIMEOUT, push).await {
            Ok(Err(error @ (GitError::PushRejected(_) | GitError::CredentialDenied(_) | GitError::LeaseLost))) => {
                return Err(error);
            }
            Ok(Ok(())) => {}
            Ok(Err(error)) => self.log.warn(&format!("cannot tell whether the remote will take a push: {error}")),
            Err(_) => self.log.warn("cannot tell whether the remote will take a push: it does not answer"),
        }
        Ok(())
    }
}
