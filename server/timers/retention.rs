//! Removes the logs and checkpoints of tasks that ended long ago. Tasks, events, jobs and artefacts stay.

use std::time::Duration;

use async_trait::async_trait;

use crate::server::{
    pipeline::Input,
    runtime::{Loop, Next, Topic},
    services::Services,
    store::StoreError,
};

const LONGEST_INTERVAL: Duration = Duration::from_mins(10);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);
/// Removing checkpoints takes time, and the engine's batches are shared with running tasks.
const TASKS_AT_ONCE: usize = 8;

#[derive(Clone, Copy, clap::Args)]
pub struct Retention {
    /// How long a task's log is kept after the task has ended
    #[arg(long, env = "DROVER_KEEP_LOGS", default_value = "90d", value_parser = parse, value_name = "TIME")]
    pub keep_logs: Duration,

    /// How long a task's checkpoint is kept after the task has ended
    #[arg(long, env = "DROVER_KEEP_CHECKPOINTS", default_value = "14d", value_parser = parse, value_name = "TIME")]
    pub keep_checkpoints: Duration,
}

fn parse(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).ok().filter(|time| *time <= Duration::from_hours(100 * 366 * 24));
    time.ok_or_else(|| "give a time of at most 100 years, like 30d".into())
}

pub struct Cleanup(pub Services, pub Retention);

#[async_trait]
impl Loop for Cleanup {
    fn topic(&self) -> Topic {
        Topic::Retention
    }

    async fn tick(&mut self) -> Result<Next, StoreError> {
        let Self(services, Retention { keep_logs, keep_checkpoints }) = &*self;
        let store = &services.store;
        for ended in store.checkpoints_past(*keep_checkpoints).await?.chunks(TASKS_AT_ONCE) {
            let requests = ended.iter().map(|&(task, end_time)| (task, Input::RetentionEnded { end_time }.into()));
            services.apply_each(requests.collect()).await;
        }
        while store.remove_logs_past(*keep_logs).await? > 0 {}
        store.drop_abandoned_uploads().await?;
        store.forget_held_files().await?;
        store.forget_absent_workers().await?;
        Ok(Next::After((*keep_logs.min(keep_checkpoints) / 4).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)))
    }
}
