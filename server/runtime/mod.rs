//! Background work. Every loop is of one kind: it is woken, makes one pass, and says when it wants the next. The
//! runtime retries a pass that fails, survives one that panics, and reports both as the server's health.

mod health;
mod replicas;
mod supervisor;
#[cfg(test)]
mod tests;
mod wakeups;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
pub use health::Health;
pub use replicas::{Announcer, listen};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
pub use wakeups::{ChangedTasks, Topic, Wakeups};

use crate::server::store::StoreError;

#[async_trait]
pub trait Loop: Send {
    /// Names the loop, and what wakes it.
    fn topic(&self) -> Topic;

    /// Makes one pass. An error that concerns one item must not fail the pass: log it, and go on with the next item.
    async fn tick(&mut self) -> Result<Next, StoreError>;
}

/// When a loop wants its next pass, if nothing wakes it earlier.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    /// At the next poll, which makes up for a lost notification.
    Poll,
    /// At the next poll, or after this time if that comes first.
    PollOr(Duration),
    After(Duration),
    /// Only this replica gives the loop work, and always wakes it.
    WhenWoken,
}

#[derive(Clone, Default)]
pub struct Runtime {
    pub wakeups: Wakeups,
    pub health: Arc<Health>,
    /// Ends every stream and background task.
    pub stopping: CancellationToken,
    /// The tasks that shutdown waits for.
    pub tasks: TaskTracker,
}

impl Runtime {
    /// Runs `work` until it ends or the server stops.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    pub fn supervise(&self, work: Box<dyn Loop>) {
        let outlasts_shutdown = matches!(work.topic(), Topic::Audit | Topic::Announcements | Topic::Logs);
        let running = supervisor::run(work, self.wakeups.clone(), self.health.clone());
        // Calls that are still being served during shutdown need these loops.
        if outlasts_shutdown { drop(tokio::spawn(running)) } else { self.spawn(running) }
    }

    /// Runs `work`, which must never end. If it ends or panics, the server exits.
    pub fn spawn_essential(&self, name: &'static str, work: impl Future<Output = ()> + Send + 'static) {
        let (health, running) = (self.health.clone(), tokio::spawn(work));
        tokio::spawn(async move {
            let _ = running.await;
            health.give_up(format!("the {name} has stopped"));
        });
    }
}
