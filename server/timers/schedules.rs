//! Submits recurring tasks. Every replica may try, and only one creates the task, because its request id names the
//! schedule and the due time.

use std::time::Duration;

use async_trait::async_trait;
use drover::{convert, v1};
use futures_util::future::join_all;
use jiff::Timestamp;

use crate::server::{
    cron::Timetable,
    engine::EngineError,
    log_once,
    model::TaskId,
    pipeline::{Input, Submission},
    runtime::{Loop, Next, Topic},
    services::Services,
    store::StoreError,
};

const RETRY_AFTER: Duration = Duration::from_secs(1);

pub struct Schedules(pub Services);

#[async_trait]
impl Loop for Schedules {
    fn topic(&self) -> Topic {
        Topic::Schedules
    }

    async fn tick(&mut self) -> Result<Next, StoreError> {
        let (store, now) = (&self.0.store, Timestamp::now());
        let (due, mut has_failed) = (store.due_schedules(now).await?, false);
        for (schedule, fired) in due.iter().zip(join_all(due.iter().map(|due| fire(&self.0, due))).await) {
            if let Err(error) = fired {
                log_once::warn(format_args!("schedule {} cannot submit its task yet: {error}", schedule.name));
                has_failed = true;
            }
        }
        let next = store.next_schedule_time(now).await?.map(drover::convert::time_until).into_iter();
        // More schedules may be due than one pass reads.
        let soon = (!due.is_empty()).then_some(if has_failed { RETRY_AFTER } else { Duration::ZERO });
        Ok(next.chain(soon).min().map_or(Next::Poll, Next::PollOr))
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
        let asked = Submission::from_request(schedule.task.clone().unwrap_or_default(), format!("schedule {name}"))?;
        task = Some(services.submit_once(Submission { request_id, ..asked }).await?.id);
    }
    let timetable = Timetable::parse(&schedule.cron, &schedule.timezone);
    let next = timetable.and_then(|timetable| timetable.next_time(Timestamp::now().max(due))).ok();
    Ok(services.store.advance_schedule(name, due, next, task).await?)
}

async fn last_in_the_way(
    services: &Services,
    schedule: &v1::Schedule,
    request_id: &str,
) -> Result<Option<TaskId>, EngineError> {
    let Ok(id) = schedule.last_task_id.parse().map(TaskId) else { return Ok(None) };
    // Another replica may have created the last task for this same due time, and that task does not count.
    let is_earlier_and_live = async || {
        let task = services.store.task(id).await?;
        Ok(task.is_some_and(|task| !task.has_ended() && task.request_id != request_id))
    };
    match is_earlier_and_live().await {
        Err(StoreError::Unreadable(last)) => return Ok((!schedule.concurrent && !last.state.has_ended()).then_some(id)),
        Ok(false) => return Ok(None),
        other => _ = other?,
    }
    services.apply_if_current(id, Input::ScheduleDue { schedule: schedule.name.clone() }).await?;
    Ok((!schedule.concurrent && is_earlier_and_live().await?).then_some(id))
}
