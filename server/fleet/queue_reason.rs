//! Explains why a queued task is not running. The reason depends on the fleet, so it is computed on request and never
//! stored.

use std::sync::Arc;

use drover::v1;
use jiff::Timestamp;

use super::placement::{Unavailability, WorkerRequirements, limited_agents};
use crate::server::{
    model::{RunningJobs, Status, Task},
    projects::Project,
};

#[derive(strum::Display)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
enum QueueReason {
    ProjectPaused,
    Backoff,
    ProjectBusy,
    Starting,
    NoFreeSlot,
    AgentLimited,
    AgentUnavailable,
    NoWorker,
}

/// `workers` is the whole fleet, on every replica.
pub fn why_queued(
    task: &Task,
    project: &Arc<Project>,
    load: &RunningJobs,
    workers: &[v1::Worker],
    now: Timestamp,
) -> v1::Reason {
    let reason = |code: QueueReason, message: String| v1::Reason { code: code.to_string(), message };
    if project.record.paused {
        return reason(
            QueueReason::ProjectPaused,
            format!("The project is paused. Go on with `drover project resume {}`.", task.project),
        );
    }
    if let Status::Queued { not_before } = task.status
        && not_before > now
    {
        let wait = not_before.duration_since(now).as_secs() + 1;
        return reason(
            QueueReason::Backoff,
            format!("The last job did not succeed; the next starts in {wait} s. See `drover logs {}`.", task.id),
        );
    }

    let needs = WorkerRequirements::of(project.clone(), &task.phase().name, &limited_agents(workers));
    if let Some(cap) = load.full_cap(&project.settings, &task.phase().name) {
        return reason(
            QueueReason::ProjectBusy,
            format!("The project runs as many jobs as it may. Wait, or raise `{cap}`."),
        );
    }
    let able: Vec<&v1::Worker> = workers.iter().filter(|worker| needs.unavailability(worker).is_none()).collect();
    if able.iter().any(|worker| worker.job_count < worker.slots && !load.fills_worker(&project.settings, &worker.name))
    {
        return reason(QueueReason::Starting, "A worker has room, and will take it shortly.".into());
    }
    if !able.is_empty() {
        return reason(
            QueueReason::NoFreeSlot,
            "Every worker that could run it is busy, or at `limits.jobs_per_worker`. Wait, or add workers or slots."
                .into(),
        );
    }
    let cooling_down = workers.iter().filter_map(|worker| match needs.unavailability(worker)? {
        Unavailability::CoolingDown(cooldown) => Some((worker, cooldown)),
        Unavailability::NotOnline | Unavailability::Unsuited => None,
    });
    // A spent quota is reported in preference to other cooldowns, because it ends by itself.
    match cooling_down.max_by_key(|(_, cooldown)| cooldown.limited) {
        Some((worker, cooldown)) => {
            let code = if cooldown.limited { QueueReason::AgentLimited } else { QueueReason::AgentUnavailable };
            reason(code, format!("No worker can run it at present. On {}: {}", worker.name, cooldown.reason))
        }
        None => {
            let labels =
                project.settings.worker_labels.iter().map(|(label, value)| format!(" --label {label}={value}"));
            let flags: String =
                labels.chain(project.settings.sandbox.require.then(|| " --sandbox auto".into())).collect();
            let or_up = if flags.is_empty() { ", or `drover up`" } else { "" };
            reason(
                QueueReason::NoWorker,
                format!("No worker that may run it is online. Start one with `drover-worker{flags}`{or_up}."),
            )
        }
    }
}
