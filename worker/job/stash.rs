//! Brings back what an agent left in `git stash`, since checkpoints and commits hold only the worktree's files.

use std::time::Duration;

use super::{Job, programs::Role};
use crate::worker::{
    failure::{Failure, FailureKind},
    workspace::Workspace,
};

/// An agent that stashed its work this recently is probably about to restore it, so periodic checkpoints wait.
pub const RECENT_STASH_AGE: Duration = Duration::from_mins(10);
/// Restoring the stash has its own time limit, because it runs even when the job is cancelled or out of time.
const LIMIT: Duration = Duration::from_mins(1);

/// Unlike `git stash pop`, `git apply` changes all files or none. An entry that does not apply stays as a patch.
const RESTORE: &str = r#"
while entry=$(git rev-parse --quiet --short --verify refs/stash); do
  patch=stash-$entry.patch
  git stash show --patch --binary --include-untracked --no-color --no-ext-diff >"$patch" || exit
  if git apply "$patch"; then rm "$patch"; else echo "Kept as $patch"; fi
  git stash drop --quiet || exit
done"#;

impl Job<'_> {
    /// Restores the stash, if there is one, and returns a failure that tells the next agent about it. The stash may
    /// have held the agent's work, or work that the agent abandoned.
    pub(super) async fn restore_stash(&self, workspace: &Workspace) -> Result<Option<Failure>, Failure> {
        if workspace.worktree.stash_age().is_none() {
            return Ok(None);
        }
        self.log.write("Bringing back what the agent left in `git stash`");
        let timeout = async {
            tokio::time::sleep(LIMIT).await;
            FailureKind::Failed.because("git did not bring the stash back in time")
        };
        let (run, _) = self.follow(&self.shell_program(workspace, Role::Worker, RESTORE)?, timeout).await?;
        let what = if run.passed() { "They are back in the worktree" } else { "They could not be brought back" };
        let remedy = "keep what belongs to the task, remove the rest, and leave the stash empty";
        Ok(Some(
            FailureKind::Failed.because(format!("changes were left in `git stash`. {what}: {remedy}\n{}", run.output)),
        ))
    }
}
