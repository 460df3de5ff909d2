//! Removes the bulky remains of tasks that ended long ago. Tasks, events, jobs and artefacts stay.

use std::time::Duration;

use crate::server::{Services, engine::EngineError, pipeline::Input};

const LONGEST_INTERVAL: Duration = Duration::from_mins(10);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, clap::Args)]
pub struct Retention {
    /// How long a task's log is kept after the task has ended
    #[arg(long, env = "DROVER_KEEP_LOGS", default_value = "90d", value_parser = parse, value_name = "TIME")]
    keep_logs: Duration,

    /// How long a task's checkpoint is kept after the task has ended
    #[arg(long, env = "DROVER_KEEP_CHECKPOINTS", default_value = "14d", value_parser = parse, value_name = "TIME")]
    keep_checkpoints: Duration,
}

fn parse(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).ok().filter(|time| *time <= Duration::from_hours(100 * 366 * 24));
    time.ok_or_else(|| "give a time of at most 100 years, like 30d".into())
}

pub async fn tidy_for_ever(services: Services, retention: Retention) {
    let interval = (retention.keep_logs.min(retention.keep_checkpoints) / 4).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
    loop {
        if let Err(error) = tidy(&services, retention).await {
            tracing::warn!("cannot remove what retention has ended for: {error}");
        }
        tokio::time::sleep(interval).await;
    }
}

async fn tidy(services: &Services, retention: Retention) -> Result<(), EngineError> {
    let store = &services.store;
    for (task, end_time) in store.checkpoints_past(retention.keep_checkpoints).await? {
        services.offer(task, Input::Retire { end_time }).await?;
    }
    while store.remove_logs_past(retention.keep_logs).await? > 0 {}
    store.drop_abandoned_uploads().await?;
    store.forget_held_files().await?;
    Ok(store.forget_absent_workers().await?)
}
