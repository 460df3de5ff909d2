//! Tells waiting tasks when something has happened to the tasks that they wait for, wherever it was decided.

use std::time::Duration;

use futures_util::future::try_join_all;

use crate::server::{Services, engine::EngineError, pipeline::Input};

const INTERVAL: Duration = Duration::from_millis(250);
/// No query tells that a cycle is broken, so each look locks its tasks.
const TICKS_PER_LOOK_AT_CYCLES: u32 = 12;

pub async fn end_waits_for_ever(services: Services) {
    for tick in (0..TICKS_PER_LOOK_AT_CYCLES).cycle() {
        tokio::time::sleep(INTERVAL).await;
        if let Err(error) = end_waits(&services, tick == 0).await {
            tracing::debug!("cannot look at waiting tasks: {error}");
        }
    }
}

async fn end_waits(services: &Services, with_cycles: bool) -> Result<(), EngineError> {
    let due = services.store.due_waiters(with_cycles).await?;
    try_join_all(due.into_iter().map(|task| services.offer(task, Input::Others))).await.map(drop)
}
