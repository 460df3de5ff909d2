//! Finds the tasks that other replicas have queued, and those whose backoff has ended.

use std::time::Duration;

use async_trait::async_trait;

use crate::server::{
    fleet::{ConnectedWorker, limited_agents},
    runtime::{Loop, Next, Topic},
    services::Services,
    store::{Queue, StoreError},
};

/// No commit announces that a backoff has ended, so the queues are scanned this often while they hold a task.
const INTERVAL: Duration = Duration::from_millis(250);

pub struct QueueScan(pub Services);

#[async_trait]
impl Loop for QueueScan {
    fn topic(&self) -> Topic {
        Topic::Queues
    }

    async fn tick(&mut self) -> Result<Next, StoreError> {
        let Services { store, projects, fleet, lease, .. } = &self.0;
        if fleet.lock().workers.is_empty() {
            return Ok(Next::WhenWoken);
        }
        let mut queues = store.queues().await?;
        queues.retain(|queue| projects.get(&queue.project).is_some_and(|project| !project.record.paused));
        let lacks_an_agent =
            |worker: &ConnectedWorker| worker.description.benches.iter().any(|it| !it.limited && !it.agent.is_empty());
        let has_fallback = |queue: &Queue| {
            let (phase, choice) = crate::server::model::split_queue_name(&queue.phase);
            projects.get(&queue.project).is_some_and(|project| project.settings.fallback_for(phase, choice).is_some())
        };
        let mut workers = Vec::new();
        if queues.iter().any(has_fallback) && fleet.lock().workers.values().any(lacks_an_agent) {
            workers = store.workers("", i64::MAX, *lease).await?;
        }
        let (mut state, next) = (fleet.lock(), if queues.is_empty() { Next::Poll } else { Next::After(INTERVAL) });
        state.limited_agents = limited_agents(&workers);
        queues.into_iter().for_each(|queue| state.mark_queue_dirty(queue));
        fleet.wake_claims();
        Ok(next)
    }
}
