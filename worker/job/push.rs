//! A job that pushes the lease's commit, by its id. The job needs the clone but no worktree.

use super::{Findings, Job, source::require_base};
use crate::worker::{
    failure::{Failure, FailureKind},
    git::{self, GitError},
};

impl Job<'_> {
    pub(super) async fn push(&self, findings: &mut Findings) -> Result<(), Failure> {
        let nothing = || FailureKind::Failed.because("there is no commit to push; run a phase that makes one first");
        let commit = self.accepted_commit()?.ok_or_else(nothing)?;
        let clone = self.clone_of_project().await?;
        self.fetch(&clone, &mut findings.result.base, false).await?;
        match &self.source.checkpoint {
            Some(checkpoint) => {
                self.download(&clone, checkpoint).await?;
                let (branch, base) = (&findings.result.base, git::oid(&checkpoint.base_commit)?);
                // The push would bring back what was purged from the base.
                if self.rewritten_tip(&clone, branch, base).await?.is_some()
                    && clone.remote_tip(&self.source.branch).await? != Some(commit)
                {
                    return Err(GitError::BaseRewritten(branch.clone(), base, String::new()).into());
                }
                self.unless_interrupted(clone.push_lfs(self, base, commit)).await?;
            }
            None => require_base(&clone, commit).await?,
        }
        self.unless_interrupted(clone.push(self, commit, &self.source.branch)).await?;
        findings.result.commit = commit.to_string();
        findings.footer = Some(format!("Completed push of {commit} to {}", self.source.branch));
        Ok(())
    }
}
