//! Runs checks on a commit in a workspace that holds nothing else, as a fresh clone would after setup.

use std::time::Instant;

use drover::{artefact::CheckRun, paths, settings, v1::Check};

use super::{Job, prepared_base::Seed, programs::Role, source::Origin};
use crate::worker::{
    data::blocking,
    evidence::Reports,
    failure::Failure,
    git::{self, Oid, TreePosition},
    sandbox::TREE,
    workspace::{Reuse, Workspace},
};

/// The runs of the checks in order, or else the setup command that failed. No check follows one that timed out.
pub type Runs = Result<Vec<CheckRun>, CheckRun>;

pub struct CheckWorkspace {
    pub workspace: Workspace,
    /// The commit, with any changes that setup made to its tracked files.
    work: TreePosition,
    /// The build output and reports that checks have left, and that git would not ignore.
    pub leftovers: Vec<String>,
}

/// What a check workspace is for.
#[derive(Clone, Copy, PartialEq)]
pub enum CheckPurpose {
    Commit,
    /// Checking a commit of the base. Other tasks will read the results.
    Base,
    /// Warming the prepared base. The workspace's files will become part of that base, so they must be a real copy.
    WarmUp,
}

impl Job<'_> {
    /// Runs `checks` on `commit` in a new workspace. `label` marks the runs in the log.
    pub(super) async fn run_in_new_workspace(
        &self,
        origin: &Origin,
        commit: Oid,
        checks: &[&Check],
        label: &str,
    ) -> Result<Runs, Failure> {
        loop {
            let runs = match self.check_workspace(origin, commit, CheckPurpose::Commit).await? {
                Ok(mut check_workspace) => Ok(self.run_in(&mut check_workspace, checks, label).await?),
                Err(setup) => Err(setup),
            };
            let has_passed = runs.as_ref().is_ok_and(|runs| !runs.iter().any(CheckRun::has_failed));
            if has_passed || !self.learn_refused_hosts(origin, checks).await? {
                return Ok(runs);
            }
        }
    }

    /// Creates a workspace at `commit` and sets it up. The inner error is the setup command that failed.
    pub(super) async fn check_workspace(
        &self,
        origin: &Origin,
        commit: Oid,
        purpose: CheckPurpose,
    ) -> Result<Result<CheckWorkspace, CheckRun>, Failure> {
        let mut seed = self.seed(origin, commit).await?;
        if let Some(seed) = &mut seed {
            let paths = vec![TREE.to_owned(), self.task.tree().to_string_lossy().into_owned()];
            if origin.clone.newly_holds(git::oid(&seed.base.setup.commit)?, commit, paths).await? {
                self.log.write("The change names its workspace's path, which a clone lacks, so checks run at another");
                (seed.reuse, seed.is_moved) = (Reuse::NOTHING, true);
            }
        }
        let made = self.make_check_workspace(origin, commit, purpose, seed.as_ref()).await?;
        match (made, &mut seed) {
            (Err(run), Some(seed)) if seed.reuse.setup_output && run.exit_code.is_some() => {
                self.log.write("Setup may have failed on what an earlier run left, so it runs again without that");
                seed.reuse = Reuse::NOTHING;
                self.make_check_workspace(origin, commit, purpose, Some(seed)).await
            }
            (made, _) => Ok(made),
        }
    }

    async fn make_check_workspace(
        &self,
        origin: &Origin,
        commit: Oid,
        purpose: CheckPurpose,
        seed: Option<&Seed>,
    ) -> Result<Result<CheckWorkspace, CheckRun>, Failure> {
        let (mut workspace, mut work) =
            (self.temporary_workspace(origin).await?, TreePosition::clean(origin.commit, commit));
        workspace.is_of_base = purpose != CheckPurpose::Commit;
        // Learn hosts only from the base branch: a task's base may also hold other tasks' unmerged work.
        workspace.learns_hosts =
            (purpose == CheckPurpose::WarmUp || (purpose == CheckPurpose::Base && commit == origin.commit)).into();
        self.reset(&workspace, &work).await?;
        if let Some(Seed { base, changed, reuse, is_moved }) = seed {
            workspace.is_moved = *is_moved;
            if purpose == CheckPurpose::WarmUp {
                // What the checks build must be newer than the sources of every later workspace.
                workspace.date_sources(base.setup.source_time, changed).await?;
            }
            // Unmounting an overlay flushes its whole file system, so one is used only where it saves a copy.
            let saves_a_copy = purpose != CheckPurpose::WarmUp && (self.has_setup() || base.has_caches());
            if saves_a_copy && self.worker.sandbox.has_overlays() {
                workspace.overlay_on(base, *reuse, changed).await?;
            } else {
                workspace.copy_from(base, *reuse, changed).await?;
            }
        }
        if self.has_setup() && seed.is_none_or(|seed| !seed.reuse.skips_setup || seed.base.setup.edits_sources) {
            self.reset(&workspace, &work).await?;
            if let Err(run) = self.run_setup(&workspace, &work).await? {
                return Ok(workspace.remove().await.map(|()| Err(run))?);
            }
            if workspace.worktree.has_edits().await? {
                let snapshot = self.reading_files(workspace.worktree.snapshot(&work)).await?;
                workspace.worktree.adopt(&snapshot)?;
                work.files = origin.clone.commit(snapshot.tree, &work.parents, "After setup").await?;
            }
        }
        Ok(Ok(CheckWorkspace { workspace, work, leftovers: Vec::new() }))
    }

    /// Runs `checks` in order. Before each, it undoes what the earlier checks changed, other than ignored files.
    pub(super) async fn run_in(
        &self,
        check_workspace: &mut CheckWorkspace,
        checks: &[&Check],
        label: &str,
    ) -> Result<Vec<CheckRun>, Failure> {
        let mut runs: Vec<CheckRun> = Vec::new();
        for (position, check) in checks.iter().enumerate() {
            // Once there is a failure to report, running out of time only skips the remaining checks.
            if self.clock.has_run_out() && runs.iter().any(CheckRun::has_failed) {
                break;
            }
            self.reset(&check_workspace.workspace, &check_workspace.work).await?;
            self.log.write(&format!("[{label}] {}", check.command));
            let run = self.run_check(&check_workspace.workspace, check).await?;
            let exit = run.exit_code.filter(|code| *code != 0).map(|code| format!(": it exited with code {code}"));
            self.log.write(&format!("[{label}] {}{}", run.verdict(), exit.unwrap_or_default()));
            if !run.timed_out && (check_workspace.workspace.is_of_base || position + 1 < checks.len()) {
                check_workspace.keep_leftovers(check).await?;
            }
            runs.push(run);
        }
        Ok(runs)
    }

    async fn run_check(&self, workspace: &Workspace, check: &Check) -> Result<CheckRun, Failure> {
        let (tree, pattern) = (workspace.worktree.tree.clone(), check.report.clone());
        let reports = blocking(move || (!pattern.is_empty()).then(|| Reports::find(tree, pattern))).await;
        let began = Instant::now();
        let mut run =
            self.shell(workspace, Role::Check, &check.command).await?.into_check_run(&check.command, began)?;
        if let Some(reports) = reports.filter(|_| !run.timed_out) {
            let counted = blocking(move || reports.count_new()).await;
            (run.tests, run.report_error) = (counted.clone().ok(), counted.err());
        }
        Ok(run)
    }
}

impl CheckWorkspace {
    async fn keep_leftovers(&mut self, check: &Check) -> Result<(), Failure> {
        let reports = settings::globs(std::slice::from_ref(&check.report)).unwrap_or_default();
        let mut left = self.workspace.worktree.generated().await?;
        left.retain(|path| paths::is_build_output(path) || (!check.report.is_empty() && reports.is_match(path)));
        self.workspace.worktree.ignore(&left)?;
        self.leftovers.extend(left);
        Ok(())
    }
}
