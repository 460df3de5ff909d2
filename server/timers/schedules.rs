//! Submits recurring tasks. The task's key names the schedule and the time, so every replica may try and one wins.

use std::time::Duration;

use drover::{convert, v1};
use jiff::Timestamp;

use crate::{
    Services,
    api::{self, ApiError},
    cron,
    pipeline::{Submission, TaskId},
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
            services
                .submit_once(Submission { key: format!("drover schedule {} {due}", schedule.name), ..asked })
                .await?
                .id,
        );
    }
    let next = cron::next_time(schedule, Timestamp::now().max(due)).ok();
    Ok(services.store.advance_schedule(&schedule.name, due, next, task).await?)
}
