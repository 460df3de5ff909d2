//! Which worker may run what, and which task goes first.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use drover::v1::{self, WorkerState};

use super::worker::ConnectedWorker;
use crate::server::{
    model::{RunningJobs, split_queue_name},
    projects::Project,
    store::{Candidate, Queue},
};

/// What a queue's jobs ask of a worker.
pub struct WorkerRequirements {
    pub project: Arc<Project>,
    agent: Option<String>,
    fallback: Option<String>,
    /// The agent's quota is spent on some worker, so a worker that lacks the agent may run the fallback too.
    is_limited_somewhere: bool,
}

pub struct Placed {
    pub candidate: Candidate,
    pub worker: String,
    pub uses_fallback: bool,
}

pub(super) enum Unavailability<'a> {
    NotOnline,
    Unsuited,
    CoolingDown(&'a v1::Bench),
}

impl WorkerRequirements {
    /// `queue` is named as by `Task::queue_name`.
    pub fn of(project: Arc<Project>, queue: &str, limited: &HashSet<String>) -> Self {
        let (settings, (phase, choice)) = (&project.settings, split_queue_name(queue));
        let runs_agent = settings.phase_kind(phase).runs_agent();
        let agent = runs_agent.then(|| settings.overridden(settings.agent_for(phase), choice).key());
        let is_limited_somewhere = agent.as_ref().is_some_and(|agent| limited.contains(agent));
        let fallback = settings.fallback_for(phase, choice).map(|agent| agent.key());
        Self { agent, fallback, is_limited_somewhere, project }
    }

    pub(super) fn unavailability<'a>(&self, worker: &'a v1::Worker) -> Option<Unavailability<'a>> {
        if worker.state() != WorkerState::Online {
            return Some(Unavailability::NotOnline);
        }
        let settings = &self.project.settings;
        let is_barred = !worker.projects.is_empty() && !worker.projects.contains(&self.project.record.name);
        let lacks_label = settings.worker_labels.iter().any(|(label, value)| worker.labels.get(label) != Some(value));
        if is_barred || lacks_label || (settings.sandbox.require && !worker.sandboxed) {
            return Some(Unavailability::Unsuited);
        }
        let cooldown = cooldown_of(worker, self.agent.as_ref())?;
        let can_fall_back = (cooldown.limited || self.is_limited_somewhere)
            && self.fallback.is_some()
            && cooldown_of(worker, self.fallback.as_ref()).is_none();
        (!can_fall_back).then_some(Unavailability::CoolingDown(cooldown))
    }

    /// The answer is valid only for a worker whose `unavailability` is `None`.
    fn uses_fallback(&self, worker: &v1::Worker) -> bool {
        cooldown_of(worker, self.agent.as_ref()).is_some()
    }

    /// How many more of these jobs `connected` can take, the project's caps aside.
    pub fn room_on(&self, connected: &ConnectedWorker) -> usize {
        Some(connected.free_slots())
            .filter(|free| *free > 0 && self.unavailability(&connected.description).is_none())
            .unwrap_or_default()
    }
}

/// The agents whose quota is spent on any of these workers that is online.
pub fn limited_agents(workers: &[v1::Worker]) -> HashSet<String> {
    let benches = workers.iter().filter(|it| it.state() != WorkerState::Offline).flat_map(|worker| &worker.benches);
    benches.filter(|cooldown| cooldown.limited).map(|cooldown| cooldown.agent.clone()).collect()
}

/// A cooldown that names no agent bars every job.
fn cooldown_of<'a>(worker: &'a v1::Worker, agent: Option<&String>) -> Option<&'a v1::Bench> {
    worker.benches.iter().find(|cooldown| cooldown.agent.is_empty() || Some(&cooldown.agent) == agent)
}

/// Pairs candidates with workers, and reserves their slots. Returns the pairs, and the candidates left over.
///
/// The project with the fewest running jobs goes first, so that one busy project cannot starve the others. Within a
/// project, the lowest rank goes first. A task prefers a worker whose agent is not in a cooldown, and then the worker
/// that has its worktree.
pub fn place(
    mut candidates: Vec<Candidate>,
    needs: &HashMap<Queue, WorkerRequirements>,
    mut loads: HashMap<String, RunningJobs>,
    workers: &mut HashMap<String, ConnectedWorker>,
) -> (Vec<Placed>, Vec<Candidate>) {
    if candidates.is_empty() {
        return Default::default();
    }
    candidates.sort_by_key(|candidate| (candidate.rank, candidate.task));
    let mut lines: BTreeMap<String, (usize, VecDeque<Candidate>)> = BTreeMap::new();
    for candidate in candidates {
        lines.entry(candidate.queue.project.clone()).or_default().1.push_back(candidate);
    }
    if lines.len() > 1 {
        for held in workers.values().flat_map(|connected| connected.jobs.values()) {
            lines.get_mut(&held.project).into_iter().for_each(|(running, _)| *running += 1);
        }
    }

    let mut open: Vec<&mut ConnectedWorker> =
        workers.values_mut().filter(|connected| connected.free_slots() > 0).collect();
    let (mut placed, mut left) = (Vec::new(), Vec::new());
    while let Some((running, line)) = (lines.values_mut().filter(|(_, line)| !line.is_empty()))
        .min_by_key(|(running, line)| (*running, line.front().map(|first| first.rank)))
        && let Some(candidate) = line.pop_front()
    {
        let (needs, load) = (&needs[&candidate.queue], loads.entry(candidate.queue.project.clone()).or_default());
        let settings = &needs.project.settings;
        let is_full = load.full_cap(settings, candidate.queue.phase_name()).is_some();
        let fitting = open.iter_mut().filter(|connected| {
            !is_full && needs.room_on(connected) > 0 && !load.fills_worker(settings, &connected.description.name)
        });
        match fitting.max_by_key(|connected| {
            (
                !needs.uses_fallback(&connected.description),
                connected.description.name == candidate.worker,
                connected.free_slots(),
            )
        }) {
            Some(connected) => {
                connected.reserved += 1;
                *running += 1;
                load.add(&connected.description.name, candidate.queue.phase_name(), 1);
                let (worker, uses_fallback) =
                    (connected.description.name.clone(), needs.uses_fallback(&connected.description));
                placed.push(Placed { candidate, worker, uses_fallback });
            }
            None => left.push(candidate),
        }
    }
    (placed, left)
}
