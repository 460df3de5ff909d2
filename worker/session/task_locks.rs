//! Lets the jobs and cleanups of one task use its folder one at a time, in the order that the server sent them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use drover::lock;
use tokio_util::sync::{CancellationToken, DropGuard};

/// A first-in, first-out lock for each task. The map holds a token that is cancelled when the last in the task's queue
/// releases the lock. Clones share the queues.
#[derive(Clone, Default)]
pub struct TaskLocks(Arc<Mutex<HashMap<String, CancellationToken>>>);

impl TaskLocks {
    /// Joins the task's queue at once. The lock is held from when the future resolves until its guard is dropped.
    pub fn queue(&self, task: &str) -> impl Future<Output = DropGuard> + use<> {
        let end = CancellationToken::new();
        let before = self.busy().insert(task.to_owned(), end.clone());
        let lock = end.drop_guard();
        async move {
            if let Some(before) = before {
                before.cancelled().await;
            }
            lock
        }
    }

    /// Takes the task's lock now, unless a job or a cleanup holds it or waits for it.
    pub fn take_if_idle(&self, task: &str) -> Option<DropGuard> {
        let mut busy = self.busy();
        (!busy.contains_key(task)).then(|| busy.entry(task.to_owned()).or_default().clone().drop_guard())
    }

    fn busy(&self) -> MutexGuard<'_, HashMap<String, CancellationToken>> {
        let mut queues = lock(&self.0);
        queues.retain(|_, end| !end.is_cancelled());
        queues
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_tasks_lock_is_granted_in_order_and_blocks_no_other_task() {
        let task_locks = TaskLocks::default();
        let first = task_locks.queue("1").now_or_never().unwrap();
        let (mut second, mut third) = (Box::pin(task_locks.queue("1")), Box::pin(task_locks.queue("1")));
        assert!(task_locks.queue("2").now_or_never().is_some());
        assert!(second.as_mut().now_or_never().is_none());
        assert!(task_locks.take_if_idle("1").is_none() && task_locks.take_if_idle("2").is_some());
        drop(first);
        assert!(third.as_mut().now_or_never().is_none());
        drop(second.now_or_never().unwrap());
        assert!(third.now_or_never().is_some());
    }
}
