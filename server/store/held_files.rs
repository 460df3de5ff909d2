//! Which files the plans of tasks hold.

use diesel::sql_types::{Array, BigInt, Text, Timestamptz};
use drover::limits;

use super::{Query, Result, Store, Transaction, statement::Statement, states_where};
use crate::server::model::{FileConflict, Task, TaskId, blocks_overlap};

impl Transaction {
    /// Returns the tasks on the same base that hold one of `paths`, a parent folder of one, or anything below one. Such
    /// a task is in progress, or completed after this task's round began. If there are too many, tasks in progress come
    /// first, and then the newest, whose work includes that of the older ones.
    pub async fn conflicts(&self, task: &Task, paths: &[String]) -> Result<Vec<FileConflict>> {
        let paths = rooted(paths);
        let mut with_folders: Vec<&str> = paths
            .iter()
            .flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]).chain([&**path]))
            .collect();
        with_folders.sort_unstable();
        with_folders.dedup();
        // "0" follows "/" in ASCII, so the range covers a folder's contents. `OFFSET 0` keeps each subquery a lookup by
        // key: with `= ANY`, a plan made for an empty table reads all of the project's files.
        let query = Statement::<(BigInt, Text)>::new(
            "SELECT task_id, path FROM (
                SELECT task_id, min(path) AS path FROM (
                    SELECT above.* FROM unnest(?) AS own, LATERAL (SELECT task_id, path FROM held_files
                        WHERE project = ? AND path = own OFFSET 0) above
                    UNION ALL
                    SELECT below.* FROM unnest(?) AS own, LATERAL (SELECT task_id, path FROM held_files
                        WHERE project = ? AND path > own || '/' AND path < own || '0' OFFSET 0) below) held
                GROUP BY task_id) holders,
                LATERAL (SELECT state, base, end_time FROM tasks WHERE id = task_id OFFSET 0) task
             WHERE task_id <> ? AND state = ANY (?)
                AND coalesce(nullif(base, '') = nullif(?, ''), true) AND coalesce(end_time > ?, true)
             ORDER BY end_time DESC NULLS FIRST, task_id LIMIT ?",
        )
        .bind::<Array<Text>, _>(with_folders)
        .bind::<Text, _>(&task.project)
        .bind::<Array<Text>, _>(&paths)
        .bind::<Text, _>(&task.project)
        .bind::<BigInt, _>(task.id.0)
        .bind::<Array<Text>, _>(states_where(blocks_overlap))
        .bind::<Text, _>(&task.work.base)
        .bind::<Timestamptz, _>(task.round_time)
        .bind::<BigInt, _>(limits::DEPENDENCIES as i64);
        let rows: Vec<(i64, String)> = query.rows(self.call("conflicts")).await?;
        let conflict = |(task, path): (i64, String)| FileConflict {
            task: TaskId(task),
            path: path.strip_prefix('/').unwrap_or(".").into(),
        };
        Ok(rows.into_iter().map(conflict).collect())
    }
}

impl Store {
    /// Deletes an ended task's held files, once every task that was live at the same time has ended too.
    pub async fn forget_held_files(&self) -> Result<()> {
        let query = Statement::<()>::new(
            "WITH oldest AS MATERIALIZED (
                SELECT project, (SELECT time FROM events WHERE task_id = live.id AND sequence = 1) AS create_time
                FROM (SELECT project, min(id) AS id FROM tasks
                    WHERE state IN ('queued', 'running', 'waiting', 'blocked', 'paused') GROUP BY project) live)
             DELETE FROM held_files WHERE task_id IN (SELECT id FROM tasks LEFT JOIN oldest USING (project)
                WHERE id IN (SELECT task_id FROM held_files) AND end_time < coalesce(oldest.create_time, 'infinity'))",
        );
        query.run(self.long_call("forget_held_files")).await?;
        Ok(())
    }
}

/// Puts a slash before each path, so that the root is "" and can be treated like any other folder.
fn rooted(paths: &[String]) -> Vec<String> {
    paths.iter().map(|path| if path.is_empty() { String::new() } else { format!("/{path}") }).collect()
}

/// Replaces the files that a task holds. The statements run in order.
pub(super) fn replace<'a>(task: &'a Task, paths: &'a [String]) -> Vec<Statement<'a, ()>> {
    vec![
        Statement::new("DELETE FROM held_files WHERE task_id = ?").bind::<BigInt, _>(task.id.0),
        Statement::new("INSERT INTO held_files (task_id, project, path) SELECT ?, ?, unnest(?)")
            .bind::<BigInt, _>(task.id.0)
            .bind::<Text, _>(&task.project)
            .bind::<Array<Text>, _>(rooted(paths)),
    ]
}
