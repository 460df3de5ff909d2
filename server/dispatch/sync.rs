//! Tells this replica's workers what was decided on other replicas.

use std::collections::HashSet;

use async_trait::async_trait;
use tokio::time::Instant;

use crate::server::{
    model::TaskId,
    runtime::{ChangedTasks, Loop, Next, Topic},
    services::Services,
    store::{StoreError, TaskSyncState},
};

/// Passes on what has happened to the tasks whose jobs or worktrees the workers hold.
pub struct WorkerSync {
    services: Services,
    /// When all held tasks were last read, and not only the announced ones.
    last_poll: Instant,
}

impl WorkerSync {
    pub fn new(services: Services) -> Self {
        Self { services, last_poll: Instant::now() }
    }
}

#[async_trait]
impl Loop for WorkerSync {
    fn topic(&self) -> Topic {
        Topic::WorkerSync
    }

    async fn tick(&mut self) -> Result<Next, StoreError> {
        let (wakeups, fleet) = (&self.services.runtime.wakeups, &self.services.fleet);
        let (changed, interval) = (wakeups.take_unsynced(), wakeups.poll_interval());
        let tasks: Vec<TaskId> = match changed {
            ChangedTasks::These(tasks) if self.last_poll.elapsed() < interval => tasks.into_iter().collect(),
            changed => {
                self.last_poll = Instant::now();
                let announced = if let ChangedTasks::These(tasks) = changed { tasks } else { Default::default() };
                fleet.lock().holders.keys().copied().chain(announced).collect()
            }
        };
        let (offered, held): (Vec<_>, Vec<_>) = {
            let state = fleet.lock();
            let concerned =
                tasks.into_iter().filter(|task| state.offered.contains(task) || state.holders.contains_key(task));
            concerned.partition(|task| state.offered.contains(task))
        };
        // The lease of an offered task is not handed over yet, so that task is left for the next pass.
        if !offered.is_empty() {
            wakeups.sync_workers(offered);
        }
        sync(&self.services, &held).await?;
        Ok(Next::After(interval.saturating_sub(self.last_poll.elapsed())))
    }
}

/// Tells the workers that hold `tasks` what has happened to those tasks. After an error, `WorkerSync` tries again.
pub(super) async fn sync(services: &Services, tasks: &[TaskId]) -> Result<(), StoreError> {
    if tasks.is_empty() {
        return Ok(());
    }
    let try_again = |_: &StoreError| services.runtime.wakeups.sync_workers(tasks.iter().copied());
    let mut states = services.store.sync_states(tasks).await.inspect_err(try_again)?;
    let known: HashSet<i64> = states.iter().map(|state| state.task).collect();
    let unknown = tasks.iter().map(|task| task.0).filter(|task| !known.contains(task));
    states.extend(unknown.map(|task| TaskSyncState {
        task,
        has_ended: true,
        jobs: i32::MAX,
        jobs_at_replan: 0,
        job_stopping: None,
    }));
    let mut fleet = services.fleet.lock();
    states.into_iter().for_each(|state| fleet.reconcile(state));
    Ok(())
}

/// Passes on requests to drain.
pub struct DrainRelay(pub Services);

#[async_trait]
impl Loop for DrainRelay {
    fn topic(&self) -> Topic {
        Topic::Drains
    }

    async fn tick(&mut self) -> Result<Next, StoreError> {
        if self.0.fleet.lock().workers.is_empty() {
            return Ok(Next::WhenWoken);
        }
        for (name, session, drain) in self.0.store.drain_requests().await? {
            self.0.fleet.drain(&name, session, drain);
        }
        Ok(Next::Poll)
    }
}
