//! Submits recurring tasks. The task's key names the schedule and the time, so every replica may try and one wins.

use std::time::Duration;

use croner::Cron;
use drover::{convert, text, v1};
use jiff::{Timestamp, tz::TimeZone};

use crate::{
    Services,
    api::{self, ApiError},
    pipeline::{Submission, TaskId},
};

const INTERVAL: Duration = Duration::from_millis(500);

/// The first time after `now`. The error has the remedy.
pub fn next_time(schedule: &v1::Schedule, now: Timestamp) -> Result<Timestamp, String> {
    let (line, zone) = (&schedule.cron, &schedule.timezone);
    let zone = TimeZone::get(zone)
        .map_err(|_| format!("unknown time zone '{zone:.80}'; use an IANA name such as Europe/Stockholm or UTC"))?;
    let cron: Cron = line.parse().map_err(|error: croner::errors::CronError| {
        format!(
            "'{line:.200}' is no cron line ({}); give minute, hour, day of month, month and day of week, like '0 6 * * MON'",
            text::cut(error.to_string().trim_end_matches('.'), 200)
        )
    })?;
    let whole_second = Timestamp::from_second(now.as_second()).unwrap_or(now);
    let next = cron.find_next_occurrence(&whole_second.to_zoned_datetime(zone), false);
    next.map(|next| next.timestamp()).map_err(|_| format!("'{line:.200}' names no time that is yet to come"))
}

pub async fn fire_for_ever(services: Services) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        for schedule in services.store.due_schedules(Timestamp::now()).await.unwrap_or_default() {
            if let Err(error) = fire(&services, &schedule).await {
                tracing::warn!(schedule = schedule.name, "cannot submit the task yet: {error}");
            }
        }
    }
}

async fn fire(services: &Services, schedule: &v1::Schedule) -> Result<(), ApiError> {
    let Some(due) = schedule.next_time.and_then(convert::from_timestamp) else { return Ok(()) };
    let last = match schedule.last_task_id.parse() {
        Ok(id) if !schedule.concurrent => services.store.task(TaskId(id)).await?,
        _ => None,
    };
    let mut task = None;
    if last.is_none_or(|last| last.has_ended()) {
        let asked = api::submission(schedule.task.clone().unwrap_or_default(), format!("schedule {}", schedule.name))?;
        task = Some(
            services.submit_once(Submission { key: format!("schedule {} {due}", schedule.name), ..asked }).await?.id,
        );
    }
    let next = next_time(schedule, Timestamp::now().max(due)).ok();
    Ok(services.store.advance_schedule(&schedule.name, due, next, task).await?)
}
