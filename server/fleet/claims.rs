//! The one claim path. Each of the engine's batches asks here which task to lease to which worker, and then reports the
//! outcomes.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::{Duration, Instant},
};

use drover::v1::{Lease, work_response::Message};

use super::{
    Fleet, State,
    placement::{Placed, WorkerRequirements, place},
};
use crate::server::{
    model::{RunningJobs, Task, TaskId},
    pipeline::Claim,
    projects::Projects,
    runtime::Topic,
    store::{Candidate, Queue},
};

const CLAIMS_PER_QUEUE: usize = 256;
const DEFER_LOCKED: Duration = Duration::from_millis(200);
const DEFER_FAILED: Duration = Duration::from_secs(5);

impl Fleet {
    /// Whether some worker has room for a queue that may hold a task.
    pub fn can_claim(&self, projects: &Projects) -> bool {
        !Claims::new(self, projects).queues_to_read([], &[]).is_empty()
    }
}

/// One batch's claims. After `place`, the batch must call `settle`, which frees the reserved slots.
pub struct Claims<'a> {
    fleet: &'a Fleet,
    projects: &'a Projects,
    needs: HashMap<Queue, WorkerRequirements>,
    /// The queues that were read, each with its number in `dirty_queues` at that time.
    read: HashMap<Queue, u64>,
    offers: Vec<Offer>,
}

/// What came of one claim.
pub enum Claimed {
    Leased(Box<Lease>),
    /// The task was made to wait, or was blocked.
    WaitingOrBlocked,
    /// The task has changed since it was read.
    Refused,
    /// Another transaction holds the task's row.
    Locked,
    /// The project is locked or the database is unavailable, so the next tasks in the queue would fail too.
    Postponed,
    /// Something is wrong with this task.
    Failed,
}

struct Offer {
    task: TaskId,
    queue: Queue,
    session: i64,
    claim: Claim,
}

impl<'a> Claims<'a> {
    pub fn new(fleet: &'a Fleet, projects: &'a Projects) -> Self {
        Self { fleet, projects, needs: HashMap::new(), read: HashMap::new(), offers: Vec::new() }
    }

    /// Frees the slots of the `decided` tasks whose jobs have reported a result. Returns the dirty queues that some
    /// worker has room for, each with how many tasks to read. `own` are the batch's candidates, which need no reading.
    pub fn queues_to_read<'t>(
        &mut self,
        decided: impl IntoIterator<Item = &'t Task>,
        own: &[Candidate],
    ) -> Vec<(Queue, usize)> {
        let State { workers, dirty_queues, offered, limited_agents, .. } = &mut *self.fleet.lock();
        for task in decided.into_iter().filter(|task| task.live_job().is_none()) {
            workers.get_mut(&task.worker).into_iter().for_each(|connected| connected.free_reported_slot(task.id));
        }
        for queue in own.iter().map(|candidate| &candidate.queue).chain(dirty_queues.keys()) {
            if !self.needs.contains_key(queue)
                && let Some(project) = self.projects.get(&queue.project).filter(|project| !project.record.paused)
            {
                self.needs.insert(queue.clone(), WorkerRequirements::of(project, &queue.phase, limited_agents));
            }
        }
        dirty_queues.retain(|queue, _| self.needs.contains_key(queue));

        let mut wanted = Vec::new();
        for (queue, mark) in dirty_queues {
            let needs = &self.needs[queue];
            let rooms = workers.values().map(|connected| needs.room_on(connected)).filter(|room| *room > 0);
            let room: usize = rooms.take(CLAIMS_PER_QUEUE).sum();
            if room > 0 {
                // Tasks that other batches are claiming still look queued, so that many more are read.
                wanted.push((queue.clone(), room.min(CLAIMS_PER_QUEUE) + offered.len()));
                self.read.insert(queue.clone(), *mark);
            }
        }
        wanted
    }

    /// The tasks to pass over when a queue is read.
    pub fn deferred(&self) -> Vec<TaskId> {
        let (deferred, now) = (&mut self.fleet.lock().deferred, Instant::now());
        deferred.retain(|_, until| now < *until);
        deferred.keys().copied().collect()
    }

    /// A queue that returned as many tasks as were requested may hold more, so it stays dirty.
    pub fn keep_full_queues_dirty(&mut self, wanted: &[(Queue, usize)], heads: &[Candidate]) {
        for (queue, count) in wanted {
            if heads.iter().filter(|head| head.queue == *queue).count() == *count {
                self.read.remove(queue);
            }
        }
    }

    /// The candidates' projects that cap their jobs. `place` needs the `RunningJobs` of each.
    pub fn capped_projects(&self, candidates: &[Candidate]) -> BTreeSet<String> {
        let is_capped =
            |candidate: &&Candidate| self.needs.get(&candidate.queue).is_some_and(|it| it.project.caps_jobs());
        candidates.iter().filter(is_capped).map(|candidate| candidate.queue.project.clone()).collect()
    }

    pub fn place(&mut self, mut candidates: Vec<Candidate>, loads: HashMap<String, RunningJobs>) {
        let state = &mut *self.fleet.lock();
        candidates.retain(|it| self.needs.contains_key(&it.queue) && !state.offered.contains(&it.task));
        let (placed, left) = place(candidates, &self.needs, loads, &mut state.workers);
        left.iter().for_each(|candidate| _ = self.read.remove(&candidate.queue));
        // A queue is clean if it was read to its end, every task was placed, and it was not marked dirty since.
        state.dirty_queues.retain(|queue, mark| self.read.get(queue) != Some(mark));
        for Placed { candidate: Candidate { task, queue, .. }, worker, uses_fallback } in placed {
            let connected = &state.workers[&worker];
            let (tasks_dir, phase) = (connected.tasks_dir.clone(), queue.phase.clone());
            let claim = Claim { worker, tasks_dir, phase, key: rand::random(), uses_fallback };
            self.offers.push(Offer { task, queue, session: connected.session, claim });
            state.offered.insert(task);
        }
    }

    pub fn offers(&self) -> impl Iterator<Item = (TaskId, Claim)> {
        self.offers.iter().map(|offer| (offer.task, offer.claim.clone()))
    }

    /// Updates the workers that hold the `changed` tasks, and then sends the leases that the batch's claims produced.
    pub fn settle<'t>(self, changed: impl Iterator<Item = &'t Task>, claimed: impl Iterator<Item = Claimed>) {
        let mut state = self.fleet.lock();
        let offered: HashSet<TaskId> = self.offers.iter().map(|offer| offer.task).collect();
        let (mut may_have_room, wakeups) = (false, &self.fleet.0.wakeups);
        for task in changed {
            state.reconcile(task.into());
            if !offered.contains(&task.id) {
                if let Some(queue) = Queue::of(task) {
                    state.mark_queue_dirty(queue);
                    wakeups.announce(Topic::Queues);
                }
                // Another batch has not yet sent this task's lease, so its worker must learn of the change later.
                if state.offered.contains(&task.id) {
                    wakeups.sync_workers([task.id]);
                }
            }
            may_have_room = true;
        }
        for (offer, claimed) in self.offers.into_iter().zip(claimed) {
            // A postponed claim is left to the next scan of the queues, since trying it at once would spin.
            may_have_room |= !matches!(claimed, Claimed::Postponed);
            if !matches!(claimed, Claimed::Leased(_) | Claimed::WaitingOrBlocked) {
                wakeups.announce(Topic::Queues);
            }
            hand_over(&mut state, offer, claimed);
        }
        if may_have_room {
            self.fleet.wake_claims();
        }
    }
}

/// A lease whose worker has gone in the meantime is never renewed, and so expires.
fn hand_over(state: &mut State, Offer { task, queue, session, claim }: Offer, claimed: Claimed) {
    state.offered.remove(&task);
    if let Some(connected) = state.connected(&claim.worker, session) {
        connected.reserved -= 1;
    }
    match claimed {
        Claimed::Leased(mut lease) => {
            let (project, worker, job) = (&queue.project, &claim.worker, lease.job.clone().unwrap_or_default());
            let span = || tracing::info_span!("lease", project, task = task.0, job = job.number, worker);
            lease.traceparent = drover::telemetry::traceparent(span);
            if let Some(connected) = state.workers.get_mut(worker) {
                connected.hold(task, job, queue.project);
                connected.send(Message::Lease(*lease));
                state.add_worktree_worker(task, &claim.worker);
            }
        }
        Claimed::WaitingOrBlocked => {}
        Claimed::Refused | Claimed::Postponed => state.mark_queue_dirty(queue),
        Claimed::Locked | Claimed::Failed => {
            let pause = if let Claimed::Locked = claimed { DEFER_LOCKED } else { DEFER_FAILED };
            state.deferred.insert(task, Instant::now() + pause);
            state.mark_queue_dirty(queue);
        }
    }
}
