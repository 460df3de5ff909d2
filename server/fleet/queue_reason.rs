//! Explains why a queued task is not running. The reason depends on the fleet, so it is computed on request and never
//! stored.

use std::sync::Arc;

use drover::{settings::Settings, v1};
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
    // The remedy is in commands, and the advice says the same without them.
    let worded = |code: QueueReason, summary: String, remedy: &str, advice: &str| v1::Reason {
        code: code.to_string(),
        message: format!("{summary} {remedy}").trim_end().into(),
        summary,
        advice: advice.into(),
    };
    let reason = |code, summary: &str, remedy: &str| worded(code, summary.into(), remedy, remedy);
    if project.record.paused {
        let remedy = format!("Go on with `drover project resume {}`.", task.project);
        return worded(QueueReason::ProjectPaused, "The project is paused.".into(), &remedy, "Resume it on its page.");
    }
    if let Status::Queued { not_before } = task.status
        && not_before > now
    {
        let wait = not_before.duration_since(now).as_secs() + 1;
        let summary = format!("The last job did not succeed; the next starts in {wait} s.");
        return worded(QueueReason::Backoff, summary, &format!("See `drover logs {}`.", task.id), "The log says why.");
    }

    let needs = WorkerRequirements::of(project.clone(), &task.queue_name(), &limited_agents(workers));
    if let Some(cap) = load.full_cap(&project.settings, &task.phase().name) {
        let remedy = format!("Wait, or raise `{cap}`.");
        return reason(QueueReason::ProjectBusy, "The project runs as many jobs as it may.", &remedy);
    }
    let able: Vec<&v1::Worker> = workers.iter().filter(|worker| needs.unavailability(worker).is_none()).collect();
    if able.iter().any(|worker| worker.job_count < worker.slots && !load.fills_worker(&project.settings, &worker.name))
    {
        return reason(QueueReason::Starting, "A worker has room, and will take it shortly.", "");
    }
    if !able.is_empty() {
        let summary = "Every worker that could run it is busy, or at `limits.jobs_per_worker`.";
        return reason(QueueReason::NoFreeSlot, summary, "Wait, or add workers or slots.");
    }
    let cooling_down = workers.iter().filter_map(|worker| match needs.unavailability(worker)? {
        Unavailability::CoolingDown(cooldown) => Some((worker, cooldown)),
        Unavailability::NotOnline | Unavailability::Unsuited => None,
    });
    // A spent quota is reported in preference to other cooldowns, because it ends by itself.
    match cooling_down.max_by_key(|(_, cooldown)| cooldown.limited) {
        Some((worker, cooldown)) => {
            let code = if cooldown.limited { QueueReason::AgentLimited } else { QueueReason::AgentUnavailable };
            reason(code, &format!("No worker can run it at present. On {}: {}", worker.name, cooldown.reason), "")
        }
        None => {
            let remedy = how_to_start_worker(&project.settings);
            reason(QueueReason::NoWorker, "No worker that may run it is online.", &remedy)
        }
    }
}

/// Whether the project's jobs of this phase stay queued until a person acts. A spent quota comes back by itself.
pub fn cannot_start(project: &Arc<Project>, phase: &str, workers: &[v1::Worker]) -> bool {
    let needs = WorkerRequirements::of(project.clone(), phase, &limited_agents(workers));
    let never_will = |worker| match needs.unavailability(worker) {
        Some(Unavailability::CoolingDown(cooldown)) => !cooldown.limited,
        other => other.is_some(),
    };
    project.record.paused || workers.iter().all(never_will)
}

pub(super) fn how_to_start_worker(settings: &Settings) -> String {
    let labels = settings.worker_labels.iter().map(|(label, value)| format!(" --label {label}={value}"));
    let flags: String = labels.chain(settings.sandbox.require.then(|| " --sandbox auto".into())).collect();
    let or_up = if flags.is_empty() { ", or `drover up`" } else { "" };
    format!("Start one with `drover-worker{flags}`{or_up}.")
}
