//! Runs the project's `before_job` and `after_job` commands. Whatever `before_job` starts lives until the job ends, and
//! no longer.

use std::{sync::MutexGuard, time::Duration};

use drover::lock;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Findings, Job, limit,
    source::{Origin, Purpose},
};
use crate::worker::{
    failure::{Failure, FailureKind},
    git::TreePosition,
    process::{self, Program},
};

/// The default time limit of each `after_job` command. These commands run even when the job is cancelled or out of
/// time.
const AFTER_LIMIT: Duration = Duration::from_mins(1);

/// One entry for each `before_job` command, or `None` until those have begun. An entry has the process id of the
/// command's supervisor, and dropping it kills what the command started.
pub type Services = Option<Vec<(Option<i32>, AbortOnDropHandle<()>)>>;

async fn timeout(limit: Option<Duration>) -> Failure {
    let Some(limit) = limit else { return std::future::pending().await };
    sleep(limit).await;
    FailureKind::Failed.because(format!("it took over {} (limits.hook_timeout)", humantime::format_duration(limit)))
}

impl Job<'_> {
    fn services(&self) -> MutexGuard<'_, Services> {
        lock(&self.services)
    }

    /// Returns the ids of the supervisor processes under which the job's services run.
    pub(super) fn service_ids(&self) -> Vec<i32> {
        self.services().iter().flatten().filter_map(|(supervisor, _)| *supervisor).collect()
    }

    /// Opens the task's worktree and runs `before_job`, if the project has hooks. The checks do not need that worktree,
    /// but the hooks may read it.
    pub(super) async fn start_hooks_of_checks(
        &self,
        origin: &Origin,
        work: &TreePosition,
        findings: &mut Findings,
    ) -> Result<(), Failure> {
        if !self.lease.before_job.is_empty() || !self.lease.after_job.is_empty() {
            self.open_task_workspace(origin, &mut work.clone(), Purpose::Check, findings).await?;
        }
        Ok(())
    }

    pub(super) async fn run_before(&self) -> Result<(), Failure> {
        self.services().get_or_insert_default();
        for command in &self.lease.before_job {
            self.ensure_not_interrupted().await?;
            self.log.write(&format!("[before_job] {command}"));
            let program = Program { lingers: true, ..self.hook_program(command) };
            let interrupted = async {
                tokio::select! {
                    failure = self.interrupted() => failure,
                    failure = timeout(limit(self.lease.hook_timeout)) => failure,
                }
            };
            let (run, process) = self.follow(&program, interrupted).await?;
            let service = (process.supervisor, AbortOnDropHandle::new(tokio::spawn(process.linger())));
            self.services().get_or_insert_default().push(service);
            run.require("before_job", command)?;
        }
        Ok(())
    }

    /// Runs `after_job` and stops the services. A failed command does not affect the job's work, so it is only a
    /// warning.
    pub(super) async fn run_after(&self) {
        let Some(services) = self.services().take() else { return };
        for command in &self.lease.after_job {
            self.log.write(&format!("[after_job] {command}"));
            let timeout = timeout(limit(self.lease.hook_timeout).or(Some(AFTER_LIMIT)));
            let run = self.follow(&self.hook_program(command), timeout).await;
            if let Err(failure) = run.and_then(|(run, _)| run.require("after_job", command)) {
                self.log.warn(&failure.message);
            }
        }
        if !services.is_empty() {
            drop(services);
            // The next job in this slot needs the ports.
            let _ = process::wait_until_dead(&self.task.process_lock()).await;
        }
    }
}
