//! Jobs' logs, in chunks that follow each other without gap or overlap.

use diesel::{
    prelude::*,
    sql_types::{BigInt, Integer, Text},
};
use drover::v1;

use super::{
    Query, Result, Store,
    schema::{jobs, log_chunks},
    statement::Statement,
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

impl Store {
    /// Stores `text` if the job is live and its log is `offset` bytes long. One statement does both, so the fence and
    /// the write commit together. Returns the log's length, or `None` if the job is not live.
    pub async fn append_log(&self, job: JobRef, offset: i64, text: &str) -> Result<Option<i64>> {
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
