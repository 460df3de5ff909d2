//! Starts and ends a batch's jobs, and adds those that end to the totals that metrics read.

use diesel::sql_types::{Array, BigInt, Double, Integer, Nullable, Text, Timestamptz};
use drover::{
    convert,
    v1::{self, lease::Action},
};
use jiff::Timestamp;

use super::{
    statement::{Statement, column},
    storable,
};
use crate::server::model::{JobEnd, JobStart, Task, TaskId};

#[derive(Default)]
pub(super) struct JobWrites {
    started: Vec<Started>,
    ended: Vec<(TaskId, Timestamp, JobEnd)>,
    settled: Vec<(TaskId, i32, v1::Usage)>,
}

struct Started {
    task: TaskId,
    project: String,
    time: Timestamp,
    job: v1::JobRef,
    round: i32,
    phase: String,
    worker: String,
    agent: Option<String>,
    prompt: Option<String>,
    allowance_usd: Option<f64>,
}

impl Started {
    fn new(task: &Task, JobStart { worker, lease }: &JobStart) -> Self {
        let agent = lease.action.as_ref().and_then(|action| match action {
            Action::RunAgent(run) => Some(run),
            _ => None,
        });
        Self {
            task: task.id,
            project: task.project.clone(),
            time: task.update_time,
            job: lease.job.clone().unwrap_or_default(),
            round: lease.round,
            phase: lease.phase.clone(),
            worker: worker.clone(),
            agent: agent.and_then(|run| run.agent.as_ref()).map(v1::Agent::key),
            prompt: agent.map(|run| storable(&run.prompt)),
            allowance_usd: agent.and_then(v1::RunAgent::allowance_usd),
        }
    }
}

impl JobWrites {
    pub fn start(&mut self, task: &Task, start: &JobStart) {
        self.started.push(Started::new(task, start));
    }

    pub fn end(&mut self, task: &Task, end: JobEnd) {
        self.ended.push((task.id, task.update_time, end));
    }

    /// Records the usage of a job that had ended without it.
    pub fn settle(&mut self, task: TaskId, number: i32, usage: v1::Usage) {
        self.settled.push((task, number, usage));
    }

    /// The statements must run in order.
    pub fn statements(&self) -> Vec<Statement<'_, ()>> {
        let turnover = (!self.ended.is_empty() || !self.started.is_empty()).then(|| self.end_and_start());
        turnover.into_iter().chain(self.settled.iter().map(add_late_usage)).collect()
    }

    /// A task's next job can start only once its previous job has ended. The insert counts `ended` to force that order.
    fn end_and_start(&self) -> Statement<'_, ()> {
        let (ended, started) = (&self.ended, &self.started);
        Statement::new(
            "WITH ended AS (
                UPDATE jobs SET (end_time, outcome, message, log_footer, cost_usd, input_tokens, output_tokens)
                    = (e.time, e.outcome, e.message, e.footer, e.cost, e.input, e.output)
                FROM unnest(?, ?, ?, ?, ?, ?, ?, ?, ?)
                    AS e (task_id, number, time, outcome, message, footer, cost, input, output)
                WHERE (jobs.task_id, jobs.number) = (e.task_id, e.number)
                RETURNING project, phase, e.outcome, greatest(date_part('epoch', e.time - start_time), 0) AS took,
                    cost, input, output),
             totals AS (
                INSERT INTO job_totals
                    (project, phase, outcome, bucket, jobs, seconds, cost_usd, input_tokens, output_tokens)
                SELECT project, phase, outcome, ceil(ln(greatest(took, 1)) / ln(2)), 1, took,
                    coalesce(cost, 0), coalesce(input, 0), coalesce(output, 0) FROM ended)
             INSERT INTO jobs (task_id, number, key, project, round, phase, worker, agent, prompt, start_time, allowance_usd)
             SELECT * FROM unnest(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE (SELECT count(*) FROM ended) >= 0",
        )
        .bind::<Array<BigInt>, _>(column(ended, |(task, ..)| task.0))
        .bind::<Array<Integer>, _>(column(ended, |(.., end)| end.number))
        .bind::<Array<Timestamptz>, _>(column(ended, |(_, time, _)| *time))
        .bind::<Array<Text>, _>(column(ended, |(.., end)| convert::word(end.outcome.as_str_name())))
        .bind::<Array<Text>, _>(column(ended, |(.., end)| storable(&end.message)))
        .bind::<Array<Text>, _>(column(ended, |(.., end)| &end.log_footer))
        .bind::<Array<Nullable<Double>>, _>(column(ended, |(.., end)| end.usage.cost_usd))
        .bind::<Array<Nullable<BigInt>>, _>(column(ended, |(.., end)| end.usage.input_tokens))
        .bind::<Array<Nullable<BigInt>>, _>(column(ended, |(.., end)| end.usage.output_tokens))
        .bind::<Array<BigInt>, _>(column(started, |row| row.task.0))
        .bind::<Array<Integer>, _>(column(started, |row| row.job.number))
        .bind::<Array<BigInt>, _>(column(started, |row| row.job.key.cast_signed()))
        .bind::<Array<Text>, _>(column(started, |row| &row.project))
        .bind::<Array<Integer>, _>(column(started, |row| row.round))
        .bind::<Array<Text>, _>(column(started, |row| &row.phase))
        .bind::<Array<Text>, _>(column(started, |row| &row.worker))
        .bind::<Array<Nullable<Text>>, _>(column(started, |row| row.agent.as_deref()))
        .bind::<Array<Nullable<Text>>, _>(column(started, |row| row.prompt.as_deref()))
        .bind::<Array<Timestamptz>, _>(column(started, |row| row.time))
        .bind::<Array<Nullable<Double>>, _>(column(started, |row| row.allowance_usd))
    }
}

fn add_late_usage((task, number, usage): &(TaskId, i32, v1::Usage)) -> Statement<'_, ()> {
    Statement::new(
        "WITH settled AS (
            UPDATE jobs SET (cost_usd, input_tokens, output_tokens) = (?, ?, ?) WHERE (task_id, number) = (?, ?)
            RETURNING *)
         INSERT INTO job_totals (project, phase, outcome, bucket, jobs, seconds, cost_usd, input_tokens, output_tokens)
         SELECT project, phase, outcome, 0, 0, 0,
            coalesce(cost_usd, 0), coalesce(input_tokens, 0), coalesce(output_tokens, 0) FROM settled",
    )
    .bind::<Nullable<Double>, _>(usage.cost_usd)
    .bind::<Nullable<BigInt>, _>(usage.input_tokens)
    .bind::<Nullable<BigInt>, _>(usage.output_tokens)
    .bind::<BigInt, _>(task.0)
    .bind::<Integer, _>(*number)
}
