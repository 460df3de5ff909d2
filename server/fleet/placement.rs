//! Which worker may run what, which task goes first, and why a queued task is not running.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use drover::v1::{self, WorkerState};
use jiff::Timestamp;

use super::seat::Seat;
use crate::{
    pipeline::{Status, Task},
    projects::Project,
    store::{Candidate, Queue, Store, StoreError},
};

/// What a queue's jobs ask of a worker.
pub struct Needs {
    pub project: Arc<Project>,
    agent: Option<String>,
    fallback: Option<String>,
    /// The agent's quota is spent on some worker, so one that lacks the agent may run the fallback too.
    is_limited_somewhere: bool,
}

pub struct Placed {
    pub candidate: Candidate,
    pub worker: String,
    pub uses_fallback: bool,
}

enum Obstacle<'a> {
    NotOnline,
    Unsuited,
    Benched(&'a v1::Bench),
}

/// How many of a project's jobs each worker of the whole fleet runs. Only known of a project that has a cap.
pub type Load = HashMap<String, u32>;

impl Needs {
    pub fn of(project: Arc<Project>, phase: &str, limited: &HashSet<String>) -> Self {
        let settings = &project.settings;
        let agent = settings.phase_kind(phase).runs_agent().then(|| settings.agent_for(phase).key());
        let is_limited_somewhere = agent.as_ref().is_some_and(|agent| limited.contains(agent));
        Self { agent, fallback: settings.fallback_for(phase).map(|agent| agent.key()), is_limited_somewhere, project }
    }

    fn obstacle<'a>(&self, worker: &'a v1::Worker) -> Option<Obstacle<'a>> {
        if worker.state() != WorkerState::Online {
            return Some(Obstacle::NotOnline);
        }
        let settings = &self.project.settings;
        let is_barred = !worker.projects.is_empty() && !worker.projects.contains(&self.project.record.name);
        let lacks_label = settings.requires.iter().any(|(label, value)| worker.labels.get(label) != Some(value));
        if is_barred || lacks_label || (settings.sandbox.require && !worker.sandboxed) {
            return Some(Obstacle::Unsuited);
        }
        let bench = bench_of(worker, self.agent.as_ref())?;
        let can_fall_back = (bench.limited || self.is_limited_somewhere)
            && self.fallback.is_some()
            && bench_of(worker, self.fallback.as_ref()).is_none();
        (!can_fall_back).then_some(Obstacle::Benched(bench))
    }

    /// For a worker without an obstacle.
    fn uses_fallback(&self, worker: &v1::Worker) -> bool {
        bench_of(worker, self.agent.as_ref()).is_some()
    }

    /// How many more of these jobs `seat` can take, the project's caps aside.
    pub fn room_on(&self, seat: &Seat) -> usize {
        Some(seat.free_slots()).filter(|free| *free > 0 && self.obstacle(&seat.worker).is_none()).unwrap_or_default()
    }

    fn is_project_full(&self, load: &Load) -> bool {
        self.project.settings.limits.running_jobs.is_some_and(|cap| load.values().sum::<u32>() >= cap)
    }

    fn is_worker_full(&self, load: &Load, worker: &str) -> bool {
        self.project
            .settings
            .limits
            .jobs_per_worker
            .is_some_and(|cap| load.get(worker).is_some_and(|jobs| *jobs >= cap))
    }
}

/// The agents whose quota is spent on any of these workers that is online.
pub fn limited_agents(workers: &[v1::Worker]) -> HashSet<String> {
    let benches = workers.iter().filter(|it| it.state() != WorkerState::Offline).flat_map(|worker| &worker.benches);
    benches.filter(|bench| bench.limited).map(|bench| bench.agent.clone()).collect()
}

/// A bench that names no agent bars every job.
fn bench_of<'a>(worker: &'a v1::Worker, agent: Option<&String>) -> Option<&'a v1::Bench> {
    worker.benches.iter().find(|bench| bench.agent.is_empty() || Some(&bench.agent) == agent)
}

/// Pairs candidates with workers, and reserves their slots. Returns the pairs, and the candidates left over.
///
/// The project with the fewest running jobs goes first, so that one busy project cannot starve the others.
/// Within a project the lowest rank goes first: to a worker whose agent is not resting, and then to the one that has
/// its worktree.
pub fn place(
    mut candidates: Vec<Candidate>,
    needs: &HashMap<Queue, Needs>,
    mut loads: HashMap<String, Load>,
    seats: &mut HashMap<String, Seat>,
) -> (Vec<Placed>, Vec<Candidate>) {
    candidates.sort_by_key(|candidate| (candidate.rank, candidate.task));
    let mut lines: BTreeMap<String, (usize, VecDeque<Candidate>)> = BTreeMap::new();
    for candidate in candidates {
        lines.entry(candidate.queue.project.clone()).or_default().1.push_back(candidate);
    }
    if lines.len() > 1 {
        for held in seats.values().flat_map(|seat| seat.jobs.values()) {
            lines.get_mut(&held.project).into_iter().for_each(|(running, _)| *running += 1);
        }
    }

    let mut open: Vec<&mut Seat> = seats.values_mut().filter(|seat| seat.free_slots() > 0).collect();
    let (mut placed, mut left) = (Vec::new(), Vec::new());
    while let Some((running, line)) = (lines.values_mut().filter(|(_, line)| !line.is_empty()))
        .min_by_key(|(running, line)| (*running, line.front().map(|first| first.rank)))
        && let Some(candidate) = line.pop_front()
    {
        let (needs, load) = (&needs[&candidate.queue], loads.entry(candidate.queue.project.clone()).or_default());
        let is_full = needs.is_project_full(load);
        let fitting = open
            .iter_mut()
            .filter(|seat| !is_full && needs.room_on(seat) > 0 && !needs.is_worker_full(load, &seat.worker.name));
        match fitting.max_by_key(|seat| {
            (!needs.uses_fallback(&seat.worker), seat.worker.name == candidate.worker, seat.free_slots())
        }) {
            Some(seat) => {
                seat.reserved += 1;
                *running += 1;
                *load.entry(seat.worker.name.clone()).or_default() += 1;
                let (worker, uses_fallback) = (seat.worker.name.clone(), needs.uses_fallback(&seat.worker));
                placed.push(Placed { candidate, worker, uses_fallback });
            }
            None => left.push(candidate),
        }
    }
    (placed, left)
}

/// `workers` is the whole fleet, on every replica.
pub fn why_queued(
    task: &Task,
    project: &Arc<Project>,
    load: &Load,
    workers: &[v1::Worker],
    now: Timestamp,
) -> v1::Reason {
    let reason = |code: &str, message: String| v1::Reason { code: code.into(), message };
    if project.record.paused {
        return reason(
            "PROJECT_PAUSED",
            format!("The project is paused. Go on with `drover project resume {}`.", task.project),
        );
    }
    if let Status::Queued { not_before } = task.status
        && not_before > now
    {
        let wait = not_before.duration_since(now).as_secs() + 1;
        return reason(
            "BACKOFF",
            format!("The last job did not succeed; the next starts in {wait} s. See `drover logs {}`.", task.id),
        );
    }

    let needs = Needs::of(project.clone(), &task.phase().name, &limited_agents(workers));
    if needs.is_project_full(load) {
        return reason(
            "PROJECT_BUSY",
            "The project runs as many jobs as it may. Wait, or raise `limits.running_jobs`.".into(),
        );
    }
    let able: Vec<&v1::Worker> = workers.iter().filter(|worker| needs.obstacle(worker).is_none()).collect();
    if able.iter().any(|worker| worker.jobs < worker.slots && !needs.is_worker_full(load, &worker.name)) {
        return reason("STARTING", "A worker has room, and will take it shortly.".into());
    }
    if !able.is_empty() {
        return reason(
            "NO_FREE_SLOT",
            "Every worker that could run it is busy, or at `limits.jobs_per_worker`. Wait, or add workers or slots."
                .into(),
        );
    }
    let benched = workers.iter().filter_map(|worker| match needs.obstacle(worker)? {
        Obstacle::Benched(bench) => Some((worker, bench)),
        Obstacle::NotOnline | Obstacle::Unsuited => None,
    });
    // A quota passes by itself, so that is the better news.
    match benched.max_by_key(|(_, bench)| bench.limited) {
        Some((worker, bench)) => {
            let code = if bench.limited { "AGENT_LIMITED" } else { "AGENT_UNAVAILABLE" };
            reason(code, format!("No worker can run it at present. On {}: {}", worker.name, bench.reason))
        }
        None => {
            let labels = project.settings.requires.iter().map(|(label, value)| format!(" --label {label}={value}"));
            let flags: String =
                labels.chain(project.settings.sandbox.require.then(|| " --sandbox require".into())).collect();
            let or_up = if flags.is_empty() { ", or `drover up`" } else { "" };
            reason(
                "NO_WORKER",
                format!("No worker that may run it is online. Start one with `drover-worker{flags}`{or_up}."),
            )
        }
    }
}

pub async fn load_of(store: &Store, project: &Project) -> Result<Load, StoreError> {
    if project.caps_jobs() { store.running_jobs(&project.record.name).await } else { Ok(Load::new()) }
}
