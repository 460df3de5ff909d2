//! Reads tasks and their artefacts.

use diesel::{
    deserialize::{self, FromSql, FromSqlRow},
    pg::{Pg, PgValue},
    prelude::*,
    sql_types::{Json, Timestamptz},
};
use diesel_async::RunQueryDsl;
use drover::{convert, derived, v1::TaskState};
use jiff::Timestamp;

use super::{
    Result, Store,
    schema::{artefacts, tasks},
    statement::Statement,
};
use crate::server::pipeline::{Pull, Task, TaskId};

#[derive(Clone, Debug, Default)]
pub struct TaskFilter {
    /// None means all.
    pub projects: Vec<String>,
    pub states: Vec<TaskState>,
    pub reason: String,
    pub campaign: String,
    pub needs_person: bool,
}

/// Read straight into the task, without a `serde_json::Value` between.
#[derive(FromSqlRow)]
pub(super) struct Progress(Task);

impl FromSql<Json, Pg> for Progress {
    fn from_sql(value: PgValue) -> deserialize::Result<Self> {
        Ok(Self(serde_json::from_slice(value.as_bytes())?))
    }
}

#[derive(Queryable, Selectable)]
#[diesel(table_name = tasks)]
pub(super) struct TaskRow {
    id: i64,
    progress: Progress,
    pr_number: Option<i32>,
    pr_branch: Option<String>,
    pr_url: Option<String>,
}

impl From<TaskRow> for Task {
    fn from(row: TaskRow) -> Self {
        let (branch, url) = (row.pr_branch.unwrap_or_default(), row.pr_url.unwrap_or_default());
        Self { id: TaskId(row.id), pull: row.pr_number.map(|number| Pull { number, branch, url }), ..row.progress.0 }
    }
}

impl Store {
    pub async fn task(&self, id: TaskId) -> Result<Option<Task>> {
        let query = tasks::table.find(id.0).select(TaskRow::as_select());
        Ok(query.first(&mut self.connection().await?).await.optional()?.map(Task::from))
    }

    /// No task has the empty id.
    pub async fn task_of_request(&self, project: &str, request_id: &str) -> Result<Option<Task>> {
        if request_id.is_empty() {
            return Ok(None);
        }
        let query = tasks::table
            .filter(tasks::project.eq(project).and(tasks::request_id.eq(request_id)))
            .select(TaskRow::as_select());
        Ok(query.first(&mut self.connection().await?).await.optional()?.map(Task::from))
    }

    pub async fn body(&self, id: TaskId) -> Result<String> {
        Ok(tasks::table.find(id.0).select(tasks::body).first(&mut self.connection().await?).await?)
    }

    /// Newest first.
    pub async fn tasks(&self, filter: &TaskFilter, before: Option<TaskId>, limit: i64) -> Result<Vec<Task>> {
        let mut query = tasks::table.select(TaskRow::as_select()).order(tasks::id.desc()).limit(limit).into_boxed();
        if let Some(before) = before {
            query = query.filter(tasks::id.lt(before.0));
        }
        if !filter.projects.is_empty() {
            query = query.filter(tasks::project.eq_any(&filter.projects));
        }
        if !filter.states.is_empty() {
            let words: Vec<String> = filter.states.iter().map(|state| convert::word(state.as_str_name())).collect();
            query = query.filter(tasks::state.eq_any(words));
        }
        if !filter.campaign.is_empty() {
            query = query.filter(tasks::campaign.eq(&filter.campaign));
        }
        if filter.needs_person {
            let awaits_person = tasks::state.eq("waiting").and(tasks::reason_code.eq_any(derived::WAITS_FOR_PERSON));
            query = query.filter(tasks::state.eq_any(["blocked", "paused"]).or(awaits_person));
        }
        if !filter.reason.is_empty() {
            query = query.filter(tasks::reason_code.eq(&filter.reason));
        }
        Ok(query.load(&mut self.connection().await?).await?.into_iter().map(Task::from).collect())
    }

    pub async fn tasks_by_id(&self, ids: &[i64]) -> Result<Vec<Task>> {
        let query = tasks::table.filter(tasks::id.eq_any(ids)).order(tasks::change_time).select(TaskRow::as_select());
        Ok(query.load(&mut self.connection().await?).await?.into_iter().map(Task::from).collect())
    }

    /// The tasks that were written at or after `since` by the database's clock, with when. No `projects` means all.
    pub async fn changed_tasks(&self, projects: &[String], since: Timestamp) -> Result<Vec<(TaskId, Timestamp)>> {
        let mut query =
            tasks::table.filter(tasks::change_time.ge(since)).select((tasks::id, tasks::change_time)).into_boxed();
        if !projects.is_empty() {
            query = query.filter(tasks::project.eq_any(projects));
        }
        let rows: Vec<(i64, Timestamp)> = query.order(tasks::change_time).load(&mut self.connection().await?).await?;
        Ok(rows.into_iter().map(|(id, time)| (TaskId(id), time)).collect())
    }

    /// By the database's clock.
    pub async fn now(&self) -> Result<Timestamp> {
        Ok(Statement::<Timestamptz>::new("SELECT now()").get_result(&mut self.connection().await?).await?)
    }

    pub async fn artefact(&self, id: TaskId, name: &str) -> Result<Option<String>> {
        let query = artefacts::table.find((id.0, name)).select(artefacts::content);
        Ok(query.first(&mut self.connection().await?).await.optional()?)
    }
}
