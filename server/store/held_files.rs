//! Which files the plans of live tasks hold.

use diesel::sql_types::{Array, BigInt, Text};
use diesel_async::RunQueryDsl;
use drover::limits;

use super::{Result, Transaction, statement::Statement};
use crate::pipeline::{Rival, Task, TaskId};

impl Transaction {
    /// The tasks at work on the same base that hold one of `paths`, a folder above one, or anything below one.
    pub async fn rivals(&self, task: &Task, paths: &[String]) -> Result<Vec<Rival>> {
        let mut with_folders: Vec<&str> = paths
            .iter()
            .flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]).chain([&**path]))
            .collect();
        with_folders.sort_unstable();
        with_folders.dedup();
        // "0" follows "/".
        let query = Statement::<(BigInt, Text)>::new(
            "SELECT task_id, path FROM (
                SELECT task_id, min(path) AS path FROM (
                    SELECT task_id, path FROM held_files WHERE project = ? AND path = ANY (?)
                    UNION ALL
                    SELECT below.* FROM unnest(?) AS own, LATERAL (SELECT task_id, path FROM held_files
                        WHERE project = ? AND path > own || '/' AND path < own || '0' OFFSET 0) below) held
                GROUP BY task_id) holders JOIN tasks ON id = task_id
             WHERE id <> ? AND state NOT IN ('blocked', 'paused') AND coalesce(nullif(base, '') = nullif(?, ''), true)
             ORDER BY task_id LIMIT ?",
        )
        .bind::<Text, _>(&task.project)
        .bind::<Array<Text>, _>(with_folders)
        .bind::<Array<Text>, _>(paths)
        .bind::<Text, _>(&task.project)
        .bind::<BigInt, _>(task.id.0)
        .bind::<Text, _>(&task.work.base)
        .bind::<BigInt, _>(limits::DEPENDENCIES as i64);
        let rows: Vec<(i64, String)> = query.load(&mut self.connection()).await?;
        Ok(rows.into_iter().map(|(task, path)| Rival { task: TaskId(task), path }).collect())
    }
}

/// Replaces the files that a task holds. The statements run in order.
pub(super) fn replace<'a>(task: &'a Task, paths: &'a [String]) -> Vec<Statement<'a, ()>> {
    vec![
        Statement::new("DELETE FROM held_files WHERE task_id = ?").bind::<BigInt, _>(task.id.0),
        Statement::new("INSERT INTO held_files SELECT ?, ?, unnest(?)")
            .bind::<BigInt, _>(task.id.0)
            .bind::<Text, _>(&task.project)
            .bind::<Array<Text>, _>(paths),
    ]
}
