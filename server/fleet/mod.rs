//! Tracks the workers that are connected to this replica, and decides which task goes to which worker. All of this
//! state can be rebuilt from the workers' `Hello` messages and the store.

mod claims;
mod fitness;
mod placement;
mod queue_reason;
mod worker;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard},
    time::Instant,
};

use drover::v1::{self, work_response::Message};
use tokio::sync::Notify;

pub use claims::{Claimed, Claims};
pub use fitness::Fitness;
pub use placement::limited_agents;
pub use queue_reason::{cannot_start, why_queued};
pub use worker::{ConnectedWorker, Stage};

use crate::server::{
    model::{JobRef, TaskId},
    runtime::Wakeups,
    store::{Heartbeat, Queue, TaskSyncState},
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
    /// The names of the workers that have each task's worktree.
    pub holders: HashMap<TaskId, Vec<String>>,
    /// The queues that may hold a due task, each with the value of `queue_marks` when it was last marked. Claims read
    /// only these queues.
    pub dirty_queues: BTreeMap<Queue, u64>,
    queue_marks: u64,
    /// The tasks that a batch is claiming.
    pub offered: HashSet<TaskId>,
    /// The queued tasks that could not be claimed, each with when to try again. The tasks behind them go first.
    deferred: HashMap<TaskId, Instant>,
    pub renewal_health: RenewalHealth,
    /// The agents whose quota is spent on a worker of any replica. The set is filled only while a worker here lacks an
    /// agent, since only such a worker needs it.
    pub limited_agents: HashSet<String>,
    /// Each worker's latest heartbeat, until it is written to the store.
    pub heartbeats: BTreeMap<String, Heartbeat>,
}

/// Whether this replica's renewals reach the store in time.
#[derive(Clone, Copy, Default)]
pub enum RenewalHealth {
    #[default]
    Prompt,
    /// Renewals have been slow or failing since this time.
    Late(Instant),
    /// Renewals were late until this time.
    Recovered(Instant),
}

impl Fleet {
    pub fn new(wakeups: Wakeups) -> Self {
        Self(Arc::new(Shared { state: Mutex::default(), may_claim: Notify::new(), wakeups }))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().expect("no holder panics")
    }

    /// Replaces the stored descriptions of this replica's own workers with the fresher ones in memory.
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
    /// Whether a worker on this replica has named `job` in a recent heartbeat, even if that renewal is not stored yet.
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

    /// A worker that reconnects replaces its earlier stream, which may be half open.
    pub fn add_worker(&mut self, connected: ConnectedWorker) {
        let name = connected.description.name.clone();
        if let Some(earlier) = self.remove_worker(&name) {
            earlier.end();
        }
        connected.worktrees.keys().for_each(|task| self.add_worktree_worker(*task, &name));
        self.workers.insert(name, connected);
    }

    pub fn remove_worker(&mut self, name: &str) -> Option<ConnectedWorker> {
        let connected = self.workers.remove(name)?;
        for task in connected.worktrees.keys() {
            self.keep_holders(*task, |_, holder| holder != name);
        }
        Some(connected)
    }

    pub fn add_worktree_worker(&mut self, task: TaskId, name: &str) {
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
