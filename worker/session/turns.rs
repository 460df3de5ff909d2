//! Lets the jobs and chores of one task use its folder one at a time, in the order that the server sent them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio_util::sync::{CancellationToken, DropGuard};

/// For each task, the end of the last turn in its queue. Clones share the queues.
#[derive(Clone, Default)]
pub struct Turns(Arc<Mutex<HashMap<String, CancellationToken>>>);

impl Turns {
    /// Takes a place in the queue at once. The turn begins when the future answers, and ends with the guard.
    pub fn queue(&self, task: &str) -> impl Future<Output = DropGuard> + use<> {
        let end = CancellationToken::new();
        let before = self.busy().insert(task.to_owned(), end.clone());
        let turn = end.drop_guard();
        async move {
            if let Some(before) = before {
                before.cancelled().await;
            }
            turn
        }
    }

    /// A turn that begins now, unless the task has a job or a chore.
    pub fn take_if_idle(&self, task: &str) -> Option<DropGuard> {
        let mut busy = self.busy();
        (!busy.contains_key(task)).then(|| busy.entry(task.to_owned()).or_default().clone().drop_guard())
    }

    fn busy(&self) -> MutexGuard<'_, HashMap<String, CancellationToken>> {
        let mut queues = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        queues.retain(|_, end| !end.is_cancelled());
        queues
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_task_takes_turns_in_order_and_holds_up_no_other() {
        let turns = Turns::default();
        let first = turns.queue("1").now_or_never().unwrap();
        let (mut second, mut third) = (Box::pin(turns.queue("1")), Box::pin(turns.queue("1")));
        assert!(turns.queue("2").now_or_never().is_some());
        assert!(second.as_mut().now_or_never().is_none());
        assert!(turns.take_if_idle("1").is_none() && turns.take_if_idle("2").is_some());
        drop(first);
        assert!(third.as_mut().now_or_never().is_none());
        drop(second.now_or_never().unwrap());
        assert!(third.now_or_never().is_some());
    }
}
