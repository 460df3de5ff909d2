//! Keeps a reset from destroying work that no checkpoint holds, as after a crash or a person's edit.
//!
//! The task's `unsaved` marker file exists while an agent may be writing. Its first line is a `Start`. Each further
//! line is the commit of a checkpoint that the job began to store.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};

use super::{Job, checkpoint::SNAPSHOT_MESSAGE, short_list, source::Purpose};
use crate::worker::{
    data,
    failure::{Failure, FailureKind},
    git::{self, BareClone, Oid, TreePosition, Worktree},
    workspace::Workspace,
};

/// The state that the job which wrote the marker file started from.
#[derive(Default, Deserialize, Serialize)]
struct Start {
    round: i32,
    accepted: String,
    /// The commit of the lease's checkpoint. Empty if it had none.
    checkpoint: String,
    /// The commit with the files that the lease gave.
    leased: String,
    /// The base, the files and the parents of the work, after any merges.
    work: Vec<String>,
}

impl Start {
    async fn work(&self, clone: &BareClone) -> Option<TreePosition> {
        let commits = self.work.iter().map(|commit| git::oid(commit).ok()).collect::<Option<Vec<Oid>>>()?;
        for commit in &commits {
            clone.has(*commit).await.ok().filter(|is_here| *is_here)?;
        }
        let [base, files, parents @ ..] = &commits[..] else { return None };
        Some(TreePosition { base: *base, files: *files, parents: parents.into() })
    }
}

impl Job<'_> {
    fn leased_checkpoint(&self) -> &str {
        self.source.checkpoint.as_ref().map_or("", |checkpoint| &checkpoint.commit)
    }

    pub(super) fn mark_unsaved(&self, leased: &TreePosition, work: &TreePosition) -> io::Result<()> {
        let start = Start {
            round: self.lease.round,
            accepted: self.source.commit.clone(),
            checkpoint: self.leased_checkpoint().to_owned(),
            leased: leased.files.to_string(),
            work: [work.base, work.files].iter().chain(&work.parents).map(Oid::to_string).collect(),
        };
        let draft = self.task.unsaved_mark().with_added_extension("new");
        fs::write(&draft, serde_json::to_string(&start)? + "\n")?;
        fs::rename(draft, self.task.unsaved_mark())
    }

    pub(super) fn note_checkpoint(&self, commit: Oid) -> io::Result<()> {
        writeln!(File::options().append(true).open(self.task.unsaved_mark())?, "{commit}")
    }

    /// Sets `work` to the unsaved files in the worktree, if this job directly continues the job that left them.
    /// Otherwise moves the worktree aside, and returns its new path.
    pub(super) async fn take_over_unsaved(
        &self,
        workspace: &Workspace,
        work: &mut TreePosition,
        purpose: Purpose,
    ) -> Result<Option<PathBuf>, Failure> {
        let Ok(mark) = fs::read_to_string(self.task.unsaved_mark()) else {
            return self.keep_hand_edits(&workspace.worktree).await;
        };
        let (worktree, clone) = (&workspace.worktree, &workspace.worktree.clone);
        let start: Start = mark.lines().next().and_then(|line| serde_json::from_str(line).ok()).unwrap_or_default();
        let earlier = start.work(clone).await;
        self.restore_stash(workspace).await?;
        match self.reading_files(worktree.snapshot(earlier.as_ref().unwrap_or(work))).await {
            Ok(snapshot) => {
                self.keep_large_files(worktree, &snapshot)?.inspect(|message| self.log.warn(message));
                for stored in [Ok(work.files), git::oid(&start.leased)].into_iter().flatten() {
                    if clone.tree_of(stored).await.is_ok_and(|tree| tree == snapshot.tree) {
                        return Ok(data::remove(&self.task.unsaved_mark()).map(|()| None)?);
                    }
                }
                let mut checkpoints = mark.lines().skip(1).chain([start.checkpoint.as_str()]);
                let is_next_step = (start.round, &start.accepted) == (self.lease.round, &self.source.commit)
                    && checkpoints.any(|commit| commit == self.leased_checkpoint());
                if let Some(earlier) = earlier.filter(|_| is_next_step && purpose.commits()) {
                    worktree.adopt(&snapshot)?;
                    let files = clone.commit(snapshot.tree, &earlier.parents, SNAPSHOT_MESSAGE).await?;
                    *work = TreePosition { files, ..earlier };
                    self.log.write("Going on from the files that an interrupted job left in the worktree");
                    return Ok(None);
                }
            }
            Err(failure) if failure.kind != FailureKind::Failed => return Err(failure),
            Err(failure) => self.log.warn(&failure.message),
        }
        let aside = worktree.start_again()?;
        if let Some(aside) = &aside {
            self.log.warn(&format!("the worktree had work that no checkpoint holds; it is now {}", aside.display()));
        }
        Ok(aside)
    }

    /// Moves the worktree aside if a person has changed it since the last job, and returns its new path.
    async fn keep_hand_edits(&self, worktree: &Worktree) -> Result<Option<PathBuf>, Failure> {
        let edited = short_list(worktree.edited_by_hand().await.iter().map(|path| path.to_string_lossy()));
        let aside = if edited.is_empty() { None } else { worktree.start_again()? };
        if let Some(aside) = &aside {
            let (aside, remedy) = (aside.display(), "`drover takeover` and `handback` give a task such changes");
            self.log.warn(&format!("somebody changed {edited} in the worktree, which is now {aside}; {remedy}"));
        }
        Ok(aside)
    }
}
