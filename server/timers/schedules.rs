//! Submits recurring tasks. The task's request id names the schedule and the time, so every replica may try and one wins.

use std::time::Duration;

use drover::{convert, v1};
use jiff::Timestamp;

use crate::server::{
    Services, cron,
    engine::EngineError,
    pipeline::{Input, Submission, TaskId},
    submission,
};

const INTERVAL: Duration = Duration::from_millis(500);

pub async fn fire_for_ever(services: Services) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let due = services.store.due_schedules(Timestamp::now()).await;
        for schedule in
            due.inspect_err(|error| tracing::debug!("cannot read the schedules: {error}")).unwrap_or_default()
        {
            if let Err(error) = fire(&services, &schedule).await {
                tracing::warn!(schedule = schedule.name, "cannot submit the task yet: {error}");
            }
        }
    }
}

async fn fire(services: &Services, schedule: &v1::Schedule) -> anyhow::Result<()> {
    let Some(due) = schedule.next_time.and_then(convert::from_timestamp) else { return Ok(()) };
    let (name, mut task) = (&schedule.name, None);
    let request_id = format!("drover schedule {name} {due}");
    if schedule.paused {
        tracing::info!(schedule = name, "skipping {due}, since the token {} is revoked", schedule.author);
    } else if let Some(last) = last_in_the_way(services, schedule, &request_id).await? {
        tracing::info!(schedule = name, "skipping {due}, since task {last} has not ended");
    } else {
        let asked = submission::of(schedule.task.clone().unwrap_or_default(), format!("schedule {name}"))?;
        task = Some(services.submit_once(Submission { request_id, ..asked }).await?.id);
    }
    let next = cron::next_time(schedule, Timestamp::now().max(due)).ok();
    Ok(services.store.advance_schedule(name, due, next, task).await?)
}

async fn last_in_the_way(
    services: &Services,
    schedule: &v1::Schedule,
    request_id: &str,
) -> Result<Option<TaskId>, EngineError> {
    let Ok(id) = schedule.last_task_id.parse().map(TaskId) else { return Ok(None) };
    // Another replica may have made it for this very time.
    let is_earlier_and_live = async || {
        let task = services.store.task(id).await?;
        Ok::<_, EngineError>(task.is_some_and(|task| !task.has_ended() && task.request_id != request_id))
    };
    if !is_earlier_and_live().await? {
        return Ok(None);
    }
    services.offer(id, Input::Due { schedule: schedule.name.clone() }).await?;
    Ok((!schedule.concurrent && is_earlier_and_live().await?).then_some(id))
}
