//! How far drover has read a forge, and which task each issue and pull request belongs to.

use diesel::{prelude::*, upsert::excluded};
use jiff::Timestamp;

use super::{
    Query, Result, Store,
    schema::{forge_cursors, forge_threads, tasks},
    statement::column,
    tasks::TaskRow,
};
use crate::server::model::{PullNumber, StoredTask, ThreadNumber};

/// The ids of a thread's newest comment and labelling that drover has acted on. Older ones are never acted on again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Queryable)]
pub struct ThreadMarks {
    pub comment: i64,
    pub labelling: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Queryable)]
pub struct Cursor {
    /// How far the forge has been read, by the forge's clock.
    pub since: Timestamp,
    /// When `since` last moved, by drover's clock.
    pub move_time: Timestamp,
}

diesel::define_sql_function!(fn greatest(a: diesel::sql_types::BigInt, b: diesel::sql_types::BigInt) -> BigInt);

impl Store {
    /// The tasks whose issue or pull request has this number, in any repository that the project has had. Live tasks
    /// come first, and then the newest.
    pub async fn tasks_of_thread(&self, project: &str, ThreadNumber(number): ThreadNumber) -> Result<Vec<StoredTask>> {
        let of_thread = tasks::project.eq(project).and(tasks::issue_number.eq(number).or(tasks::pr_number.eq(number)));
        let query =
            tasks::table.filter(of_thread).order(tasks::end_time.desc().nulls_first()).select(TaskRow::as_select());
        Ok(query.rows(self.call("tasks_of_thread")).await?.into_iter().map(TaskRow::decode).collect())
    }

    /// The project's live tasks that have an issue or a pull request.
    pub async fn tasks_on_forge(&self, project: &str) -> Result<Vec<StoredTask>> {
        let has_thread = tasks::issue_number.is_not_null().or(tasks::pr_number.is_not_null());
        let query = tasks::table.filter(tasks::project.eq(project).and(tasks::end_time.is_null()).and(has_thread));
        let rows = query.order(tasks::id).select(TaskRow::as_select()).rows(self.long_call("tasks_on_forge")).await?;
        Ok(rows.into_iter().map(TaskRow::decode).collect())
    }

    /// Those of `threads` that belong to a live task, or that a task waits for.
    pub async fn live_threads(&self, project: &str, threads: &[ThreadNumber]) -> Result<Vec<ThreadNumber>> {
        let numbers = column(threads, |thread| thread.0);
        let of_threads = tasks::issue_number.eq_any(&numbers).or(tasks::pr_number.eq_any(&numbers));
        let query = tasks::table.filter(tasks::project.eq(project).and(tasks::end_time.is_null()).and(of_threads));
        let rows: Vec<(Option<i32>, Option<i32>)> =
            query.select((tasks::issue_number, tasks::pr_number)).rows(self.call("live_threads")).await?;
        let own = rows.into_iter().flat_map(|(issue, pull)| [issue, pull]).flatten().map(ThreadNumber);
        let awaited = self.awaiting_issues(project, threads).await?.into_iter().map(|(_, issue)| issue.into());
        Ok(own.chain(awaited).filter(|thread| threads.contains(thread)).collect())
    }

    /// Forgets how far the project's repository was read, for when the project moves to another.
    pub async fn forget_threads(&self, project: &str) -> Result<()> {
        let call = self.call("forget_threads");
        diesel::delete(forge_threads::table.filter(forge_threads::project.eq(project))).run(call).await?;
        diesel::delete(forge_cursors::table.find(project)).run(call).await.map(drop)
    }

    /// The pull requests of the project's live tasks, each with its delivered commit and its base branch.
    pub async fn watched_pulls(&self, project: &str) -> Result<Vec<(PullNumber, String, String)>> {
        let watched = tasks::project.eq(project).and(tasks::end_time.is_null()).and(tasks::pr_number.is_not_null());
        let query = tasks::table.filter(watched).select((
            tasks::pr_number.assume_not_null(),
            tasks::delivered_commit,
            tasks::base,
        ));
        let rows: Vec<(i32, String, String)> = query.rows(self.call("watched_pulls")).await?;
        Ok(rows.into_iter().map(|(number, commit, base)| (PullNumber(number), commit, base)).collect())
    }

    pub async fn watched_pull_count(&self) -> Result<i64> {
        let watched = tasks::end_time.is_null().and(tasks::pr_number.is_not_null());
        Ok(tasks::table.filter(watched).count().row(self.call("watched_pull_count")).await?.unwrap_or_default())
    }

    pub async fn thread_marks(&self, project: &str, ThreadNumber(number): ThreadNumber) -> Result<ThreadMarks> {
        let query = forge_threads::table
            .find((project, number))
            .select((forge_threads::comment_id, forge_threads::labelling_id));
        Ok(query.row(self.call("thread_marks")).await?.unwrap_or_default())
    }

    pub async fn advance_thread_marks(
        &self,
        project: &str,
        ThreadNumber(number): ThreadNumber,
        marks: ThreadMarks,
    ) -> Result<()> {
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
            .run(self.call("advance_thread_marks"))
            .await?;
        Ok(())
    }

    pub async fn cursor(&self, project: &str) -> Result<Option<Cursor>> {
        let query = forge_cursors::table.find(project).select((forge_cursors::since, forge_cursors::move_time));
        query.row(self.call("cursor")).await
    }

    pub async fn set_cursor(&self, project: &str, cursor: Cursor) -> Result<()> {
        let values = (forge_cursors::since.eq(cursor.since), forge_cursors::move_time.eq(cursor.move_time));
        let query = diesel::insert_into(forge_cursors::table).values((forge_cursors::project.eq(project), values));
        query.on_conflict(forge_cursors::project).do_update().set(values).run(self.call("set_cursor")).await?;
        Ok(())
    }
}
