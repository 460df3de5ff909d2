//! Finds out whether the remote would take a new branch, without making one.

use std::path::Path;

use git2::{Oid, Repository};
use rustix::fs::{Access, access};

use super::{BareClone, GitError, Lender, Result, remote::transport_error};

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
        let push = ["push", "--dry-run", "--no-follow-tags", "--no-recurse-submodules", "origin", &refs];
        let output = self.call_origin(self.git(), lender, &push).await?;
        if output.succeeded() { Ok(()) } else { Err(transport_error("push", output).of_push()) }
    }
}
