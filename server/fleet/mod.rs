//! The workers that are connected to this replica, and which task should go to which. All of it can be rebuilt from
//! their hellos and the store.

mod claims;
mod holdup;
mod placement;
mod seat;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard},
};

use drover::v1::{self, work_response::Message};
use tokio::sync::Notify;

pub use claims::{Claimed, Claims};
pub use holdup::why_queued;
pub use placement::limited_agents;
pub use seat::{Seat, Stage};

use crate::server::{
    pipeline::TaskId,
    store::{JobRef, Queue, Standing},
};

#[derive(Clone, Default)]
pub struct Fleet(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    may_claim: Notify,
    has_heartbeats: Notify,
}

#[derive(Default)]
pub struct State {
    pub seats: HashMap<String, Seat>,
    /// Who has each task's worktree.
    pub holders: HashMap<TaskId, Vec<String>>,
    /// The queues that may hold a task that is due, each with the number of its last stir. No other is read.
    pub stirred: BTreeMap<Queue, u64>,
    stirs: u64,
    /// The tasks that a batch is claiming.
    pub offered: HashSet<TaskId>,
    /// On any replica. It is read only while a worker here lacks an agent, since it matters to no other.
    pub limited_agents: HashSet<String>,
    /// What heartbeats have said since the store was last told.
    pub renewals: Vec<JobRef>,
    pub heard: BTreeSet<String>,
}

impl Fleet {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().expect("no holder panics")
    }

    /// Puts what this replica knows of its own workers in place of what the store last heard.
    pub fn freshen(&self, workers: &mut [v1::Worker]) {
        let state = self.lock();
        for worker in workers {
            if let Some(seat) = state.seats.get(&worker.name) {
                let is_told_to_drain = worker.state() == v1::WorkerState::Draining;
                *worker = v1::Worker { seen_time: worker.seen_time, ..seat.registration().worker };
                if is_told_to_drain {
                    worker.set_state(v1::WorkerState::Draining);
                }
            }
        }
    }

    /// Does nothing if the worker is on another replica, which finds the request in the store.
    pub fn drain(&self, name: &str, drain: v1::Drain) {
        if let Some(seat) = self.lock().seats.get(name).filter(|seat| seat.worker.state() == v1::WorkerState::Online) {
            seat.send(Message::Drain(drain));
        }
    }

    pub fn wake_claims(&self) {
        self.0.may_claim.notify_one();
    }

    pub async fn may_claim(&self) {
        self.0.may_claim.notified().await;
    }

    pub fn wake_renewals(&self) {
        self.0.has_heartbeats.notify_one();
    }

    pub async fn has_heartbeats(&self) {
        self.0.has_heartbeats.notified().await;
    }
}

impl State {
    pub fn stir(&mut self, queue: Queue) {
        self.stirs += 1;
        self.stirred.insert(queue, self.stirs);
    }

    pub fn seat(&mut self, name: &str, session: i64) -> Option<&mut Seat> {
        self.seats.get_mut(name).filter(|seat| seat.session == session)
    }

    /// A worker that dials again replaces its earlier stream, which may be half open.
    pub fn admit(&mut self, seat: Seat) {
        let name = seat.worker.name.clone();
        if let Some(earlier) = self.dismiss(&name) {
            earlier.end();
        }
        seat.worktrees.keys().for_each(|task| self.note_holder(*task, &name));
        self.seats.insert(name, seat);
    }

    pub fn dismiss(&mut self, name: &str) -> Option<Seat> {
        let seat = self.seats.remove(name)?;
        for task in seat.worktrees.keys() {
            self.keep_holders(*task, |_, holder| holder != name);
        }
        Some(seat)
    }

    pub fn note_holder(&mut self, task: TaskId, name: &str) {
        let holders = self.holders.entry(task).or_default();
        if !holders.iter().any(|holder| holder == name) {
            holders.push(name.into());
        }
    }

    pub fn reconcile(&mut self, standing: Standing) {
        self.keep_holders(TaskId(standing.task), |seats, holder| {
            seats.get_mut(holder).is_some_and(|seat| seat.reconcile(standing))
        });
    }

    fn keep_holders(&mut self, task: TaskId, mut keep: impl FnMut(&mut HashMap<String, Seat>, &str) -> bool) {
        let Some(holders) = self.holders.get_mut(&task) else { return };
        holders.retain(|holder| keep(&mut self.seats, holder));
        if holders.is_empty() {
            self.holders.remove(&task);
        }
    }
}
