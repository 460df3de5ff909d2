//! Recurring tasks.

use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use drover::{convert, v1};
use jiff::Timestamp;
use prost::Message;

use super::{Result, Store, schema::schedules};
use crate::pipeline::TaskId;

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
        let query = schedules::table.find(name).select(COLUMNS);
        query.first::<Row>(&mut self.connection().await?).await.optional()?.map(schedule).transpose()
    }

    /// By name. No `projects` means all.
    pub async fn schedules(&self, projects: &[String], after: &str, limit: i64) -> Result<Vec<v1::Schedule>> {
        let query = schedules::table.filter(schedules::name.gt(after)).order(schedules::name).limit(limit);
        let mut query = query.select(COLUMNS).into_boxed();
        if !projects.is_empty() {
            query = query.filter(schedules::project.eq_any(projects));
        }
        query.load::<Row>(&mut self.connection().await?).await?.into_iter().map(schedule).collect()
    }

    pub async fn due_schedules(&self, now: Timestamp) -> Result<Vec<v1::Schedule>> {
        let query = schedules::table.filter(schedules::next_time.le(now)).order(schedules::next_time).select(COLUMNS);
        query.limit(DUE_AT_ONCE).load::<Row>(&mut self.connection().await?).await?.into_iter().map(schedule).collect()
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

    pub async fn delete_schedule(&self, name: &str) -> Result<()> {
        diesel::delete(schedules::table.find(name)).execute(&mut self.connection().await?).await?;
        Ok(())
    }
}
