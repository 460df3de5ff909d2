//! The one claim path. Each of the engine's batches asks here which tasks to lease to whom, and says how that went.

use std::collections::{BTreeSet, HashMap, HashSet};

use drover::v1::{Lease, work_response::Message};

use super::{
    Fleet, State,
    placement::{Load, Needs, Placed, place},
};
use crate::server::{
    pipeline::{Claim, Task, TaskId},
    projects::Projects,
    store::{Candidate, Queue},
};

const CLAIMS_PER_QUEUE: usize = 256;

impl Fleet {
    /// Whether some worker has room for a queue that may hold a task.
    pub fn can_claim(&self, projects: &Projects) -> bool {
        !Claims::new(self, projects).look([], &[]).is_empty()
    }
}

/// One batch's claims. Once it has placed any, it must be settled.
pub struct Claims<'a> {
    fleet: &'a Fleet,
    projects: &'a Projects,
    needs: HashMap<Queue, Needs>,
    /// The queues that were read, each with the stir that led to it.
    read: HashMap<Queue, u64>,
    offers: Vec<Offer>,
}

/// What came of one claim.
pub enum Claimed {
    Leased(Box<Lease>),
    /// The task was made to wait, or was blocked.
    Diverted,
    /// It has moved on since it was read.
    Refused,
    /// Another transaction is at work on it.
    Contended,
    Failed(String),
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

    /// Frees the slots of the results among `decided`. Returns the stirred queues that some worker has room for,
    /// with how many tasks to read of each. `own` are the batch's candidates, which need no reading.
    pub fn look<'t>(&mut self, decided: impl IntoIterator<Item = &'t Task>, own: &[Candidate]) -> Vec<(Queue, usize)> {
        let State { seats, stirred, offered, limited_agents, .. } = &mut *self.fleet.lock();
        for task in decided.into_iter().filter(|task| task.live_job().is_none()) {
            seats.get_mut(&task.worker).into_iter().for_each(|seat| seat.vacate(task.id));
        }
        for queue in own.iter().map(|candidate| &candidate.queue).chain(stirred.keys()) {
            if !self.needs.contains_key(queue)
                && let Some(project) = self.projects.get(&queue.project).filter(|project| !project.record.paused)
            {
                self.needs.insert(queue.clone(), Needs::of(project, &queue.phase, limited_agents));
            }
        }
        stirred.retain(|queue, _| self.needs.contains_key(queue));

        let mut wanted = Vec::new();
        for (queue, stir) in stirred {
            let room: usize = seats.values().map(|seat| self.needs[queue].room_on(seat)).sum();
            if room > 0 {
                // What other batches are claiming still looks queued.
                wanted.push((queue.clone(), room.min(CLAIMS_PER_QUEUE) + offered.len()));
                self.read.insert(queue.clone(), *stir);
            }
        }
        wanted
    }

    /// A queue that gave all that was asked of it may hold more.
    pub fn note_heads(&mut self, wanted: &[(Queue, usize)], heads: &[Candidate]) {
        for (queue, count) in wanted {
            if heads.iter().filter(|head| head.queue == *queue).count() == *count {
                self.read.remove(queue);
            }
        }
    }

    /// The projects whose `Load` placing these candidates needs.
    pub fn capped_projects(&self, candidates: &[Candidate]) -> BTreeSet<String> {
        let is_capped =
            |candidate: &&Candidate| self.needs.get(&candidate.queue).is_some_and(|it| it.project.caps_jobs());
        candidates.iter().filter(is_capped).map(|candidate| candidate.queue.project.clone()).collect()
    }

    pub fn place(&mut self, mut candidates: Vec<Candidate>, loads: HashMap<String, Load>) {
        let state = &mut *self.fleet.lock();
        candidates.retain(|it| self.needs.contains_key(&it.queue) && !state.offered.contains(&it.task));
        let (placed, left) = place(candidates, &self.needs, loads, &mut state.seats);
        left.iter().for_each(|candidate| _ = self.read.remove(&candidate.queue));
        // Read to its end and all of it placed, a queue is at rest, unless it was stirred again meanwhile.
        state.stirred.retain(|queue, stir| self.read.get(queue) != Some(stir));
        for Placed { candidate: Candidate { task, queue, .. }, worker, uses_fallback } in placed {
            let seat = &state.seats[&worker];
            let (tasks_dir, phase) = (seat.tasks_dir.clone(), queue.phase.clone());
            let claim = Claim { worker, tasks_dir, phase, key: rand::random(), uses_fallback };
            self.offers.push(Offer { task, queue, session: seat.session, claim });
            state.offered.insert(task);
        }
    }

    pub fn offers(&self) -> impl Iterator<Item = (TaskId, Claim)> {
        self.offers.iter().map(|offer| (offer.task, offer.claim.clone()))
    }

    /// Tells the workers of the tasks that the batch has `changed`, and then sends the leases that came of its offers.
    pub fn settle<'t>(self, changed: impl Iterator<Item = &'t Task>, claimed: impl Iterator<Item = Claimed>) {
        let mut state = self.fleet.lock();
        let offered: HashSet<TaskId> = self.offers.iter().map(|offer| offer.task).collect();
        let mut may_have_room = false;
        for task in changed {
            state.reconcile(task.into());
            Queue::of(task).filter(|_| !offered.contains(&task.id)).into_iter().for_each(|queue| state.stir(queue));
            may_have_room = true;
        }
        for (offer, claimed) in self.offers.into_iter().zip(claimed) {
            // After contention or an outage the poll tries again, since trying at once would spin.
            may_have_room |= !matches!(claimed, Claimed::Contended | Claimed::Failed(_));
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
    if let Some(seat) = state.seat(&claim.worker, session) {
        seat.reserved -= 1;
    }
    match claimed {
        Claimed::Leased(mut lease) => {
            let (project, worker, job) = (&queue.project, &claim.worker, lease.job.clone().unwrap_or_default());
            let span = || tracing::info_span!("lease", project, task = task.0, job = job.number, worker);
            lease.traceparent = drover::telemetry::traceparent(span);
            if let Some(seat) = state.seats.get_mut(worker) {
                seat.hold(task, job, queue.project);
                seat.send(Message::Lease(*lease));
                state.note_holder(task, &claim.worker);
            }
        }
        Claimed::Diverted => {}
        Claimed::Refused | Claimed::Contended => state.stir(queue),
        Claimed::Failed(error) => tracing::warn!(worker = claim.worker, "cannot lease a job: {error}"),
    }
}
