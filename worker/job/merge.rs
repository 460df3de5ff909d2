//! Brings a task's work up to date with its branch and its base, before a committing agent runs.

use std::collections::BTreeSet;

use super::{Job, short_list, source::Origin};
use crate::worker::{
    failure::Failure,
    git::{self, BareClone, GitError, Oid, TreePosition},
    workspace::Workspace,
};

impl Job<'_> {
    /// Returns the tip of the base `branch`, if the branch no longer contains `base`. Returns `None` for a round that
    /// builds on deliveries, since those are never on the base branch.
    pub(super) async fn rewritten_tip(&self, clone: &BareClone, branch: &str, base: Oid) -> git::Result<Option<Oid>> {
        match clone.remote_tip(branch).await? {
            Some(tip) if !self.has_deliveries() && !clone.holds(tip, base).await? => Ok(Some(tip)),
            _ => Ok(None),
        }
    }

    /// Moves the work to the new tip of a base that was rewritten, so that it brings no purged commit back.
    pub(super) async fn follow_rewritten_base(
        &self,
        workspace: &Workspace,
        origin: &mut Origin,
        work: &mut TreePosition,
    ) -> Result<(), Failure> {
        let Some(tip) = self.rewritten_tip(&origin.clone, &origin.branch, work.base).await? else { return Ok(()) };
        let old_base = work.base;
        let refuse = |why: String| GitError::BaseRewritten(origin.branch.clone(), old_base, format!(". {why}")).into();
        if origin.clone.remote_tip(&self.source.branch).await?.is_some() {
            return Err(refuse(format!("The branch '{}' holds it too, and is never overwritten", self.source.branch)));
        }
        self.log.write(&format!("The base was rewritten, so the work moves to origin/{} at {tip}", origin.branch));
        self.reset(workspace, work).await?;
        let conflicts = self.unless_interrupted(workspace.worktree.move_onto(self, work, &origin.branch, tip)).await?;
        if !conflicts.is_empty() {
            return Err(refuse(format!("On the new base it conflicts in {}", short_list(conflicts))));
        }
        origin.commit = tip;
        *workspace.clean_commit() = None;
        Ok(workspace.worktree.read_refs(Some((&origin.branch, tip))).await?)
    }

    /// Merges what others pushed to the branch, then `base` if asked. Returns the paths in conflict.
    pub(super) async fn merge(
        &self,
        workspace: &Workspace,
        work: &mut TreePosition,
        base: &String,
        merge_base: bool,
    ) -> Result<BTreeSet<String>, Failure> {
        let (worktree, clone) = (&workspace.worktree, &workspace.worktree.clone);
        let mut tips =
            Vec::from_iter(clone.remote_tip(&self.source.branch).await?.map(|tip| (&self.source.branch, tip)));
        if merge_base {
            work.base = clone.base_tip(base).await?;
            tips.push((base, work.base));
        } else if let (Some((_, theirs)), Some(newest)) = (tips.first(), clone.remote_tip(base).await?)
            && let Ok(merged) = clone.common_ancestor(*theirs, newest).await
            && clone.holds(merged, work.base).await?
        {
            // Somebody merged the base into the branch, and what it brought is not the task's change.
            work.base = merged;
        }
        let mut conflicts = BTreeSet::new();
        for (branch, tip) in tips {
            if !clone.holds(work.files, tip).await? {
                self.log.write(&format!("Merging origin/{branch} at {tip}"));
                self.reset(workspace, work).await?;
                conflicts.extend(self.unless_interrupted(worktree.merge(self, work, branch, tip)).await?);
                self.reset(workspace, work).await?;
            }
        }
        if !work.is_clean() {
            // An earlier job may have left unresolved conflicts.
            conflicts.extend(clone.unresolved(work.files).await?);
        }
        if !conflicts.is_empty() {
            self.log.warn(&format!("the agent must resolve conflicts in {}", short_list(&conflicts)));
        }
        Ok(conflicts)
    }
}

pub fn conflict_notice(conflicts: &BTreeSet<String>) -> String {
    if conflicts.is_empty() {
        return String::new();
    }
    format!(
        "\n\n## Merge conflicts\n\nOther people's commits were merged into your working tree, and these files conflict: \
         {}. Edit each so that it keeps the intent of both sides, and remove every conflict marker (`<<<<<<<`, \
         `=======`, `>>>>>>>`). A file without markers is binary, or one side removed or renamed it: decide what should \
         remain. Do not commit or abort the merge. The job fails if a marker is left.\n",
        short_list(conflicts)
    )
}
