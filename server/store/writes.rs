//! Gathers a batch of decisions, and writes them with one statement per table.

use std::{collections::BTreeMap, sync::Arc};

use diesel::{
    prelude::*,
    sql_types::{Array, BigInt, Bool, Integer, Nullable, Text, Timestamptz},
};
use diesel_async::{AsyncPgConnection, RunQueryDsl};
use drover::convert;
use futures_util::{
    FutureExt,
    future::{BoxFuture, try_join_all},
};
use jiff::Timestamp;
use prost::Message;

use super::{
    Answer, Result, held_files,
    job_writes::JobWrites,
    outbox,
    queue::rank,
    schema::{requests, upload_parts},
    statement::{Statement, column},
    storable, waits,
};
use crate::server::pipeline::{Call, Dependency, Effect, Event, Status, Task, TaskId};

#[derive(Default)]
pub struct Writes {
    /// Each task as its last decision left it, with its body if it is new.
    tasks: BTreeMap<TaskId, (Arc<Task>, Option<String>)>,
    events: Vec<(TaskId, Timestamp, Event)>,
    jobs: JobWrites,
    /// The last word on each: its content, or that it is gone.
    artefacts: BTreeMap<(TaskId, String), Option<String>>,
    dropped_uploads: Vec<(TaskId, i64)>,
    waits: BTreeMap<TaskId, Vec<Dependency>>,
    held_files: BTreeMap<TaskId, Vec<String>>,
    calls: Vec<(TaskId, i32, Call)>,
    answers: Vec<(TaskId, String, Answer)>,
}

impl Writes {
    /// `body` is given for a new task.
    pub fn add(&mut self, task: Arc<Task>, events: Vec<Event>, effects: Vec<Effect>, body: Option<&str>) {
        let (id, now) = (task.id, task.update_time);
        self.events.extend(events.into_iter().map(|event| (id, now, event)));
        for effect in effects {
            match effect {
                Effect::StartJob(start) => self.jobs.start(&task, &start),
                Effect::EndJob(end) => self.jobs.end(&task, end),
                Effect::SettleJob { number, usage } => self.jobs.settle(id, number, usage),
                Effect::PutArtefact { name, content } => {
                    drop(self.artefacts.insert((id, name), Some(storable(&content))))
                }
                Effect::RemoveArtefact(name) => drop(self.artefacts.insert((id, name), None)),
                Effect::DropUpload(upload) => self.dropped_uploads.push((id, upload)),
                Effect::Await(awaited) => drop(self.waits.insert(id, awaited)),
                Effect::HoldFiles(paths) => drop(self.held_files.insert(id, paths)),
                Effect::Call { round, call } => self.calls.push((id, round, call)),
            }
        }
        let body = self.tasks.remove(&id).and_then(|(_, body)| body).or(body.map(storable));
        self.tasks.insert(id, (task, body));
    }

    pub fn remember(&mut self, task: TaskId, request_id: &str, answer: Answer) {
        self.answers.push((task, request_id.into(), answer));
    }

    /// The statements of one chain run in order. No chain depends on another, so all go out at once.
    pub(super) async fn apply(&self, mut connection: &AsyncPgConnection) -> Result<()> {
        let (new, changed): (Vec<_>, Vec<_>) = self.tasks.values().partition(|(_, body)| body.is_some());
        let (put, removed): (Vec<_>, Vec<_>) = self.artefacts.iter().partition(|(_, content)| content.is_some());
        let alone = [
            (!new.is_empty()).then(|| write_tasks(INSERT_TASKS, &new)).transpose()?,
            (!changed.is_empty()).then(|| write_tasks(UPDATE_TASKS, &changed)).transpose()?,
            (!self.events.is_empty()).then(|| self.append_events()).transpose()?,
            (!put.is_empty()).then(|| write_artefacts(PUT_ARTEFACTS, &put)),
            (!removed.is_empty()).then(|| write_artefacts(REMOVE_ARTEFACTS, &removed)),
        ];
        let mut chains = vec![self.jobs.statements()];
        chains.extend(alone.into_iter().flatten().map(|statement| vec![statement]));
        if !self.waits.is_empty() {
            chains.push(waits::replace_waits(&self.waits));
        }
        for (task, paths) in &self.held_files {
            chains.push(held_files::replace(&self.tasks[task].0, paths));
        }
        let mut pending: Vec<_> = chains.into_iter().map(|chain| in_order(connection, chain)).collect();

        for (task, upload) in &self.dropped_uploads {
            let parts =
                upload_parts::table.filter(upload_parts::task_id.eq(task.0).and(upload_parts::upload.eq(upload)));
            pending.push(diesel::delete(parts).execute(&mut connection).boxed());
        }
        for (task, request_id, Answer { directive, outcome }) in &self.answers {
            let row = (
                requests::task_id.eq(task.0),
                requests::request_id.eq(request_id),
                requests::directive.eq(directive),
                requests::answer.eq(outcome.as_ref().ok().map(Message::encode_to_vec)),
                requests::refusal.eq(outcome.as_ref().err().map(serde_json::to_value).transpose()?),
            );
            pending.push(diesel::insert_into(requests::table).values(row).execute(&mut connection).boxed());
        }
        try_join_all(pending).await?;

        // One after another, because their ids are the order in which they run.
        for (task, round, call) in &self.calls {
            outbox::enqueue(&self.tasks[task].0.project, *task, *round, call)?.execute(&mut connection).await?;
        }
        Ok(())
    }

    fn append_events(&self) -> Result<Statement<'_, ()>> {
        let rows = &self.events;
        let details = rows.iter().map(|(.., event)| serde_json::to_string(&event.details));
        Ok(Statement::new("INSERT INTO events SELECT * FROM unnest(?, ?, ?, ?, ?, ?, ?, ?, ?::json[], ?)")
            .bind::<Array<BigInt>, _>(column(rows, |(task, ..)| task.0))
            .bind::<Array<Integer>, _>(column(rows, |(.., event)| event.sequence))
            .bind::<Array<Text>, _>(column(rows, |(.., event)| event.kind))
            .bind::<Array<Text>, _>(column(rows, |(.., event)| storable(&event.message)))
            .bind::<Array<Text>, _>(column(rows, |(.., event)| &event.author))
            .bind::<Array<Integer>, _>(column(rows, |(.., event)| event.round))
            .bind::<Array<Text>, _>(column(rows, |(.., event)| &event.phase))
            .bind::<Array<Integer>, _>(column(rows, |(.., event)| event.job))
            .bind::<Array<Text>, _>(details.collect::<Result<Vec<_>, _>>()?)
            .bind::<Array<Timestamptz>, _>(column(rows, |(_, time, _)| *time)))
    }
}

fn in_order<'a>(
    mut connection: &'a AsyncPgConnection,
    chain: Vec<Statement<'a, ()>>,
) -> BoxFuture<'a, QueryResult<usize>> {
    async move {
        let mut rows = 0;
        for statement in chain {
            rows += statement.execute(&mut connection).await?;
        }
        Ok(rows)
    }
    .boxed()
}

const PUT_ARTEFACTS: &str = "INSERT INTO artefacts SELECT * FROM unnest(?, ?, ?)
    ON CONFLICT (task_id, name) DO UPDATE SET content = excluded.content";
const REMOVE_ARTEFACTS: &str = "DELETE FROM artefacts USING unnest(?, ?, ?) AS gone (task_id, name, content)
    WHERE (artefacts.task_id, artefacts.name) = (gone.task_id, gone.name)";

fn write_artefacts<'a>(sql: &'static str, rows: &[(&'a (TaskId, String), &'a Option<String>)]) -> Statement<'a, ()> {
    let rows = || rows.iter().copied();
    Statement::new(sql)
        .bind::<Array<BigInt>, _>(rows().map(|((task, _), _)| task.0).collect::<Vec<_>>())
        .bind::<Array<Text>, _>(rows().map(|((_, name), _)| name).collect::<Vec<_>>())
        .bind::<Array<Nullable<Text>>, _>(rows().map(|(_, content)| content.as_deref()).collect::<Vec<_>>())
}

/// Both take the table's columns in order.
const INSERT_TASKS: &str = "INSERT INTO tasks SELECT * FROM unnest(?, ?, ?, ?, ?::json[], ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
const UPDATE_TASKS: &str = "
    UPDATE tasks SET (progress, state, reason_code, phase, rank, not_before, worker, jobs, jobs_at_replan, job_stopping,
        branch, checkpoint_upload, end_time, pr_number, pr_branch, pr_url, base, delivered_commit,
        conversation_upload, change_time)
    = (t.progress, t.state, t.reason_code, t.phase, t.rank, t.not_before, t.worker, t.jobs, t.jobs_at_replan, t.job_stopping,
        t.branch, t.checkpoint_upload, t.end_time, t.pr_number, t.pr_branch, t.pr_url, t.base, t.delivered,
        t.conversation, clock_timestamp())
    FROM unnest(?, ?, ?, ?, ?::json[], ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    AS t (id, project, request_id, body, progress, state, reason_code, phase, rank, not_before, worker, jobs, jobs_at_replan,
        job_stopping, branch, checkpoint_upload, end_time, pr_number, pr_branch, pr_url, issue, base, delivered,
        conversation, campaign)
    WHERE tasks.id = t.id";

fn write_tasks<'a>(sql: &'static str, rows: &[&'a (Arc<Task>, Option<String>)]) -> Result<Statement<'a, ()>> {
    let tasks = || rows.iter().copied().map(|(task, _)| &**task);
    macro_rules! each {
        ($field:expr) => {
            tasks().map($field).collect::<Vec<_>>()
        };
    }
    let not_before = |task: &Task| match task.status {
        Status::Queued { not_before } => Some(not_before),
        _ => None,
    };
    Ok(Statement::new(sql)
        .bind::<Array<BigInt>, _>(each!(|task| task.id.0))
        .bind::<Array<Text>, _>(each!(|task| &task.project))
        .bind::<Array<Nullable<Text>>, _>(each!(|task| Some(&task.request_id).filter(|id| !id.is_empty())))
        .bind::<Array<Nullable<Text>>, _>(rows.iter().copied().map(|(_, body)| body.as_deref()).collect::<Vec<_>>())
        .bind::<Array<Text>, _>(tasks().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?)
        .bind::<Array<Text>, _>(each!(|task| convert::word(task.state().as_str_name())))
        .bind::<Array<Text>, _>(each!(|task| task.reason().map(|reason| reason.code.to_string()).unwrap_or_default()))
        .bind::<Array<Text>, _>(each!(|task| &task.phase().name))
        .bind::<Array<Timestamptz>, _>(each!(rank))
        .bind::<Array<Nullable<Timestamptz>>, _>(each!(not_before))
        .bind::<Array<Text>, _>(each!(|task| &task.worker))
        .bind::<Array<Integer>, _>(each!(|task| task.jobs))
        .bind::<Array<Integer>, _>(each!(|task| task.jobs_at_replan))
        .bind::<Array<Nullable<Bool>>, _>(each!(|task| task.live_job().map(|job| job.stopping)))
        .bind::<Array<Text>, _>(each!(|task| &task.work.branch))
        .bind::<Array<Nullable<BigInt>>, _>(each!(|task| task.work.checkpoint.as_ref().map(|it| it.pack.id)))
        .bind::<Array<Nullable<Timestamptz>>, _>(each!(|task| task.end_time))
        .bind::<Array<Nullable<Integer>>, _>(each!(|task| task.pull.as_ref().map(|pull| pull.number)))
        .bind::<Array<Nullable<Text>>, _>(each!(|task| task.pull.as_ref().map(|pull| &pull.branch)))
        .bind::<Array<Nullable<Text>>, _>(each!(|task| task.pull.as_ref().map(|pull| &pull.url)))
        .bind::<Array<Nullable<Integer>>, _>(each!(|task| task.issue.as_ref().map(|issue| issue.number)))
        .bind::<Array<Text>, _>(each!(|task| &task.work.base))
        .bind::<Array<Text>, _>(each!(|task| &task.work.delivered_commit))
        .bind::<Array<Nullable<BigInt>>, _>(each!(|task| task.work.conversation.as_ref().map(|it| it.transcript.id)))
        .bind::<Array<Nullable<Text>>, _>(each!(|task| Some(&task.campaign).filter(|name| !name.is_empty()))))
}
