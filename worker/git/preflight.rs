//! Finds out whether the remote would take a new branch, without making one.

use std::path::Path;

use git2::{Oid, Repository};
use rustix::fs::{Access, access};

use super::{BareClone, GitError, Lender, Result, command::Output, remote::transport_error};

impl BareClone {
    /// Tries the worker's right to push, and the branch's name. What the remote's hooks say shows only in a real push.
    pub async fn try_push(&self, lender: &impl Lender, commit: Oid, branch: &str) -> Result<()> {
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
        let refs = format!("{commit}:refs/heads/{branch}");
        let output = self.dry_run(lender, &refs).await?;
        if output.succeeded() { Ok(()) } else { Err(self.explain_push(lender, &refs, output).await?) }
    }

    async fn dry_run(&self, lender: &impl Lender, refs: &str) -> Result<Output> {
        let push = ["push", "--dry-run", "--no-follow-tags", "--no-recurse-submodules", "origin", refs];
        self.call_origin(self.git(), lender, &push).await
    }

    /// Each server has its own words for a refusal, and git's are those for a lost connection. So a remote that
    /// answers a reader, and then fails a second push with the same words, has refused it.
    pub(super) async fn explain_push(&self, lender: &impl Lender, refs: &str, failed: Output) -> Result<GitError> {
        let error = transport_error("push", failed);
        let GitError::Unreachable(words) = &error else { return Ok(error.of_push()) };
        let is_busy = ["returned error: 5", "returned error: 429"].iter().any(|sign| words.contains(sign));
        if is_busy || self.remote_head(lender).await.is_err() {
            return Ok(error);
        }
        let again = self.dry_run(lender, refs).await?;
        Ok(if !again.succeeded() && again.words() == *words { GitError::PushRejected(again.words()) } else { error })
    }
}
