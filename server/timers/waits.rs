//! Tells waiting tasks when something has happened to the tasks that they wait for, wherever it was decided.

use std::time::Duration;

use futures_util::future::try_join_all;

use crate::{Services, engine::EngineError, pipeline::Input};

const INTERVAL: Duration = Duration::from_millis(250);

pub async fn end_waits_for_ever(services: Services) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if let Err(error) = end_waits(&services).await {
            tracing::debug!("cannot look at waiting tasks: {error}");
        }
    }
}

async fn end_waits(services: &Services) -> Result<(), EngineError> {
    let due = services.store.due_waiters().await?;
    try_join_all(due.into_iter().map(|task| services.offer(task, Input::Others))).await.map(drop)
}
