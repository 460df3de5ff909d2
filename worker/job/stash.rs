//! Brings back what an agent left in `git stash`, since checkpoints and commits hold only the worktree's files.

use std::time::Duration;

use super::{Job, programs::Role};
use crate::worker::{
    failure::{Failure, FailureKind},
    workspace::Workspace,
};

/// An agent that has stashed its work this recently is about to bring it back.
pub const USUAL_STASH: Duration = Duration::from_mins(10);
/// It runs when the job is halted or out of time too.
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
    /// Answers what to tell the next agent, if there was a stash. That may have been its work, or work that it gave up.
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
