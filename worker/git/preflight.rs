//! Finds out whether the remote would accept a new branch, without creating one.

use std::path::Path;

use git2::{Oid, Repository};
use rustix::fs::{Access, access};

use super::{BareClone, CredentialProvider, GitError, Result, command::Output, remote::transport_error};

impl BareClone {
    /// Checks the worker's permission to push, and the branch's name. Only a real push runs the remote's hooks.
    pub async fn try_push(
        &self,
        credential_provider: &impl CredentialProvider,
        commit: Oid,
        branch: &str,
    ) -> Result<()> {
        let branches = self.remote_branches().await?;
        if branches.iter().any(|name| name == branch) {
            return Ok(());
        }
        if let Some(other) =
            branches.iter().find(|it| Path::new(branch).starts_with(it) || Path::new(it).starts_with(branch))
        {
            return Err(GitError::PushRejected(format!(
                "git cannot have a branch '{branch}' beside '{other}'; rename that one, or set `branch` and restart the task"
            )));
        }
        if let Some(Ok(local)) = self.url.starts_with('/').then(|| Repository::open(&self.url)) {
            for folder in ["objects", "refs/heads"].map(|name| local.commondir().join(name)) {
                let unwritable =
                    |cause| GitError::PushRejected(format!("cannot write in {}: {cause}", folder.display()));
                access(&folder, Access::WRITE_OK).map_err(unwritable)?;
            }
        }
        // Someone may have created the branch since the last fetch. Forcing a dry run changes nothing.
        let refs = format!("+{commit}:refs/heads/{branch}");
        let output = self.dry_run(credential_provider, &refs).await?;
        if output.succeeded() { Ok(()) } else { Err(self.explain_push(credential_provider, &refs, output).await?) }
    }

    async fn dry_run(&self, credential_provider: &impl CredentialProvider, refs: &str) -> Result<Output> {
        let push = ["push", "--dry-run", "--no-follow-tags", "--no-recurse-submodules", "origin", refs];
        self.call_origin(self.git(), credential_provider, &push).await
    }

    /// Tells a rejected push from a lost connection. Each server words a rejection differently, and git reports it like
    /// a lost connection. A push counts as rejected if the remote can be read and a second try fails with the same
    /// message.
    pub(super) async fn explain_push(
        &self,
        credential_provider: &impl CredentialProvider,
        refs: &str,
        failed: Output,
    ) -> Result<GitError> {
        let error = transport_error("push", failed);
        let GitError::Unreachable(message) = &error else { return Ok(error.of_push()) };
        let is_busy = ["returned error: 5", "returned error: 429"].iter().any(|sign| message.contains(sign));
        if is_busy || self.remote_head(credential_provider).await.is_err() {
            return Ok(error);
        }
        let again = self.dry_run(credential_provider, refs).await?;
        Ok(if !again.succeeded() && again.message() == *message {
            GitError::PushRejected(again.message())
        } else {
            error
        })
    }
}
