//! Jobs' logs, in chunks that follow each other without gap or overlap.

use std::{collections::HashMap, sync::Arc};

use diesel::{
    prelude::*,
    sql_types::{Array, BigInt, Integer, Text},
};
use drover::v1;

use super::{
    Query, Result, Store,
    schema::{jobs, log_chunks},
    statement::{Statement, column},
};
use crate::server::model::{JobRef, TaskId};

/// How much log a job has.
#[derive(Queryable)]
pub struct JobLog {
    pub number: i32,
    pub bytes: i64,
    pub has_ended: bool,
    /// The last line, if the server wrote it. The footer is not counted in `bytes`.
    pub footer: String,
}

/// Lines that belong at `offset` in a job's log.
pub struct LogBatch {
    pub job: JobRef,
    pub offset: i64,
    pub text: String,
}

impl Store {
    /// Does what `append_log` does for batches of different tasks, in one commit, and returns each log's length. A job
    /// that is not live or whose row is locked is left out.
    pub async fn append_logs(&self, batches: &[Arc<LogBatch>]) -> Result<HashMap<TaskId, i64>> {
        let query = Statement::<(BigInt, BigInt)>::new(
            "WITH live AS (
                SELECT batch.*, log_bytes = start AS fits,
                    log_bytes + CASE log_bytes WHEN start THEN size ELSE 0 END AS length
                FROM unnest(?, ?, ?, ?, ?, ?) AS batch (task_id, number, key, start, size, text), LATERAL (
                    SELECT log_bytes FROM jobs
                    WHERE (task_id, number, key) = (batch.task_id, batch.number, batch.key) AND end_time IS NULL
                    FOR NO KEY UPDATE SKIP LOCKED) job),
             grown AS (
                UPDATE jobs SET log_bytes = length, renew_time = now() FROM live
                WHERE fits AND (jobs.task_id, jobs.number) = (live.task_id, live.number)),
             stored AS (
                INSERT INTO log_chunks (task_id, job, end_offset, text)
                SELECT task_id, number, length, text FROM live WHERE fits)
             SELECT task_id, length FROM live",
        )
        .bind::<Array<BigInt>, _>(column(batches, |batch| batch.job.task.0))
        .bind::<Array<Integer>, _>(column(batches, |batch| batch.job.id.number))
        .bind::<Array<BigInt>, _>(column(batches, |batch| batch.job.id.key))
        .bind::<Array<BigInt>, _>(column(batches, |batch| batch.offset))
        .bind::<Array<BigInt>, _>(column(batches, |batch| batch.text.len() as i64))
        .bind::<Array<Text>, _>(column(batches, |batch| &batch.text));
        let rows: Vec<(i64, i64)> = query.rows(self.call("append_logs")).await?;
        Ok(rows.into_iter().map(|(task, length)| (TaskId(task), length)).collect())
    }

    /// Stores `text` if the job is live and its log is `offset` bytes long. One statement does both, so the fence and
    /// the write commit together. Returns the log's length, or `None` if the job is not live.
    pub async fn append_log(&self, LogBatch { job, offset, text }: &LogBatch) -> Result<Option<i64>> {
        let call = self.call("append_log");
        if !text.is_empty() {
            let append = Statement::<BigInt>::new(
                "WITH job AS (
                    UPDATE jobs SET log_bytes = log_bytes + ?, renew_time = now()
                    WHERE (task_id, number, key, log_bytes) = (?, ?, ?, ?) AND end_time IS NULL
                    RETURNING task_id, number, log_bytes)
                 INSERT INTO log_chunks (task_id, job, end_offset, text) SELECT *, ? FROM job RETURNING end_offset",
            )
            .bind::<BigInt, _>(text.len() as i64)
            .bind::<BigInt, _>(job.task.0)
            .bind::<Integer, _>(job.id.number)
            .bind::<BigInt, _>(job.id.key)
            .bind::<BigInt, _>(offset)
            .bind::<Text, _>(text);
            if let Some(stored) = append.rows(call).await?.pop() {
                return Ok(Some(stored));
            }
        }
        let live = jobs::table
            .find((job.task.0, job.id.number))
            .filter(jobs::key.eq(job.id.key).and(jobs::end_time.is_null()));
        live.select(jobs::log_bytes).row(call).await
    }

    /// The first job of the task that is numbered `from` or higher.
    pub async fn job_log(&self, task: TaskId, from: i32) -> Result<Option<JobLog>> {
        let query = jobs::table.filter(jobs::task_id.eq(task.0).and(jobs::number.ge(from))).order(jobs::number);
        let query = query.select((jobs::number, jobs::log_bytes, jobs::end_time.is_not_null(), jobs::log_footer));
        query.limit(1).row(self.call("job_log")).await
    }

    /// Where the last `bytes` of the task's log begin.
    pub async fn log_tail(&self, task: TaskId, mut bytes: i64) -> Result<v1::LogPosition> {
        let query = jobs::table
            .filter(jobs::task_id.eq(task.0))
            .order(jobs::number.desc())
            .select((jobs::number, jobs::log_bytes));
        for (job, size) in query.rows::<(i32, i64)>(self.call("log_tail")).await? {
            if size >= bytes {
                return Ok(v1::LogPosition { job, offset: size - bytes });
            }
            bytes -= size;
        }
        Ok(v1::LogPosition::default())
    }

    /// The chunks that end after `offset` and no later than `until`, each with the offset of its end.
    pub async fn log_chunks(&self, task: TaskId, job: i32, offset: i64, until: i64) -> Result<Vec<(i64, String)>> {
        let of_job = log_chunks::table.filter(log_chunks::task_id.eq(task.0).and(log_chunks::job.eq(job)));
        let query = of_job.filter(log_chunks::end_offset.gt(offset).and(log_chunks::end_offset.le(until)));
        let query = query.order(log_chunks::end_offset).select((log_chunks::end_offset, log_chunks::text));
        query.rows(self.call("log_chunks")).await
    }
}
