//! The one way to wake a loop, or a stream that follows a task. A wakeup is only a hint: whoever is woken reads the
//! store, and polls it after a while in any case.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use drover::lock;
use serde::{Deserialize, Serialize};
use strum::VariantArray;
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};

use crate::server::model::TaskId;

const POLL_WITH_NOTIFY: Duration = Duration::from_secs(10);
const POLL_WITHOUT_NOTIFY: Duration = Duration::from_millis(500);

/// There is one topic for each loop.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize, strum::Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Topic {
    Announcements,
    Audit,
    Drains,
    Expiry,
    JobTotals,
    Logs,
    Outbox,
    Projects,
    Queues,
    Renewals,
    Retention,
    Schedules,
    Tokens,
    Waits,
    WorkerSync,
}

impl Topic {
    /// The least time between two passes, so that wakeups which come together share one.
    pub(super) fn spacing(self) -> Duration {
        Duration::from_millis(match self {
            Self::Audit => 0,
            Self::Logs => 5,
            Self::Announcements | Self::WorkerSync | Self::Outbox => 20,
            Self::Waits => 200,
            Self::Renewals => 100,
            _ => 50,
        })
    }

    /// Whether the replica is of no use while this loop cannot reach the database.
    pub(super) fn is_vital(self) -> bool {
        matches!(self, Self::Projects | Self::Renewals)
    }
}

/// What one replica tells the others.
#[derive(Default, Deserialize, PartialEq, Serialize)]
pub(super) struct Changes {
    pub topics: BTreeSet<Topic>,
    pub tasks: BTreeSet<TaskId>,
    /// The tasks whose log has grown.
    pub logs: BTreeSet<TaskId>,
}

/// The tasks that may have changed without this replica's workers being told.
pub enum ChangedTasks {
    These(BTreeSet<TaskId>),
    Any,
}

#[derive(Clone, Default)]
pub struct Wakeups(Arc<Shared>);

#[derive(Default)]
struct Shared {
    loops: [Notify; Topic::VARIANTS.len()],
    has_notify: AtomicBool,
    /// The key `None` is for the followers of every task.
    followers: Mutex<HashMap<Option<TaskId>, watch::Sender<()>>>,
    unannounced: Mutex<Changes>,
    /// `None` means any task.
    unsynced: Mutex<Option<BTreeSet<TaskId>>>,
}

impl Wakeups {
    /// Wakes a loop on this replica.
    pub fn wake(&self, topic: Topic) {
        self.0.loops[topic as usize].notify_one();
    }

    /// Wakes a loop on every replica. Call it after the commit.
    pub fn announce(&self, topic: Topic) {
        self.wake(topic);
        self.tell_replicas(|changes| changes.topics.insert(topic));
    }

    /// Wakes the task's followers on every replica, and has the other replicas tell their workers.
    pub fn announce_task(&self, task: TaskId) {
        self.wake_followers([Some(task), None]);
        self.tell_replicas(|changes| changes.tasks.insert(task));
    }

    pub fn announce_log(&self, task: TaskId) {
        self.wake_followers([Some(task)]);
        self.tell_replicas(|changes| changes.logs.insert(task));
    }

    /// Makes `WorkerSync` compare the stored state of these tasks with what this replica's workers hold.
    pub fn sync_workers(&self, tasks: impl IntoIterator<Item = TaskId>) {
        if let Some(unsynced) = &mut *lock(&self.0.unsynced) {
            unsynced.extend(tasks);
        }
        self.wake(Topic::WorkerSync);
    }

    pub fn take_unsynced(&self) -> ChangedTasks {
        lock(&self.0.unsynced).replace(BTreeSet::new()).map_or(ChangedTasks::Any, ChangedTasks::These)
    }

    /// Follows one task, or all. Follow first and read second, so that no change falls between the two.
    pub fn follow(&self, task: Option<TaskId>) -> Follower {
        let changed = lock(&self.0.followers).entry(task).or_default().subscribe();
        Follower { wakeups: self.clone(), task, changed }
    }

    pub fn poll_interval(&self) -> Duration {
        if self.0.has_notify.load(Ordering::Relaxed) { POLL_WITH_NOTIFY } else { POLL_WITHOUT_NOTIFY }
    }

    pub(super) async fn woken(&self, topic: Topic) {
        self.0.loops[topic as usize].notified().await;
    }

    pub(super) fn take_unannounced(&self) -> Changes {
        std::mem::take(&mut lock(&self.0.unannounced))
    }

    /// Acts on what another replica has announced.
    pub(super) fn receive(&self, Changes { topics, tasks, logs }: Changes) {
        topics.into_iter().for_each(|topic| self.wake(topic));
        self.wake_followers(tasks.iter().chain(&logs).copied().map(Some));
        if !tasks.is_empty() {
            self.wake_followers([None]);
            self.sync_workers(tasks);
        }
    }

    /// Wakes the followers and the loops, since notifications may have been missed and the poll interval changes.
    pub(super) fn set_has_notify(&self, has_notify: bool) {
        self.0.has_notify.store(has_notify, Ordering::Relaxed);
        *lock(&self.0.unsynced) = None;
        let is_timed = |topic: &&Topic| matches!(topic, Topic::Retention | Topic::JobTotals);
        Topic::VARIANTS.iter().filter(|topic| !is_timed(topic)).for_each(|topic| self.wake(*topic));
        lock(&self.0.followers).values().for_each(|followers| followers.send_replace(()));
    }

    fn tell_replicas(&self, add: impl FnOnce(&mut Changes) -> bool) {
        if add(&mut lock(&self.0.unannounced)) {
            self.wake(Topic::Announcements);
        }
    }

    fn wake_followers(&self, keys: impl IntoIterator<Item = Option<TaskId>>) {
        let followers = lock(&self.0.followers);
        keys.into_iter().filter_map(|key| followers.get(&key)).for_each(|followers| followers.send_replace(()));
    }
}

pub struct Follower {
    wakeups: Wakeups,
    task: Option<TaskId>,
    changed: watch::Receiver<()>,
}

impl Follower {
    /// Returns when a followed task may have changed.
    pub async fn next(&mut self) {
        let _ = timeout(self.wakeups.poll_interval(), self.changed.changed()).await;
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let mut followed = lock(&self.wakeups.0.followers);
        if followed.get(&self.task).is_some_and(|followers| followers.receiver_count() <= 1) {
            followed.remove(&self.task);
        }
    }
}
