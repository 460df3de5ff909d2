//! What dispatch reads: which tasks await a worker, and the state of the tasks that workers hold.

use diesel::{
    prelude::*,
    sql_types::{Array, BigInt, Text, Timestamptz},
};
use jiff::{SignedDuration, Timestamp};

use super::{
    Query, Result, Store, Transaction,
    schema::tasks,
    statement::{Statement, column},
};
use crate::server::model::{Status, Task, TaskId, split_queue_name};

/// One point of priority is worth this much waiting, so nothing waits for ever behind higher priorities.
const PRIORITY_STEP: SignedDuration = SignedDuration::from_mins(10);

/// The tasks of one project that await one phase. A worker can run all of a queue or none of it, so tasks that
/// no worker matches are never read.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Queue {
    pub project: String,
    /// The phase, with the override of its agent if the tasks have one. See `Task::queue_name`.
    pub phase: String,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub task: TaskId,
    pub queue: Queue,
    /// The task with the earliest rank goes first.
    pub rank: Timestamp,
    /// The worker that has the task's worktree.
    pub worker: String,
}

impl Queue {
    /// The queue that `task` is in, if any.
    pub fn of(task: &Task) -> Option<Self> {
        let is_queued = task.state() == drover::v1::TaskState::Queued;
        is_queued.then(|| Self { project: task.project.clone(), phase: task.queue_name() })
    }

    pub fn phase_name(&self) -> &str {
        split_queue_name(&self.phase).0
    }
}

impl Candidate {
    pub fn of(task: &Task, now: Timestamp) -> Option<Self> {
        let is_due = matches!(task.status, Status::Queued { not_before } if not_before <= now);
        let queue = Queue::of(task).filter(|_| is_due)?;
        Some(Self { task: task.id, queue, rank: rank(task), worker: task.worker.clone() })
    }
}

/// What a worker that holds a task's job or worktree must be told about.
#[derive(Clone, Copy, Debug, Queryable)]
pub struct TaskSyncState {
    pub task: i64,
    pub has_ended: bool,
    pub jobs: i32,
    pub jobs_at_replan: i32,
    /// Absent unless job number `jobs` is live.
    pub job_stopping: Option<bool>,
}

impl From<&Task> for TaskSyncState {
    fn from(task: &Task) -> Self {
        Self {
            task: task.id.0,
            has_ended: task.has_ended(),
            jobs: task.jobs,
            jobs_at_replan: task.jobs_at_replan,
            job_stopping: task.live_job().map(|job| job.stopping),
        }
    }
}

pub(super) fn rank(task: &Task) -> Timestamp {
    task.round_time - PRIORITY_STEP * task.priority
}

impl Store {
    /// Returns the queues that hold a task. The query costs one index probe per queue, however long the queue is.
    pub async fn queues(&self) -> Result<Vec<Queue>> {
        let query = Statement::<(Text, Text)>::new(
            "WITH RECURSIVE queues AS (
                (SELECT project, phase FROM tasks WHERE state = 'queued' ORDER BY project, phase LIMIT 1)
                UNION ALL
                SELECT next.* FROM queues, LATERAL (
                    SELECT project, phase FROM tasks
                    WHERE state = 'queued' AND (project, phase) > (queues.project, queues.phase)
                    ORDER BY project, phase LIMIT 1) next)
             SELECT * FROM queues",
        );
        let rows: Vec<(String, String)> = query.rows(self.call("queues")).await?;
        Ok(rows.into_iter().map(|(project, phase)| Queue { project, phase }).collect())
    }

    pub async fn sync_states(&self, ids: &[TaskId]) -> Result<Vec<TaskSyncState>> {
        let columns =
            (tasks::id, tasks::end_time.is_not_null(), tasks::jobs, tasks::jobs_at_replan, tasks::job_stopping);
        tasks::table
            .filter(tasks::id.eq_any(column(ids, |id| id.0)))
            .select(columns)
            .rows(self.call("sync_states"))
            .await
    }
}

impl Transaction {
    /// Returns the first due tasks of each queue, up to the `wanted` count. The query locks nothing.
    pub async fn candidates(
        &self,
        wanted: &[(Queue, usize)],
        skipped: &[TaskId],
        now: Timestamp,
    ) -> Result<Vec<Candidate>> {
        let query = Statement::<(BigInt, Text, Text, Timestamptz, Text)>::new(
            "SELECT first.* FROM unnest(?, ?, ?) AS queue (project, phase, count), LATERAL (
                SELECT id, project, phase, rank, worker FROM tasks
                WHERE state = 'queued' AND project = queue.project AND phase = queue.phase AND not_before <= ?
                    AND id <> ALL (?)
                ORDER BY rank LIMIT queue.count) first",
        )
        .bind::<Array<Text>, _>(column(wanted, |(queue, _)| &queue.project))
        .bind::<Array<Text>, _>(column(wanted, |(queue, _)| &queue.phase))
        .bind::<Array<BigInt>, _>(column(wanted, |(_, count)| *count as i64))
        .bind::<Timestamptz, _>(now)
        .bind::<Array<BigInt>, _>(column(skipped, |task| task.0));
        let rows: Vec<(i64, String, String, Timestamp, String)> = query.rows(self.call("candidates")).await?;
        let candidate = |(id, project, phase, rank, worker)| Candidate {
            task: TaskId(id),
            queue: Queue { project, phase },
            rank,
            worker,
        };
        Ok(rows.into_iter().map(candidate).collect())
    }
}
