//! Jobs: their history, their leases and what their agents used.

use std::time::Duration;

use diesel::{
    prelude::*,
    sql_types::{Array, BigInt, Double, Integer, Nullable, Text, Timestamptz},
};
use drover::{convert, v1};
use jiff::Timestamp;

use super::{
    Call, Query, Result, Store,
    schema::jobs,
    statement::{Statement, column},
};
use crate::server::model::{JobId, JobRef, RunningJobs, TaskId};

fn job_ref((task, number, key): (i64, i32, i64)) -> JobRef {
    JobRef { task: TaskId(task), id: JobId { number, key } }
}

#[derive(Clone, Copy, Debug, Default, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum UsageGroup {
    #[default]
    Project,
    Day,
    Phase,
    Agent,
    Task,
}

#[derive(Queryable, Selectable)]
#[diesel(table_name = jobs)]
struct JobRow {
    task_id: i64,
    number: i32,
    round: i32,
    phase: String,
    worker: String,
    agent: Option<String>,
    start_time: Timestamp,
    end_time: Option<Timestamp>,
    outcome: Option<String>,
    message: String,
    log_bytes: i64,
    cost_usd: Option<f64>,
    input_tokens: Option<i64>,
    output_tokens: Option<i64>,
}

impl From<JobRow> for v1::Job {
    fn from(row: JobRow) -> Self {
        let outcome =
            row.outcome.and_then(|word| v1::Outcome::from_str_name(&format!("OUTCOME_{}", word.to_uppercase())));
        let usage =
            v1::Usage { cost_usd: row.cost_usd, input_tokens: row.input_tokens, output_tokens: row.output_tokens };
        Self {
            task_id: row.task_id.to_string(),
            number: row.number,
            round: row.round,
            phase: row.phase,
            worker: row.worker,
            usage: row.agent.is_some().then_some(usage),
            agent: row.agent.unwrap_or_default(),
            outcome: outcome.unwrap_or_default().into(),
            message: row.message,
            start_time: Some(convert::timestamp(row.start_time)),
            end_time: row.end_time.map(convert::timestamp),
            log_bytes: row.log_bytes,
        }
    }
}

impl Store {
    pub async fn jobs(&self, task: TaskId, after: i32, limit: i64) -> Result<Vec<v1::Job>> {
        let query = jobs::table.filter(jobs::task_id.eq(task.0).and(jobs::number.gt(after))).order(jobs::number);
        let rows = query.limit(limit).select(JobRow::as_select()).rows(self.call("jobs")).await?;
        Ok(rows.into_iter().map(v1::Job::from).collect())
    }

    /// Returns the prompt of job `number` or, if `number` is 0, the newest prompt of `phase`.
    pub async fn prompt(&self, task: TaskId, phase: &str, number: i32) -> Result<Option<v1::Prompt>> {
        let mut query = jobs::table.filter(jobs::task_id.eq(task.0).and(jobs::prompt.is_not_null())).into_boxed();
        query = if number == 0 { query.filter(jobs::phase.eq(phase)) } else { query.filter(jobs::number.eq(number)) };
        let query = query.order(jobs::number.desc()).select((jobs::number, jobs::prompt.assume_not_null()));
        Ok(query.limit(1).row(self.call("prompt")).await?.map(|(job, text)| v1::Prompt { job, text }))
    }

    /// Returns the worker's live jobs, each with its project.
    pub async fn live_jobs_of(&self, worker: &str) -> Result<Vec<(JobRef, String)>> {
        let query = jobs::table.filter(jobs::end_time.is_null().and(jobs::worker.eq(worker)));
        let query = query.select(((jobs::task_id, jobs::number, jobs::key), jobs::project));
        let rows: Vec<((i64, i32, i64), String)> = query.rows(self.call("live_jobs_of")).await?;
        Ok(rows.into_iter().map(|(job, project)| (job_ref(job), project)).collect())
    }

    pub async fn running_jobs(&self, project: &str) -> Result<RunningJobs> {
        running_jobs(self.call("running_jobs"), project).await
    }

    /// Renews the leases of `held` in their own rows. A locked row is skipped: its job is being ended, or renewed by a
    /// log append, and waiting for it could deadlock with the engine.
    pub async fn renew(&self, held: &[JobRef]) -> Result<()> {
        let query = Statement::<()>::new(
            "UPDATE jobs SET renew_time = clock_timestamp() WHERE (task_id, number) IN (
                SELECT task_id, number FROM jobs JOIN unnest(?, ?, ?) AS held (task_id, number, key) USING (task_id, number, key)
                WHERE end_time IS NULL FOR UPDATE OF jobs SKIP LOCKED)",
        )
        .bind::<Array<BigInt>, _>(column(held, |job| job.task.0))
        .bind::<Array<Integer>, _>(column(held, |job| job.id.number))
        .bind::<Array<BigInt>, _>(column(held, |job| job.id.key));
        query.run(self.reserved_call("renew")).await?;
        Ok(())
    }

    /// The longest time that any live job has gone without a renewal, by the database's clock.
    pub async fn oldest_renewal(&self) -> Result<Duration> {
        let query =
            Statement::<Nullable<Double>>::new("SELECT date_part('epoch', now() - min(renew_time)) FROM leases");
        let seconds: Option<f64> = query.row(self.reserved_call("oldest_renewal")).await?.flatten();
        Ok(seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or_default())
    }

    /// The live jobs that have gone unrenewed for `lease`, with their workers.
    ///
    /// The query writes the jobs' rows, and locks the workers' table as a heartbeat would. If slow writes or a lock
    /// delayed the renewals, this query is slow too, and the expiry loop notices.
    pub async fn overdue_jobs(&self, lease: Duration) -> Result<Vec<(JobRef, String)>> {
        let query = Statement::<((BigInt, Integer, BigInt), Text)>::new(
            "WITH locked AS (UPDATE workers SET seen_time = seen_time WHERE false)
             UPDATE jobs SET renew_time = renew_time WHERE (task_id, number) IN (
                SELECT task_id, number FROM leases JOIN jobs USING (task_id, number)
                WHERE leases.renew_time < now() - make_interval(secs => ?) AND end_time IS NULL
                ORDER BY leases.renew_time DESC LIMIT 1000 FOR UPDATE OF jobs SKIP LOCKED)
             RETURNING task_id, number, key, worker",
        );
        let rows: Vec<((i64, i32, i64), String)> =
            query.bind::<Double, _>(lease.as_secs_f64()).rows(self.reserved_call("overdue_jobs")).await?;
        Ok(rows.into_iter().map(|(job, worker)| (job_ref(job), worker)).collect())
    }

    pub async fn has_job(&self, job: JobRef) -> Result<bool> {
        let query = jobs::table.find((job.task.0, job.id.number)).select(jobs::key);
        Ok(query.row(self.reserved_call("has_job")).await? == Some(job.id.key))
    }

    /// An empty `projects` means all projects.
    pub async fn usage(&self, projects: &[String], since: Timestamp, group: UsageGroup) -> Result<Vec<v1::UsageRow>> {
        let query = Statement::<(Text, Integer, Integer, Nullable<Double>, Nullable<BigInt>, Nullable<BigInt>)>::new(
            "SELECT label, count(*)::int, (count(*) - count(cost_usd))::int,
                sum(cost_usd), sum(input_tokens)::bigint, sum(output_tokens)::bigint
             FROM (SELECT ? AS kind, ? AS projects) grouped, jobs, LATERAL (SELECT CASE kind
                WHEN 'project' THEN project WHEN 'phase' THEN phase WHEN 'agent' THEN agent
                WHEN 'task' THEN (SELECT coalesce(race_id, id) FROM tasks WHERE id = task_id)::text
                ELSE to_char(end_time AT TIME ZONE 'UTC', 'YYYY-MM-DD') END AS label) labelled
             WHERE agent IS NOT NULL AND end_time >= ? AND (projects = '{}' OR project = ANY (projects))
             GROUP BY kind, label
             ORDER BY CASE WHEN kind <> 'day' THEN sum(cost_usd) END DESC NULLS LAST, label LIMIT 1000",
        )
        .bind::<Text, &str>(group.into())
        .bind::<Array<Text>, _>(projects)
        .bind::<Timestamptz, _>(since);
        let rows = query.rows(self.long_call("usage")).await?;
        let row = |(group, jobs, jobs_without_cost, cost_usd, input_tokens, output_tokens)| v1::UsageRow {
            group,
            job_count: jobs,
            jobs_without_cost,
            usage: Some(v1::Usage { cost_usd, input_tokens, output_tokens }),
        };
        Ok(rows.into_iter().map(row).collect())
    }
}

pub(super) async fn running_jobs(call: Call<'_>, project: &str) -> Result<RunningJobs> {
    let live = jobs::table
        .filter(jobs::end_time.is_null().and(jobs::project.eq(project)))
        .group_by((jobs::worker, jobs::phase));
    let rows: Vec<(String, String, i64)> =
        live.select((jobs::worker, jobs::phase, diesel::dsl::count_star())).rows(call).await?;
    let mut running = RunningJobs::default();
    rows.iter().for_each(|(worker, phase, count)| running.add(worker, phase, *count as u32));
    Ok(running)
}
