//! The workspace in which a task's agents run. It lasts across jobs, and is set up again only when necessary.

use std::{fs, path::PathBuf, sync::atomic::Ordering};

use serde::{Deserialize, Serialize};

use super::{
    Findings, Job, setup,
    source::{Origin, Purpose},
};
use crate::worker::{
    data,
    failure::Failure,
    git::{self, Oid, TreePosition},
    workspace::{Reuse, Workspace},
};

/// How far the workspace has been set up.
#[derive(Deserialize, Serialize)]
enum Mark {
    /// Files of a prepared base are being copied, so some may be incomplete.
    Copying,
    /// Setup has begun, or has failed.
    Unfinished,
    Done {
        key: String,
        commit: String,
    },
}

impl Job<'_> {
    /// Resets the task's worktree to `work`, and runs `before_job`. For a job that commits, `work` becomes what an
    /// earlier job left there and could not store, if there is any.
    pub(super) async fn open_task_workspace(
        &self,
        origin: &Origin,
        work: &mut TreePosition,
        purpose: Purpose,
        findings: &mut Findings,
    ) -> Result<Workspace, Failure> {
        let workspace = Workspace::of_task(self.worktree(origin.clone.clone()));
        let is_new = !workspace.worktree.is_valid();
        let aside = workspace.worktree.get_or_create()?;
        if let Some(aside) = &aside {
            self.log.warn(&format!("the task's folder held no valid worktree; that is now {}", aside.display()));
        }
        let aside = match is_new {
            true => aside.filter(|_| self.task.unsaved_mark().exists()),
            false => self.take_over_unsaved(&workspace, work, purpose).await?,
        };
        if is_new || aside.is_some() {
            [self.task.setup_mark(), self.caches_mark(), self.task.unsaved_mark()]
                .iter()
                .try_for_each(|it| data::remove(it))?;
        }
        workspace.worktree.note_in_use()?;
        findings.result.set_aside.extend(aside.map(|folder| folder.display().to_string()));
        workspace.worktree.read_refs(Some((&origin.branch, origin.commit))).await?;
        self.reset(&workspace, work).await?;
        self.run_before().await?;
        if !self.lease.before_job.is_empty() {
            *workspace.clean_commit() = None;
        }
        Ok(workspace)
    }

    /// Sets the workspace up if necessary. A change that breaks setup does not stop the agent, whose job may be to fix
    /// it.
    pub(super) async fn set_up_task(
        &self,
        workspace: &Workspace,
        origin: &Origin,
        work: &TreePosition,
    ) -> Result<(), Failure> {
        if self.has_setup() && !self.is_set_up(origin, work).await? {
            workspace.worktree.note_copies(self.copies().await?.names())?;
            self.reset(workspace, work).await?;
            let is_done = self.copy_base(workspace, origin, work).await?;
            if is_done || self.set_up_in_place(workspace, origin, work).await? {
                self.mark(&Mark::Done { key: self.setup_key().await?, commit: work.files.to_string() })?;
            }
        }
        self.reset(workspace, work).await
    }

    /// Gives the first committing agent what the checks built on the base, and keeps their output out of commits.
    pub(super) async fn add_build_caches(
        &self,
        workspace: &Workspace,
        origin: &Origin,
        work: &TreePosition,
    ) -> Result<(), Failure> {
        if self.caches_mark().exists() || self.lease.base_checks.is_empty() {
            return Ok(());
        }
        fs::write(self.caches_mark(), "")?;
        workspace.worktree.ignore(&self.project_bases().await?.results().leftovers(&self.lease.base_checks))?;
        if let Some(seed) = self.seed(origin, work.files).await?.filter(|seed| seed.reuse.build_caches) {
            workspace.copy_from(&seed.base, seed.reuse, &seed.changed).await?;
        }
        *workspace.clean_commit() = None;
        self.reset(workspace, work).await
    }

    fn caches_mark(&self) -> PathBuf {
        self.task.state.join("has-caches")
    }

    fn mark(&self, mark: &Mark) -> std::io::Result<()> {
        data::write_json(&self.task.setup_mark(), mark)
    }

    async fn is_set_up(&self, origin: &Origin, work: &TreePosition) -> Result<bool, Failure> {
        let Some(Mark::Done { key, commit }) = data::read_json(&self.task.setup_mark()) else { return Ok(false) };
        // Git may have dropped a snapshot that no checkpoint needs any more.
        let Ok(changed) = origin.clone.changed_paths(git::oid(&commit)?, work.files).await else { return Ok(false) };
        Ok(key == self.setup_key().await? && !Reuse::changes_setup(&changed, &self.lease.setup_when))
    }

    /// Copies the prepared base into a workspace that was never set up. Returns whether setup can then be skipped.
    async fn copy_base(&self, workspace: &Workspace, origin: &Origin, work: &TreePosition) -> Result<bool, Failure> {
        let was_cut_short = matches!(data::read_json(&self.task.setup_mark()), Some(Mark::Copying));
        if self.task.setup_mark().exists() && !was_cut_short {
            return Ok(false);
        }
        let Some(seed) = self.seed(origin, work.files).await? else { return Ok(false) };
        self.mark(&Mark::Copying)?;
        workspace.clear().await?;
        workspace.copy_from(&seed.base, seed.reuse, &seed.changed).await?;
        if seed.base.is_warm() {
            fs::write(self.caches_mark(), "")?;
            workspace.worktree.ignore(&self.project_bases().await?.results().leftovers(&self.lease.base_checks))?;
        }
        self.log.write(&format!("Starting from the prepared base at {:.12}", seed.base.setup.commit));
        Ok(seed.reuse.skips_setup)
    }

    /// Returns whether setup passed.
    async fn set_up_in_place(
        &self,
        workspace: &Workspace,
        origin: &Origin,
        work: &TreePosition,
    ) -> Result<bool, Failure> {
        let has_earlier_output = self.task.setup_mark().exists();
        self.mark(&Mark::Unfinished)?;
        self.reset(workspace, work).await?;
        let is_base = !has_earlier_output && workspace.is_unused() && work.files == origin.commit;
        workspace.learns_hosts.store(is_base, Ordering::Relaxed);
        let setup = self.run_setup(workspace, work).await;
        workspace.learns_hosts.store(false, Ordering::Relaxed);
        let mut setup = setup?;
        if setup.is_err() && !is_base && self.learn_refused_hosts(origin, &[]).await? {
            self.reset(workspace, work).await?;
            setup = self.run_setup(workspace, work).await?;
        }
        if has_earlier_output && setup.as_ref().is_err_and(|run| run.exit_code.is_some()) {
            self.log.write("Setup may have failed on what an earlier run left, so it runs again without that");
            self.reset(workspace, work).await?;
            workspace.clear().await?;
            self.reset(workspace, work).await?;
            setup = self.run_setup(workspace, work).await?;
        }
        let Err(run) = setup else { return Ok(true) };
        if run.exit_code.is_none() {
            // The setup command did not exit by itself, and may have filled the disk.
            workspace.clear().await?;
        }
        if work.files == work.base {
            return Err(setup::fails_on_base(&run));
        }
        self.log.warn("setup fails with the task's change, so the agent goes on without it");
        Ok(false)
    }

    /// The files that `copy` brought and that `commit` would publish, because they are no longer ignored.
    pub(super) async fn copies_in(
        &self,
        workspace: &Workspace,
        base: Oid,
        commit: Oid,
    ) -> Result<Vec<String>, Failure> {
        let copies = workspace.worktree.copies();
        if copies.is_empty() {
            return Ok(Vec::new());
        }
        let changed = workspace.worktree.clone.changed_paths(base, commit).await?.into_iter();
        let written = changed.filter(|change| !change.was_removed).map(|change| change.path);
        Ok(written.filter(|path| copies.contains(path)).collect())
    }
}
