//! Reads tasks and their artefacts.

use diesel::{
    deserialize::{self, FromSql, FromSqlRow},
    pg::{Pg, PgValue},
    prelude::*,
    sql_types::{Json, Timestamptz},
};
use jiff::Timestamp;

use super::{
    Query, Result, Store,
    schema::{artefacts, tasks},
    statement::Statement,
    task_state,
};
use crate::server::{
    log_once,
    model::{
        StoredTask, Task, TaskId, UnreadableTask,
        stored::{self, PullColumns},
    },
};

/// JSON that is not parsed yet, so that one bad row does not fail the whole query.
#[derive(FromSqlRow)]
pub(super) struct RawJson(Vec<u8>);

impl FromSql<Json, Pg> for RawJson {
    fn from_sql(value: PgValue) -> deserialize::Result<Self> {
        Ok(Self(value.as_bytes().into()))
    }
}

#[derive(Queryable, Selectable)]
#[diesel(table_name = tasks)]
pub(super) struct TaskRow {
    id: i64,
    project: String,
    state: String,
    change_time: Timestamp,
    end_time: Option<Timestamp>,
    progress: RawJson,
    pr_number: Option<i32>,
    pr_branch: Option<String>,
    pr_url: Option<String>,
}

impl TaskRow {
    pub fn decode(self) -> StoredTask {
        let (id, RawJson(json)) = (TaskId(self.id), self.progress);
        match stored::decode(&json, PullColumns { number: self.pr_number, branch: self.pr_branch, url: self.pr_url }) {
            Ok(task) => Ok(Task { id, ..task }),
            Err(cause) => {
                let (title, state) = (stored::title_in(&json), task_state(&self.state));
                let task = UnreadableTask {
                    id,
                    project: self.project,
                    title,
                    state,
                    change_time: self.change_time,
                    end_time: self.end_time,
                    cause,
                };
                log_once::warn(&task);
                Err(Box::new(task))
            }
        }
    }
}

impl Store {
    pub async fn stored_task(&self, id: TaskId) -> Result<Option<StoredTask>> {
        let query = tasks::table.find(id.0).select(TaskRow::as_select());
        Ok(query.row(self.call("task")).await?.map(TaskRow::decode))
    }

    /// Fails if the task is unreadable.
    pub async fn task(&self, id: TaskId) -> Result<Option<Task>> {
        Ok(self.stored_task(id).await?.transpose()?)
    }

    /// An empty `request_id` matches no task.
    pub async fn task_of_request(&self, project: &str, request_id: &str) -> Result<Option<Task>> {
        if request_id.is_empty() {
            return Ok(None);
        }
        let query = tasks::table
            .filter(tasks::project.eq(project).and(tasks::request_id.eq(request_id)))
            .select(TaskRow::as_select());
        Ok(query.row(self.call("task_of_request")).await?.map(TaskRow::decode).transpose()?)
    }

    pub async fn body(&self, id: TaskId) -> Result<String> {
        Ok(tasks::table.find(id.0).select(tasks::body).row(self.call("body")).await?.unwrap_or_default())
    }

    pub async fn tasks_by_id(&self, ids: &[i64]) -> Result<Vec<StoredTask>> {
        let query = tasks::table.filter(tasks::id.eq_any(ids)).order(tasks::change_time).select(TaskRow::as_select());
        Ok(query.rows(self.call("tasks_by_id")).await?.into_iter().map(TaskRow::decode).collect())
    }

    /// Returns the tasks that were written at or after `since`, each with its change time by the database's clock. An
    /// empty `projects` means all projects.
    pub async fn changed_tasks(&self, projects: &[String], since: Timestamp) -> Result<Vec<(TaskId, Timestamp)>> {
        let changed = tasks::change_time.ge(since).and(tasks::race_id.is_null());
        let mut query = tasks::table.filter(changed).select((tasks::id, tasks::change_time)).into_boxed();
        if !projects.is_empty() {
            query = query.filter(tasks::project.eq_any(projects));
        }
        let rows: Vec<(i64, Timestamp)> = query.order(tasks::change_time).rows(self.call("changed_tasks")).await?;
        Ok(rows.into_iter().map(|(id, time)| (TaskId(id), time)).collect())
    }

    /// Returns the time on the database's clock.
    pub async fn now(&self) -> Result<Timestamp> {
        Ok(Statement::<Timestamptz>::new("SELECT now()").row(self.call("now")).await?.unwrap_or_default())
    }

    pub async fn artefact(&self, id: TaskId, name: &str) -> Result<Option<Vec<u8>>> {
        let query = artefacts::table.find((id.0, name)).select(artefacts::content);
        query.row(self.call("artefact")).await
    }
}
