//! Recurring tasks.

use diesel::prelude::*;
use diesel_async::{AsyncPgConnection, RunQueryDsl};
use drover::{convert, v1};
use jiff::Timestamp;
use prost::Message;

use super::{
    Result, Store,
    schema::{schedules, tokens},
};
use crate::server::pipeline::TaskId;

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

/// A schedule is paused for as long as its author is revoked, so no step can be missed between the two.
async fn decode(mut connection: &AsyncPgConnection, rows: Vec<Row>) -> Result<Vec<v1::Schedule>> {
    let mut all = rows.into_iter().map(schedule).collect::<Result<Vec<_>>>()?;
    if !all.is_empty() {
        let is_author = tokens::name.eq_any(all.iter().map(|it| it.author.clone()).collect::<Vec<_>>());
        let query = tokens::table.filter(is_author.and(tokens::revoke_time.is_not_null())).select(tokens::name);
        let revoked: Vec<String> = query.load(&mut connection).await?;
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
        query.execute(&mut self.connection().await?).await?;
        Ok(())
    }

    pub async fn schedule(&self, name: &str) -> Result<Option<v1::Schedule>> {
        let mut connection = self.connection().await?;
        let rows = schedules::table.find(name).select(COLUMNS).load(&mut connection).await?;
        Ok(decode(&connection, rows).await?.pop())
    }

    /// By name. No `projects` means all.
    pub async fn schedules(&self, projects: &[String], after: &str, limit: i64) -> Result<Vec<v1::Schedule>> {
        let query = schedules::table.filter(schedules::name.gt(after)).order(schedules::name).limit(limit);
        let mut query = query.select(COLUMNS).into_boxed();
        if !projects.is_empty() {
            query = query.filter(schedules::project.eq_any(projects));
        }
        let mut connection = self.connection().await?;
        let rows = query.load(&mut connection).await?;
        decode(&connection, rows).await
    }

    pub async fn due_schedules(&self, now: Timestamp) -> Result<Vec<v1::Schedule>> {
        let query = schedules::table.filter(schedules::next_time.le(now)).order(schedules::next_time).select(COLUMNS);
        let mut connection = self.connection().await?;
        let rows = query.limit(DUE_AT_ONCE).load(&mut connection).await?;
        decode(&connection, rows).await
    }

    /// Moves a schedule on from the time that has `fired`, unless another replica has.
    pub async fn advance_schedule(
        &self,
        name: &str,
        fired: Timestamp,
        next: Option<Timestamp>,
        task: Option<TaskId>,
    ) -> Result<()> {
        let (mut connection, schedule) = (self.connection().await?, schedules::table.find(name));
        // First, so that no replica sees the next time without the task that it may have to wait for.
        if let Some(TaskId(task)) = task {
            let is_newest = schedules::last_task_id.is_null().or(schedules::last_task_id.lt(task));
            diesel::update(schedule.filter(is_newest))
                .set(schedules::last_task_id.eq(task))
                .execute(&mut connection)
                .await?;
        }
        let query = diesel::update(schedule.filter(schedules::next_time.eq(fired))).set(schedules::next_time.eq(next));
        query.execute(&mut connection).await?;
        Ok(())
    }

    pub async fn set_schedule_author(&self, schedule: v1::Schedule, author: &str) -> Result<()> {
        let schedule = v1::Schedule { author: author.into(), paused: false, ..schedule };
        let update = diesel::update(schedules::table.find(&schedule.name));
        update.set(schedules::definition.eq(schedule.encode_to_vec())).execute(&mut self.connection().await?).await?;
        Ok(())
    }

    pub async fn delete_schedule(&self, name: &str) -> Result<()> {
        diesel::delete(schedules::table.find(name)).execute(&mut self.connection().await?).await?;
        Ok(())
    }
}
