//! The workers that are connected to this replica, and which task should go to which. All of it can be rebuilt from
//! their hellos and the store.

mod claims;
mod placement;
mod queue_reason;
mod worker;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard},
    time::Instant,
};

use drover::v1::{self, work_response::Message};
use tokio::sync::Notify;

pub use claims::{Claimed, Claims};
pub use placement::limited_agents;
pub use queue_reason::why_queued;
pub use worker::{ConnectedWorker, Stage};

use crate::server::{
    model::{JobRef, TaskId},
    runtime::Wakeups,
    store::{Queue, TaskSyncState},
};

#[derive(Clone)]
pub struct Fleet(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    may_claim: Notify,
    wakeups: Wakeups,
}

#[derive(Default)]
pub struct State {
    pub workers: HashMap<String, ConnectedWorker>,
    /// Who has each task's worktree.
    pub holders: HashMap<TaskId, Vec<String>>,
    /// The queues that may hold a task that is due, each with the number of its last stir. No other is read.
    pub dirty_queues: BTreeMap<Queue, u64>,
    queue_marks: u64,
    /// The tasks that a batch is claiming.
    pub offered: HashSet<TaskId>,
    /// The queued tasks that could not be claimed, each with when to try again. The tasks behind them go first.
    deferred: HashMap<TaskId, Instant>,
    pub renewal_health: RenewalHealth,
    /// On any replica. It is read only while a worker here lacks an agent, since it matters to no other.
    pub limited_agents: HashSet<String>,
    /// What heartbeats have said since the store was last told.
    pub renewals: Vec<JobRef>,
    pub heard: BTreeSet<String>,
}

/// Whether this replica's renewals reach the store in time.
#[derive(Clone, Copy, Default)]
pub enum RenewalHealth {
    #[default]
    Prompt,
    /// They have been slow or failing since this time.
    Late(Instant),
    /// They were late until this time.
    Recovered(Instant),
}

impl Fleet {
    pub fn new(wakeups: Wakeups) -> Self {
        Self(Arc::new(Shared { state: Mutex::default(), may_claim: Notify::new(), wakeups }))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().expect("no holder panics")
    }

    /// Puts what this replica knows of its own workers in place of what the store last heard.
    pub fn overlay_local_state(&self, workers: &mut [v1::Worker]) {
        let state = self.lock();
        for worker in workers {
            if let Some(connected) = state.workers.get(&worker.name) {
                let is_told_to_drain = worker.state() == v1::WorkerState::Draining;
                *worker = v1::Worker { seen_time: worker.seen_time, ..connected.registration().worker };
                if is_told_to_drain {
                    worker.set_state(v1::WorkerState::Draining);
                }
            }
        }
    }

    /// Does nothing if that session is on another replica.
    pub fn drain(&self, name: &str, session: i64, drain: v1::Drain) {
        if let Some(connected) = self.lock().connected(name, session)
            && connected.description.state() == v1::WorkerState::Online
        {
            connected.send(Message::Drain(drain));
        }
    }

    pub fn wake_claims(&self) {
        self.0.may_claim.notify_one();
    }

    pub async fn may_claim(&self) {
        self.0.may_claim.notified().await;
    }
}

impl State {
    /// Whether a worker here has lately said that it holds `job`, whatever the store has been told.
    pub fn is_renewed(&self, worker: &str, job: JobRef) -> bool {
        let connected = self.workers.get(worker).filter(|connected| Instant::now() < connected.trusted_until);
        connected.is_some_and(|connected| connected.renewed.contains(&job))
    }

    pub fn mark_queue_dirty(&mut self, queue: Queue) {
        self.queue_marks += 1;
        self.dirty_queues.insert(queue, self.queue_marks);
    }

    pub fn connected(&mut self, name: &str, session: i64) -> Option<&mut ConnectedWorker> {
        self.workers.get_mut(name).filter(|connected| connected.session == session)
    }

    /// A worker that dials again replaces its earlier stream, which may be half open.
    pub fn admit(&mut self, connected: ConnectedWorker) {
        let name = connected.description.name.clone();
        if let Some(earlier) = self.dismiss(&name) {
            earlier.end();
        }
        connected.worktrees.keys().for_each(|task| self.note_holder(*task, &name));
        self.workers.insert(name, connected);
    }

    pub fn dismiss(&mut self, name: &str) -> Option<ConnectedWorker> {
        let connected = self.workers.remove(name)?;
        for task in connected.worktrees.keys() {
            self.keep_holders(*task, |_, holder| holder != name);
        }
        Some(connected)
    }

    pub fn note_holder(&mut self, task: TaskId, name: &str) {
        let holders = self.holders.entry(task).or_default();
        if !holders.iter().any(|holder| holder == name) {
            holders.push(name.into());
        }
    }

    pub fn reconcile(&mut self, state: TaskSyncState) {
        self.keep_holders(TaskId(state.task), |workers, holder| {
            workers.get_mut(holder).is_some_and(|connected| connected.reconcile(state))
        });
    }

    fn keep_holders(
        &mut self,
        task: TaskId,
        mut keep: impl FnMut(&mut HashMap<String, ConnectedWorker>, &str) -> bool,
    ) {
        let Some(holders) = self.holders.get_mut(&task) else { return };
        holders.retain(|holder| keep(&mut self.workers, holder));
        if holders.is_empty() {
            self.holders.remove(&task);
        }
    }
}
