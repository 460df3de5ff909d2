//! Gathers a batch of decisions, and writes them with one statement per table.

use std::{collections::BTreeMap, sync::Arc};

use diesel::{
    prelude::*,
    sql_types::{Array, BigInt, Binary, Integer, Text, Timestamptz},
};
use futures_util::{FutureExt, TryFutureExt, future::try_join_all};
use jiff::Timestamp;
use prost::Message;

use super::{
    Query, Result, StoredResponse, Transaction, held_files,
    job_writes::JobWrites,
    outbox, races,
    schema::{requests, upload_parts},
    statement::{Statement, column},
    storable, task_writes, waits,
};
use crate::server::model::{Call, Dependency, Effect, Event, Task, TaskId};

#[derive(Default)]
pub struct Writes {
    /// Each task as its last decision left it, with its body if it is new.
    tasks: BTreeMap<TaskId, (Arc<Task>, Option<String>)>,
    events: Vec<(TaskId, Timestamp, Event)>,
    jobs: JobWrites,
    /// Each artefact's final content, or `None` if it was removed.
    artefacts: BTreeMap<(TaskId, String), Option<Vec<u8>>>,
    /// The candidate that each of these artefacts is copied from.
    copied_artefacts: BTreeMap<(TaskId, String), TaskId>,
    /// Pairs of a race's task and a candidate that has changed.
    race_news: Vec<(TaskId, TaskId)>,
    /// The engine writes out earlier news before a race's task looks, so these are cleared before news is added.
    cleared_races: Vec<TaskId>,
    dropped_uploads: Vec<(TaskId, i64)>,
    kept_uploads: Vec<(TaskId, i64)>,
    waits: BTreeMap<TaskId, Vec<Dependency>>,
    held_files: BTreeMap<TaskId, Vec<String>>,
    calls: Vec<(TaskId, i32, Call)>,
    answers: Vec<(TaskId, String, StoredResponse)>,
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
                Effect::PutArtefact { name, content } => drop(self.artefacts.insert((id, name), Some(content))),
                Effect::RemoveArtefact(name) => drop(self.artefacts.insert((id, name), None)),
                Effect::CopyArtefact { from, name } => drop(self.copied_artefacts.insert((id, name), from)),
                Effect::TellParent(parent) => self.race_news.push((parent, id)),
                Effect::ClearRaceNews => self.cleared_races.push(id),
                Effect::DropUpload(upload) => self.dropped_uploads.push((id, upload)),
                Effect::KeepUpload(upload) => self.kept_uploads.push((id, upload)),
                Effect::Await(awaited) => drop(self.waits.insert(id, awaited)),
                Effect::HoldFiles(paths) => drop(self.held_files.insert(id, paths)),
                Effect::Call { round, call } => self.calls.push((id, round, call)),
            }
        }
        let body = self.tasks.remove(&id).and_then(|(_, body)| body).or(body.map(storable));
        self.tasks.insert(id, (task, body));
    }

    pub fn keep_race_news(&mut self, parent: TaskId, candidate: TaskId) {
        self.race_news.push((parent, candidate));
    }

    pub fn remember(&mut self, task: TaskId, request_id: &str, answer: StoredResponse) {
        self.answers.push((task, request_id.into(), answer));
    }

    /// The statements of one chain run in order. No chain depends on another, so all go out at once.
    pub(super) async fn apply(&self, transaction: &Transaction) -> Result<()> {
        let mut chains = vec![
            ("write_jobs", self.jobs.statements()),
            ("write_events", Vec::from_iter((!self.events.is_empty()).then(|| self.append_events()).transpose()?)),
        ];
        chains.extend(task_writes::statements(self.tasks.values())?.into_iter().map(|it| ("write_tasks", vec![it])));
        chains.extend(self.write_artefacts().map(|statement| ("write_artefacts", vec![statement])));
        let cleared = self.cleared_races.iter().map(|parent| races::clear_news(*parent));
        let added = self.race_news.iter().map(|(parent, candidate)| races::add_news(*parent, *candidate));
        chains.push(("write_race_news", cleared.chain(added).collect()));
        if !self.waits.is_empty() {
            chains.push(("write_waits", waits::replace_waits(&self.waits)));
        }
        for (task, paths) in &self.held_files {
            chains.push(("write_held_files", held_files::replace(&self.tasks[task].0, paths)));
        }
        let mut pending: Vec<_> =
            chains.into_iter().map(|(name, chain)| in_order(transaction, name, chain).boxed()).collect();

        for (task, upload) in &self.dropped_uploads {
            let parts =
                upload_parts::table.filter(upload_parts::task_id.eq(task.0).and(upload_parts::upload.eq(upload)));
            pending.push(diesel::delete(parts).run(transaction.call("drop_upload")).map_ok(drop).boxed());
        }
        for (task, upload) in &self.kept_uploads {
            let keep =
                diesel::update(upload_parts::table.find((task.0, upload, 0))).set(upload_parts::is_kept.eq(true));
            pending.push(keep.run(transaction.call("keep_upload")).map_ok(drop).boxed());
        }
        for (task, request_id, StoredResponse { directive, outcome }) in &self.answers {
            let row = (
                requests::task_id.eq(task.0),
                requests::request_id.eq(request_id),
                requests::directive.eq(directive),
                requests::answer.eq(outcome.as_ref().ok().map(Message::encode_to_vec)),
                requests::refusal.eq(outcome.as_ref().err().map(serde_json::to_value).transpose()?),
            );
            pending.push(
                diesel::insert_into(requests::table)
                    .values(row)
                    .run(transaction.call("write_response"))
                    .map_ok(drop)
                    .boxed(),
            );
        }
        try_join_all(pending).await?;

        // A copy replaces what the same decision has removed. The engine writes it out before the task's next one.
        for ((task, name), from) in &self.copied_artefacts {
            races::copy_artefact(*from, *task, name).run(transaction.call("copy_artefact")).await?;
        }

        // Calls are inserted one after another, because their ids set the order in which they run.
        for (task, round, call) in &self.calls {
            outbox::enqueue(&self.tasks[task].0.project, *task, *round, call)?.run(transaction.call("enqueue")).await?;
        }
        Ok(())
    }

    fn write_artefacts(&self) -> impl Iterator<Item = Statement<'_, ()>> {
        let (put, removed): (Vec<_>, Vec<_>) = self.artefacts.iter().partition(|(_, content)| content.is_some());
        let with_keys = |sql, rows: &[(&(TaskId, String), _)]| {
            Statement::new(sql)
                .bind::<Array<BigInt>, _>(column(rows, |((task, _), _)| task.0))
                .bind::<Array<Text>, _>(column(rows, |((_, name), _)| name.clone()))
        };
        let put = (!put.is_empty()).then(|| {
            let sql = "INSERT INTO artefacts (task_id, name, content) SELECT * FROM unnest(?, ?, ?)
                       ON CONFLICT (task_id, name) DO UPDATE SET content = excluded.content";
            with_keys(sql, &put).bind::<Array<Binary>, _>(Vec::from_iter(self.artefacts.values().flatten()))
        });
        let sql = "DELETE FROM artefacts USING unnest(?, ?) AS gone (task_id, name)
                   WHERE (artefacts.task_id, artefacts.name) = (gone.task_id, gone.name)";
        put.into_iter().chain((!removed.is_empty()).then(|| with_keys(sql, &removed)))
    }

    fn append_events(&self) -> Result<Statement<'_, ()>> {
        let rows = &self.events;
        let details = rows.iter().map(|(.., event)| serde_json::to_string(&event.details));
        Ok(Statement::new(
            "INSERT INTO events (task_id, sequence, kind, message, author, round, phase, job, details, time)
             SELECT * FROM unnest(?, ?, ?, ?, ?, ?, ?, ?, ?::json[], ?)",
        )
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

async fn in_order(transaction: &Transaction, name: &'static str, chain: Vec<Statement<'_, ()>>) -> Result<()> {
    for statement in chain {
        statement.run(transaction.call(name)).await?;
    }
    Ok(())
}
