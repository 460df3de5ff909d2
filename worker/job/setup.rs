//! Makes a worktree ready for agents and checks: once, and again when a file that setup depends on has changed.

use std::{fs, path::PathBuf};

use drover::settings;
use serde::{Deserialize, Serialize};

use super::{Job, copy, programs::Role, shell::ShellRun, some_of};
use crate::{
    failure::{Failure, FailureKind},
    git::{self, Oid, Work, Worktree},
};

/// What the worktree was last set up with.
#[derive(Deserialize, Serialize)]
struct Mark {
    commands: Vec<String>,
    copy: Vec<String>,
    is_sandboxed: bool,
    commit: String,
}

/// A setup command that failed on a file which the task itself has changed, so that an agent can mend it.
pub struct BrokenSetup {
    pub command: String,
    pub run: ShellRun,
}

impl Job<'_> {
    /// For an agent, which may be there to mend the setup.
    pub(super) async fn set_up(&self, worktree: &Worktree, work: &Work) -> Result<(), Failure> {
        if self.try_to_set_up(worktree, work).await?.is_some() {
            self.log.warn("setup fails with the task's change, so the agent goes on without it");
            self.reset(worktree, work).await?;
        }
        Ok(())
    }

    pub(super) async fn try_to_set_up(&self, worktree: &Worktree, work: &Work) -> Result<Option<BrokenSetup>, Failure> {
        let (commands, path) = (&self.lease.setup, self.task.setup_mark());
        let is_sandboxed = self.worker.sandbox.is_some();
        if commands.is_empty() && self.lease.copy.is_empty() {
            return Ok(None);
        }
        let earlier = fs::read(&path).ok().and_then(|mark| serde_json::from_slice::<Mark>(&mark).ok());
        if let Some(mark) = earlier
            && (&mark.commands, &mark.copy, mark.is_sandboxed) == (commands, &self.lease.copy, is_sandboxed)
            && let Ok(false) = self.touches_setup(worktree, git::oid(&mark.commit)?, work.files).await
        {
            return Ok(None);
        }
        // One that is broken off may have undone the last.
        fs::write(&path, "")?;
        self.copy_files().await?;
        for command in commands {
            self.log.write(&format!("[setup] {command}"));
            let run = self.shell(Role::Setup, command).await?;
            if !run.passed()
                && run.interruption.is_none()
                && self.touches_setup(worktree, work.base, work.files).await?
            {
                return Ok(Some(BrokenSetup { command: command.clone(), run }));
            }
            run.require("setup", command)?;
        }
        let removed = self.reset(worktree, work).await?;
        if !removed.is_empty() {
            let paths = some_of(removed);
            self.log.warn(&format!("setup made files that are not ignored, so they were removed: {paths}"));
        }
        let (copy, commit) = (self.lease.copy.clone(), work.files.to_string());
        let mark = Mark { commands: commands.clone(), copy, is_sandboxed, commit };
        fs::write(path, serde_json::to_vec(&mark).map_err(std::io::Error::other)?)?;
        Ok(None)
    }

    /// Names what `copy` brought, each ended by NUL.
    fn list_of_copies(&self) -> PathBuf {
        self.task.state.join("copies")
    }

    /// The files that `copy` brought and that `commit` would publish, because they are no longer ignored.
    pub(super) async fn copies_in(&self, worktree: &Worktree, base: Oid, commit: Oid) -> Result<Vec<String>, Failure> {
        let list = fs::read_to_string(self.list_of_copies()).unwrap_or_default();
        let mut copied: Vec<String> = list.split_terminator('\0').map(str::to_owned).collect();
        copied.retain(|copy| self.task.tree().join(copy).symlink_metadata().is_ok());
        if !copied.is_empty() {
            let changed = worktree.clone.changed_paths(base, commit).await?;
            copied.retain(|copy| changed.iter().any(|path| path == copy));
        }
        Ok(copied)
    }

    async fn touches_setup(&self, worktree: &Worktree, from: Oid, to: Oid) -> Result<bool, Failure> {
        if self.lease.setup_when.is_empty() || from == to {
            return Ok(false);
        }
        let listed = settings::globs(&self.lease.setup_when);
        let listed = listed.map_err(|error| FailureKind::Failed.because(format!("setup_when is wrong: {error}")))?;
        Ok(worktree.clone.changed_paths(from, to).await?.iter().any(|path| listed.is_match(path)))
    }

    async fn copy_files(&self) -> Result<(), Failure> {
        if self.lease.copy.is_empty() {
            return Ok(());
        }
        self.tree().holds = None;
        let own = self.worker.data.files(&self.source.project);
        let copied = copy::into(self.task.tree(), &self.lease.copy, own.clone(), self.source.repo.as_ref()).await?;
        fs::write(self.list_of_copies(), copied.iter().map(|copy| format!("{copy}\0")).collect::<String>())?;
        if copied.is_empty() {
            self.log.warn(&format!("no file matches `copy`; put those that this worker needs in {}", own.display()));
        } else {
            self.log.write(&format!("[copy] {}", some_of(copied)));
        }
        Ok(())
    }
}
