//! Recurring tasks.

use diesel::prelude::*;
use drover::{convert, v1};
use jiff::Timestamp;
use prost::Message;

use super::{
    Call, Query, Result, Store, if_readable,
    schema::{schedules, tokens},
};
use crate::server::model::TaskId;

type Row = (Vec<u8>, Option<Timestamp>, Option<i64>);
const COLUMNS: (schedules::definition, schedules::next_time, schedules::last_task_id) =
    (schedules::definition, schedules::next_time, schedules::last_task_id);
const DUE_AT_ONCE: i64 = 100;

fn schedule((definition, next_time, last_task): Row) -> Result<v1::Schedule> {
    Ok(v1::Schedule {
        next_time: next_time.map(convert::timestamp),
        last_task_id: last_task.map(|id| id.to_string()).unwrap_or_default(),
        ..v1::Schedule::decode(&*definition)?
    })
}

/// Derives `paused` from whether the author's token is revoked, so that the two can never disagree.
async fn decode(call: Call<'_>, rows: Vec<Row>) -> Result<Vec<v1::Schedule>> {
    let mut all: Vec<_> = rows.into_iter().filter_map(|row| if_readable("a schedule", schedule(row))).collect();
    if !all.is_empty() {
        let is_author = tokens::name.eq_any(all.iter().map(|it| it.author.clone()).collect::<Vec<_>>());
        let query = tokens::table.filter(is_author.and(tokens::revoke_time.is_not_null())).select(tokens::name);
        let revoked: Vec<String> = query.rows(call).await?;
        all.iter_mut().for_each(|it| it.paused = revoked.contains(&it.author));
    }
    Ok(all)
}

impl Store {
    /// Does nothing if the name is taken.
    pub async fn add_schedule(&self, project: &str, schedule: &v1::Schedule, first_time: Timestamp) -> Result<()> {
        let row = (
            schedules::name.eq(&schedule.name),
            schedules::project.eq(project),
            schedules::definition.eq(schedule.encode_to_vec()),
            schedules::next_time.eq(first_time),
        );
        let query = diesel::insert_into(schedules::table).values(row).on_conflict_do_nothing();
        query.run(self.call("add_schedule")).await?;
        Ok(())
    }

    pub async fn schedule(&self, name: &str) -> Result<Option<v1::Schedule>> {
        let call = self.call("schedule");
        let rows = schedules::table.find(name).select(COLUMNS).rows(call).await?;
        Ok(decode(call, rows).await?.pop())
    }

    /// Lists schedules in name order. An empty `projects` means all projects.
    pub async fn schedules(&self, projects: &[String], after: &str, limit: i64) -> Result<Vec<v1::Schedule>> {
        let query = schedules::table.filter(schedules::name.gt(after)).order(schedules::name).limit(limit);
        let mut query = query.select(COLUMNS).into_boxed();
        if !projects.is_empty() {
            query = query.filter(schedules::project.eq_any(projects));
        }
        let call = self.call("schedules");
        let rows = query.rows(call).await?;
        decode(call, rows).await
    }

    pub async fn due_schedules(&self, now: Timestamp) -> Result<Vec<v1::Schedule>> {
        let query = schedules::table.filter(schedules::next_time.le(now)).order(schedules::next_time).select(COLUMNS);
        let call = self.call("due_schedules");
        let rows = query.limit(DUE_AT_ONCE).rows(call).await?;
        decode(call, rows).await
    }

    /// The first time after `now` at which a schedule is due.
    pub async fn next_schedule_time(&self, now: Timestamp) -> Result<Option<Timestamp>> {
        let query = schedules::table.filter(schedules::next_time.gt(now)).order(schedules::next_time).limit(1);
        Ok(query.select(schedules::next_time).row(self.call("next_schedule_time")).await?.flatten())
    }

    /// Advances a schedule from the time `fired` to `next`, unless another replica has already done so.
    pub async fn advance_schedule(
        &self,
        name: &str,
        fired: Timestamp,
        next: Option<Timestamp>,
        task: Option<TaskId>,
    ) -> Result<()> {
        let (call, schedule) = (self.call("advance_schedule"), schedules::table.find(name));
        // The task is stored first, so that no replica sees the next time without the task that it may have to wait
        // for.
        if let Some(TaskId(task)) = task {
            let is_newest = schedules::last_task_id.is_null().or(schedules::last_task_id.lt(task));
            diesel::update(schedule.filter(is_newest)).set(schedules::last_task_id.eq(task)).run(call).await?;
        }
        let query = diesel::update(schedule.filter(schedules::next_time.eq(fired))).set(schedules::next_time.eq(next));
        query.run(call).await?;
        Ok(())
    }

    pub async fn set_schedule_author(&self, schedule: v1::Schedule, author: &str) -> Result<()> {
        let schedule = v1::Schedule { author: author.into(), paused: false, ..schedule };
        let update = diesel::update(schedules::table.find(&schedule.name));
        update.set(schedules::definition.eq(schedule.encode_to_vec())).run(self.call("set_schedule_author")).await?;
        Ok(())
    }

    pub async fn delete_schedule(&self, name: &str) -> Result<()> {
        diesel::delete(schedules::table.find(name)).run(self.call("delete_schedule")).await?;
        Ok(())
    }
}
