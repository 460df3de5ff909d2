//! Runs a project's `copy` and `setup` in a workspace.

use std::time::{Duration, Instant};

use bytesize::ByteSize;
use drover::{artefact::CheckRun, v1::Refusal};

use super::{Job, copy::Copies, programs::Role, short_list};
use crate::worker::{
    failure::{Failure, FailureKind},
    git::TreePosition,
    workspace::Workspace,
};

const DISK_CHECK: Duration = Duration::from_millis(200);

impl Job<'_> {
    pub(super) fn has_setup(&self) -> bool {
        !self.lease.setup.is_empty() || !self.lease.copy.is_empty()
    }

    pub(super) async fn copies(&self) -> Result<Copies, Failure> {
        Copies::find(&self.lease.copy, self.worker.data.files(&self.source.project), self.checkout().await).await
    }

    /// Runs `copy` and `setup` in a workspace that is at `work`. The inner error is the command that failed.
    pub(super) async fn run_setup(
        &self,
        workspace: &Workspace,
        work: &TreePosition,
    ) -> Result<Result<(), CheckRun>, Failure> {
        self.note_changed_setup(workspace, work).await?;
        if let Some(failed) = self.run_setup_commands(workspace).await? {
            return Ok(Err(failed));
        }
        workspace.worktree.keep_generated().await?;
        Ok(Ok(()))
    }

    /// Returns the command that failed, if one did.
    pub(super) async fn run_setup_commands(&self, workspace: &Workspace) -> Result<Option<CheckRun>, Failure> {
        self.copy_files(workspace).await?;
        let free_before = self.worker.data.free_bytes().cast_unsigned();
        for command in &self.lease.setup {
            self.log.write(&format!("[setup] {command}"));
            let interrupted = async {
                tokio::select! {
                    failure = self.interrupted() => failure,
                    failure = self.watch_disk(workspace, free_before) => failure,
                }
            };
            let began = Instant::now();
            let (mut run, _) = self.follow(&self.shell_program(workspace, Role::Setup, command)?, interrupted).await?;
            if !run.passed() && run.interruption.is_none() {
                run.interruption = self.full_disk(workspace, free_before).await;
            }
            let mut run = run.into_check_run(command, began)?;
            if run.has_failed() {
                run.timed_out &= self.clock.has_run_out();
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    async fn copy_files(&self, workspace: &Workspace) -> Result<(), Failure> {
        let copies = self.copies().await?;
        if !copies.files.is_empty() {
            self.log.write(&format!("[copy] {}", short_list(copies.names())));
        } else if !self.lease.copy.is_empty() {
            let own = self.worker.data.files(&self.source.project);
            self.log.warn(&format!("no file matches `copy`; put those that this worker needs in {}", own.display()));
        }
        *workspace.clean_commit() = None;
        Ok(copies.copy_into(workspace.worktree.tree.clone()).await?)
    }

    /// Resolves shortly before the disk is full, so that other jobs can still store their work.
    async fn watch_disk(&self, workspace: &Workspace, free_before: u64) -> Failure {
        loop {
            tokio::time::sleep(DISK_CHECK).await;
            if let Some(failure) = self.full_disk(workspace, free_before).await {
                return failure;
            }
        }
    }

    /// Returns a failure if the disk is nearly full. Setup is to blame if its workspace takes most of the space that
    /// was free before. Otherwise the worker is.
    async fn full_disk(&self, workspace: &Workspace, free_before: u64) -> Option<Failure> {
        if self.worker.data.free_bytes().cast_unsigned() >= self.worker.min_free_disk.min(free_before) / 2 {
            return None;
        }
        let taken = workspace.disk_bytes().await;
        Some(match taken >= free_before / 2 {
            true => FailureKind::Failed.because(format!("it filled the worker's disk, with {}", ByteSize(taken))),
            false => FailureKind::WorkerUnfit.because("the worker's disk filled up during setup; free some space"),
        })
    }
}

/// Refuses the job, since no agent can work on a base that cannot be set up.
pub fn fails_on_base(run: &CheckRun) -> Failure {
    let exit = run.exit_code.map(|code| format!(" with exit code {code}")).unwrap_or_default();
    let (command, verdict, output) = (&run.command, run.verdict(), run.end_of_output());
    FailureKind::Refused(Refusal::SetupFailed)
        .because(format!("the setup command `{command}` {verdict} on the base{exit}:\n{output}"))
}
