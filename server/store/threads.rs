//! How far drover has read a forge, and which task each issue and pull request belongs to.

use diesel::{prelude::*, upsert::excluded};
use diesel_async::RunQueryDsl;
use jiff::Timestamp;

use super::{
    Result, Store,
    schema::{forge_cursors, forge_threads, tasks},
    tasks::TaskRow,
};
use crate::server::pipeline::Task;

/// The newest of a thread's comments and labellings that were acted on. Older ones never fire again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Queryable)]
pub struct ThreadMarks {
    pub comment: i64,
    pub labelling: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Queryable)]
pub struct Cursor {
    /// By the forge's clock.
    pub since: Timestamp,
    /// When `since` last moved, by ours.
    pub move_time: Timestamp,
}

diesel::define_sql_function!(fn greatest(a: diesel::sql_types::BigInt, b: diesel::sql_types::BigInt) -> BigInt);

impl Store {
    /// The task whose issue or pull request this is: the live one, or else the newest.
    pub async fn task_of_thread(&self, project: &str, number: i32) -> Result<Option<Task>> {
        let of_thread = tasks::project.eq(project).and(tasks::issue_number.eq(number).or(tasks::pr_number.eq(number)));
        let query =
            tasks::table.filter(of_thread).order(tasks::end_time.desc().nulls_first()).select(TaskRow::as_select());
        Ok(query.first(&mut self.connection().await?).await.optional()?.map(Task::from))
    }

    /// Those of `numbers` that belong to a live task, or that one waits for.
    pub async fn live_threads(&self, project: &str, numbers: &[i32]) -> Result<Vec<i32>> {
        let of_threads = tasks::issue_number.eq_any(numbers).or(tasks::pr_number.eq_any(numbers));
        let query = tasks::table.filter(tasks::project.eq(project).and(tasks::end_time.is_null()).and(of_threads));
        let rows: Vec<(Option<i32>, Option<i32>)> =
            query.select((tasks::issue_number, tasks::pr_number)).load(&mut self.connection().await?).await?;
        let awaited = self.awaiting_issues(project, numbers).await?.into_iter().map(|(_, number)| number);
        Ok(rows
            .into_iter()
            .flat_map(|(issue, pull)| [issue, pull])
            .flatten()
            .chain(awaited)
            .filter(|it| numbers.contains(it))
            .collect())
    }

    /// The pull requests of the project's live tasks, each with its delivered commit and its base branch.
    pub async fn watched_pulls(&self, project: &str) -> Result<Vec<(i32, String, String)>> {
        let watched = tasks::project.eq(project).and(tasks::end_time.is_null()).and(tasks::pr_number.is_not_null());
        let query = tasks::table.filter(watched).select((
            tasks::pr_number.assume_not_null(),
            tasks::delivered_commit,
            tasks::base,
        ));
        Ok(query.load(&mut self.connection().await?).await?)
    }

    pub async fn watched_pull_count(&self) -> Result<i64> {
        let watched = tasks::end_time.is_null().and(tasks::pr_number.is_not_null());
        Ok(tasks::table.filter(watched).count().get_result(&mut self.connection().await?).await?)
    }

    pub async fn thread_marks(&self, project: &str, number: i32) -> Result<ThreadMarks> {
        let query = forge_threads::table
            .find((project, number))
            .select((forge_threads::comment_id, forge_threads::labelling_id));
        Ok(query.first(&mut self.connection().await?).await.optional()?.unwrap_or_default())
    }

    pub async fn advance_thread_marks(&self, project: &str, number: i32, marks: ThreadMarks) -> Result<()> {
        use forge_threads::{comment_id, labelling_id};
        let key = (forge_threads::project.eq(project), forge_threads::number.eq(number));
        diesel::insert_into(forge_threads::table)
            .values((key, comment_id.eq(marks.comment), labelling_id.eq(marks.labelling)))
            .on_conflict((forge_threads::project, forge_threads::number))
            .do_update()
            .set((
                comment_id.eq(greatest(comment_id, excluded(comment_id))),
                labelling_id.eq(greatest(labelling_id, excluded(labelling_id))),
            ))
            .execute(&mut self.connection().await?)
            .await?;
        Ok(())
    }

    pub async fn cursor(&self, project: &str) -> Result<Option<Cursor>> {
        let query = forge_cursors::table.find(project).select((forge_cursors::since, forge_cursors::move_time));
        Ok(query.first(&mut self.connection().await?).await.optional()?)
    }

    pub async fn set_cursor(&self, project: &str, cursor: Cursor) -> Result<()> {
        let values = (forge_cursors::since.eq(cursor.since), forge_cursors::move_time.eq(cursor.move_time));
        let query = diesel::insert_into(forge_cursors::table).values((forge_cursors::project.eq(project), values));
        query
            .on_conflict(forge_cursors::project)
            .do_update()
            .set(values)
            .execute(&mut self.connection().await?)
            .await?;
        Ok(())
    }
}
