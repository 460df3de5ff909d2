//! Wakes those who follow a task. It is only a hint: they read the store, and look again unasked after a while.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::sync::watch;

use crate::server::pipeline::TaskId;

/// How late a follower may see what another replica stored.
const POLL: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub struct Changes(Arc<Mutex<HashMap<TaskId, watch::Sender<()>>>>);

pub struct Follower {
    changes: Changes,
    task: TaskId,
    changed: watch::Receiver<()>,
}

impl Changes {
    /// Follow first and read second, so that no change falls between.
    pub fn follow(&self, task: TaskId) -> Follower {
        let changed = self.0.lock().expect("no holder panics").entry(task).or_default().subscribe();
        Follower { changes: self.clone(), task, changed }
    }

    pub fn announce(&self, task: TaskId) {
        if let Some(followers) = self.0.lock().expect("no holder panics").get(&task) {
            followers.send_replace(());
        }
    }
}

impl Follower {
    /// Returns when the task may have changed.
    pub async fn next(&mut self) {
        let _ = tokio::time::timeout(POLL, self.changed.changed()).await;
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let mut followed = self.changes.0.lock().expect("no holder panics");
        if followed.get(&self.task).is_some_and(|followers| followers.receiver_count() <= 1) {
            followed.remove(&self.task);
        }
    }
}
