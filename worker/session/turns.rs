//! Lets the jobs and chores of one task use its folder one at a time, in the order that the server sent them.

use std::collections::HashMap;

use tokio_util::sync::{CancellationToken, DropGuard};

/// For each task, the end of the last turn in its queue.
#[derive(Default)]
pub struct Turns(HashMap<String, CancellationToken>);

impl Turns {
    /// Takes a place in the queue at once. The turn begins when the future answers, and ends with the guard.
    pub fn queue(&mut self, task: &str) -> impl Future<Output = DropGuard> + use<> {
        self.0.retain(|_, end| !end.is_cancelled());
        let end = CancellationToken::new();
        let before = self.0.insert(task.to_owned(), end.clone());
        let turn = end.drop_guard();
        async move {
            if let Some(before) = before {
                before.cancelled().await;
            }
            turn
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_task_takes_turns_in_order_and_holds_up_no_other() {
        let mut turns = Turns::default();
        let first = turns.queue("1").now_or_never().unwrap();
        let (mut second, mut third) = (Box::pin(turns.queue("1")), Box::pin(turns.queue("1")));
        assert!(turns.queue("2").now_or_never().is_some());
        assert!(second.as_mut().now_or_never().is_none());
        drop(first);
        assert!(third.as_mut().now_or_never().is_none());
        drop(second.now_or_never().unwrap());
        assert!(third.now_or_never().is_some());
    }
}
