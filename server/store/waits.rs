//! What tasks wait for.

use std::collections::BTreeMap;

use diesel::sql_types::{Array, BigInt, Bool, Integer, Nullable, Text};
use diesel_async::RunQueryDsl;

use super::{
    Result, Store, Transaction,
    statement::{Statement, column},
    task_state,
};
use crate::server::pipeline::{Dependency, Edge, Other, Others, TaskId};

fn dependency(task: Option<i64>, issue: Option<i32>) -> Dependency {
    task.map_or(Dependency::Issue(issue.unwrap_or_default()), |task| Dependency::Task(TaskId(task)))
}

impl Store {
    /// The waiting tasks to whose dependencies or rivals something has happened, and `with_cycles`, those blocked on one.
    pub async fn due_waiters(&self, with_cycles: bool) -> Result<Vec<TaskId>> {
        let query = Statement::<BigInt>::new(
            "SELECT DISTINCT waiter.id
             FROM waits, LATERAL (SELECT id, project, reason_code FROM tasks WHERE id = waits.task_id OFFSET 0) waiter
             WHERE waiter.reason_code = 'DEPENDENCY_CYCLE' AND ?
                OR waiter.reason_code IN ('AWAITING_DEPENDENCY', 'AWAITING_OVERLAP') AND CASE WHEN on_task IS NULL
                THEN EXISTS (SELECT FROM tasks WHERE (project, issue_number) = (waiter.project, on_issue)
                    AND (end_time IS NULL OR id > waiter.id))
                ELSE (SELECT end_time IS NOT NULL OR waiter.reason_code = 'AWAITING_OVERLAP'
                        AND (state IN ('blocked', 'paused') OR (SELECT 1 FROM held_files WHERE task_id = on_task LIMIT 1) IS NULL)
                    FROM tasks WHERE id = on_task) END
             ORDER BY waiter.id LIMIT 1000",
        ).bind::<Bool, _>(with_cycles);
        Ok(query.load::<i64>(&mut self.connection().await?).await?.into_iter().map(TaskId).collect())
    }

    /// The project's tasks that wait for any of these issues, each with that issue.
    pub async fn awaiting_issues(&self, project: &str, numbers: &[i32]) -> Result<Vec<(TaskId, i32)>> {
        let query = Statement::<(BigInt, Integer)>::new(
            "SELECT task_id, on_issue FROM waits JOIN tasks ON id = task_id WHERE project = ? AND on_issue = ANY (?)",
        );
        let query = query.bind::<Text, _>(project).bind::<Array<Integer>, _>(numbers);
        let rows: Vec<(i64, i32)> = query.load(&mut self.connection().await?).await?;
        Ok(rows.into_iter().map(|(task, issue)| (TaskId(task), issue)).collect())
    }
}

impl Transaction {
    /// How the tasks behind `awaited` stand. An issue's task counts if it is live, or newer than `waiter`.
    pub async fn others(
        &self,
        waiter: TaskId,
        project: &str,
        awaited: &[Dependency],
        has_issue: bool,
    ) -> Result<Others> {
        let mut others = Others::default();
        if awaited.is_empty() {
            return Ok(others);
        }
        let query = Statement::<(Nullable<BigInt>, Nullable<Integer>, BigInt, Text, Text, Text, Text, Bool)>::new(
            "SELECT on_task, on_issue, id, project, state, base, delivered_commit,
                (SELECT 1 FROM held_files WHERE task_id = id LIMIT 1) IS NOT NULL
             FROM unnest(?, ?) AS awaited (on_task, on_issue) JOIN tasks ON id = coalesce(on_task, (
                SELECT id FROM tasks WHERE project = ? AND issue_number = on_issue AND (end_time IS NULL OR id > ?)
                ORDER BY end_time DESC NULLS FIRST LIMIT 1))",
        )
        .bind::<Array<Nullable<BigInt>>, _>(column(awaited, |awaited| awaited.task().map(|task| task.0)))
        .bind::<Array<Nullable<Integer>>, _>(column(awaited, |awaited| awaited.issue()))
        .bind::<Text, _>(project)
        .bind::<BigInt, _>(waiter.0);
        type Row = (Option<i64>, Option<i32>, i64, String, String, String, String, bool);
        for row in query.load::<Row>(&mut self.connection()).await? {
            let (task, issue, id, project, state, base, delivered_commit, holds_files) = row;
            let other =
                Other { id: TaskId(id), project, state: task_state(&state), base, delivered_commit, holds_files };
            others.found.insert(dependency(task, issue), other);
        }
        if has_issue {
            others.edges = self.edges(project).await?;
        }
        Ok(others)
    }

    async fn edges(&self, project: &str) -> Result<Vec<Edge>> {
        let query = Statement::<(BigInt, Nullable<Integer>, Nullable<BigInt>, Nullable<Integer>)>::new(
            "SELECT id, issue_number, on_task, on_issue FROM waits JOIN tasks ON id = task_id WHERE project = ?",
        );
        type Row = (i64, Option<i32>, Option<i64>, Option<i32>);
        let rows: Vec<Row> = query.bind::<Text, _>(project).load(&mut self.connection()).await?;
        let edge =
            |(task, issue, on_task, on_issue)| Edge { task: TaskId(task), issue, on: dependency(on_task, on_issue) };
        Ok(rows.into_iter().map(edge).collect())
    }
}

/// Replaces what these tasks wait for. The statements run in order.
pub(super) fn replace_waits(waits: &BTreeMap<TaskId, Vec<Dependency>>) -> Vec<Statement<'_, ()>> {
    let rows: Vec<(i64, Dependency)> =
        waits.iter().flat_map(|(task, awaited)| awaited.iter().map(|on| (task.0, *on))).collect();
    vec![
        Statement::new("DELETE FROM waits WHERE task_id = ANY (?)")
            .bind::<Array<BigInt>, _>(waits.keys().map(|task| task.0).collect::<Vec<_>>()),
        Statement::new("INSERT INTO waits SELECT * FROM unnest(?, ?, ?)")
            .bind::<Array<BigInt>, _>(column(&rows, |(task, _)| *task))
            .bind::<Array<Nullable<BigInt>>, _>(column(&rows, |(_, on)| on.task().map(|task| task.0)))
            .bind::<Array<Nullable<Integer>>, _>(column(&rows, |(_, on)| on.issue())),
    ]
}
