//! Finds and removes what is no longer kept.

use std::time::Duration;

use diesel::sql_types::{BigInt, Double, Timestamptz};
use jiff::Timestamp;

use super::{Query, Result, Store, statement::Statement};
use crate::server::model::TaskId;

impl Store {
    /// The tasks that ended longer ago than `keep` and still have a checkpoint, with when they ended. A candidate's
    /// checkpoint counts as its parent's.
    pub async fn checkpoints_past(&self, keep: Duration) -> Result<Vec<(TaskId, Timestamp)>> {
        let query = Statement::<(BigInt, Timestamptz)>::new(
            "SELECT id, end_time FROM tasks
             WHERE id IN (SELECT coalesce(race_id, id) FROM upload_parts JOIN tasks ON id = task_id WHERE part = 0)
                AND end_time < now() - make_interval(secs => ?)",
        );
        let rows: Vec<(i64, Timestamp)> =
            query.bind::<Double, _>(keep.as_secs_f64()).rows(self.long_call("checkpoints_past")).await?;
        Ok(rows.into_iter().map(|(id, end_time)| (TaskId(id), end_time)).collect())
    }

    /// Replaces expired logs with a line that says so. Handles a limited number of jobs, to keep the transaction short,
    /// and returns that number.
    pub async fn remove_logs_past(&self, keep: Duration) -> Result<usize> {
        let query = Statement::<()>::new(
            "WITH old AS (
                SELECT task_id, number FROM jobs
                    JOIN tasks own ON own.id = task_id JOIN tasks ON tasks.id = coalesce(own.race_id, own.id)
                WHERE log_bytes > 0 AND tasks.end_time < now() - make_interval(secs => ?)
                LIMIT 200 FOR UPDATE OF jobs SKIP LOCKED),
             removed AS (DELETE FROM log_chunks WHERE (task_id, job) IN (SELECT * FROM old))
             UPDATE jobs SET log_bytes = 0, log_footer = to_char(end_time AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS')
                || ' - ' || phase || E' - This log was removed when its retention ended\\n'
             WHERE (task_id, number) IN (SELECT * FROM old)",
        );
        query.bind::<Double, _>(keep.as_secs_f64()).run(self.long_call("remove_logs_past")).await
    }

    /// Removes uploads that were cut short or refused. An upload that grew within the last hour may still be arriving,
    /// and is kept.
    pub async fn drop_abandoned_uploads(&self) -> Result<usize> {
        let query = Statement::<()>::new(
            "DELETE FROM upload_parts WHERE (task_id, upload) IN (
                SELECT task_id, upload FROM upload_parts JOIN tasks ON tasks.id = task_id
                WHERE upload IS DISTINCT FROM checkpoint_upload AND upload IS DISTINCT FROM conversation_upload
                GROUP BY task_id, upload HAVING max(create_time) < now() - interval '1 hour' AND NOT bool_or(is_kept))",
        );
        query.run(self.long_call("drop_abandoned_uploads")).await
    }

    /// Deletes long-absent workers, since an autoscaled fleet leaves many names behind.
    pub async fn forget_absent_workers(&self) -> Result<()> {
        let query = Statement::<()>::new("DELETE FROM workers WHERE seen_time < now() - interval '7 days'");
        query.run(self.call("forget_absent_workers")).await?;
        Ok(())
    }
}
