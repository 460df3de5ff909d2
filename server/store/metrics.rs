//! The queries behind the metrics. None of them reads an ended task or the `jobs` table.

use diesel::sql_types::{BigInt, Bool, Double, Integer, Text, Timestamptz};
use jiff::Timestamp;

use super::{Query, Result, Store, statement::Statement};

/// "totals" in ASCII.
const FOLD_LOCK: i64 = 0x746f_7461_6c73;

pub struct MetricRows {
    /// Each project's name, and whether the project is paused.
    pub projects: Vec<(String, bool)>,
    pub tasks: Vec<LiveTasks>,
    pub jobs: Vec<EndedJobs>,
    pub outbox: Vec<OwedCalls>,
}

#[derive(diesel::Queryable)]
pub struct LiveTasks {
    pub project: String,
    pub state: String,
    pub reason: String,
    pub count: f64,
    pub leased: f64,
    /// How many of the tasks are queued and not in a backoff.
    pub due: f64,
    pub longest_wait: f64,
}

#[derive(diesel::Queryable)]
pub struct EndedJobs {
    pub project: String,
    pub phase: String,
    pub outcome: String,
    /// Each of these jobs took at most 2 to the power of `bucket` seconds.
    pub bucket: i32,
    pub count: f64,
    pub seconds: f64,
    pub cost_usd: f64,
    pub input_tokens: f64,
    pub output_tokens: f64,
}

#[derive(diesel::Queryable)]
pub struct OwedCalls {
    pub project: String,
    pub lane: String,
    pub count: f64,
    pub failing: f64,
    pub lag: f64,
}

impl Store {
    pub async fn readings(&self) -> Result<MetricRows> {
        let projects = Statement::<(Text, Bool)>::new("SELECT name, paused FROM projects WHERE NOT is_removed");
        let tasks = Statement::<(Text, Text, Text, Double, Double, Double, Double)>::new(
            "SELECT project, state, reason_code, count(*)::float8, count(job_stopping)::float8,
                count(*) FILTER (WHERE state = 'queued' AND not_before <= now)::float8,
                greatest(max(date_part('epoch', now - not_before)) FILTER (WHERE state = 'queued'), 0)
             FROM (SELECT ? AS now) clock, tasks WHERE state IN ('queued', 'running', 'waiting', 'blocked', 'paused')
                AND (race_id IS NULL OR state IN ('queued', 'running'))
             GROUP BY 1, 2, 3",
        );
        let jobs = Statement::<(Text, Text, Text, Integer, Double, Double, Double, Double, Double)>::new(
            "SELECT project, phase, outcome, bucket, sum(jobs)::float8, sum(seconds)::float8, sum(cost_usd)::float8,
                sum(input_tokens)::float8, sum(output_tokens)::float8
             FROM job_totals GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4",
        );
        // A read stays in the outbox between its runs, so it counts as owed only when it is due or failing.
        let outbox = Statement::<(Text, Text, Double, Double, Double)>::new(
            "SELECT project, lane, count(*)::float8, count(*) FILTER (WHERE tries > 0)::float8,
                greatest(max(date_part('epoch', now() - CASE lane WHEN 'read' THEN due_time ELSE create_time END)), 0)
             FROM outbox WHERE lane <> 'read' OR due_time <= now() OR tries > 0 GROUP BY 1, 2",
        );
        let call = self.call("readings");
        Ok(MetricRows {
            projects: projects.rows(call).await?,
            tasks: tasks.bind::<Timestamptz, _>(Timestamp::now()).rows(call).await?,
            jobs: jobs.rows(call).await?,
            outbox: outbox.rows(call).await?,
        })
    }

    /// Merges the rows of `job_totals` that share a key. It takes one statement, so that no reader sees a sum change. A
    /// lock lets only one replica merge at a time.
    pub async fn fold_job_totals(&self) -> Result<()> {
        let query = Statement::<()>::new(
            "WITH old AS (
                DELETE FROM job_totals WHERE (SELECT pg_try_advisory_xact_lock(?)) AND (project, phase, outcome, bucket) IN (
                    SELECT project, phase, outcome, bucket FROM job_totals GROUP BY 1, 2, 3, 4 HAVING count(*) > 1)
                RETURNING *)
             INSERT INTO job_totals
                (project, phase, outcome, bucket, jobs, seconds, cost_usd, input_tokens, output_tokens)
             SELECT project, phase, outcome, bucket, sum(jobs), sum(seconds), sum(cost_usd),
                sum(input_tokens), sum(output_tokens)
             FROM old GROUP BY 1, 2, 3, 4",
        );
        query.bind::<BigInt, _>(FOLD_LOCK).run(self.long_call("fold_job_totals")).await?;
        Ok(())
    }
}
