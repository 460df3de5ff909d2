//! From an agent's files to the task's commit, and all that may refuse it.

use std::fs;

use drover::v1::Commit;

use super::{Job, programs::Role, some_of};
use crate::{
    failure::{Failure, FailureKind},
    git::{Oid, Snapshot, Work, Worktree},
};

impl Job<'_> {
    /// Runs the project's `fix` commands, whose changes become part of the commit.
    pub(super) async fn fix(&self, order: &Commit) -> Result<(), Failure> {
        for command in &order.fix {
            self.run_for_commit("fix", command, order).await?;
        }
        Ok(())
    }

    /// The worktree must have adopted `snapshot`.
    pub(super) async fn commit(
        &self,
        worktree: &Worktree,
        work: &Work,
        snapshot: &Snapshot,
        order: &Commit,
    ) -> Result<Oid, Failure> {
        refuse(
            "a nested git repository cannot be committed, and was left out:",
            &snapshot.nested,
            "add its files without their .git folder, or add the folder to .gitignore",
        )?;
        refuse(
            "a submodule is another repository, so the changes are lost in",
            &worktree.edited_submodules().await?,
            "leave its files as they are, or check out another of its commits",
        )?;
        let clone = &worktree.clone;
        let commit = self.unless_interrupted(clone.commit_as(snapshot.tree, &work.parents, order)).await?;
        if work.parents == [commit] {
            return Ok(commit);
        }
        self.unless_interrupted(clone.fetch_changes(self, work.base, commit)).await?;
        if work.parents.len() > 1 {
            let unresolved = Vec::from_iter(clone.unresolved(commit).await?);
            refuse("a merge conflict is unresolved in", &unresolved, "resolve it and remove the markers")?;
        }
        refuse(
            "the change holds one of the worker's secrets, in",
            &clone.leaks(commit, self.secrets.unguessable()).await?,
            "take it out, and let the code read it from the environment",
        )?;
        refuse(
            "the change would publish private files that `copy` brought:",
            &self.copies_in(worktree, work.base, commit).await?,
            "delete them, and keep them in .gitignore",
        )?;
        if !order.check.is_empty() {
            // Tools that were made for git's hooks look at what is staged.
            worktree.show(work.head()).await?;
            self.run_for_commit("commit.check", &order.check, order).await?;
        }
        Ok(commit)
    }

    async fn run_for_commit(&self, key: &str, command: &str, order: &Commit) -> Result<(), Failure> {
        self.go_on().await?;
        fs::write(self.message_file(), format!("{}\n", order.message.trim()))?;
        self.log.write(&format!("[{key}] {command}"));
        self.shell(Role::Commit, command).await?.require(key, command)
    }
}

fn refuse(what: &str, paths: &[String], remedy: &str) -> Result<(), Failure> {
    if paths.is_empty() {
        return Ok(());
    }
    Err(FailureKind::Failed.because(format!("{what} {}; {remedy}", some_of(paths))))
}
