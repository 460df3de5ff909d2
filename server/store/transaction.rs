//! The engine's transaction: lock tasks, read what the rules need, write the decisions, commit.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use diesel::{
    pg::Pg,
    prelude::*,
    sql_types::{Array, BigInt, Binary, Json, Nullable, Text},
};
use drover::{artefact, v1};
use prost::Message;

use super::{
    Call, ProjectRecord, Query, Result, Store, Writes,
    connection::Connection,
    schema::{artefacts, projects, tasks},
    statement::{Statement, column},
    tasks::TaskRow,
};
use crate::server::model::{Artefacts, IssueKey, Refusal, Task, TaskId, UnreadableTask};

/// The timeout frees the locks of a replica that froze while it held them. Every statement here finds a few rows by
/// key, so the other settings pin that plan. A plan made while a table was small would otherwise scan it as it grows.
const BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s';
    SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL jit = off; SET LOCAL enable_seqscan = off;
    SET LOCAL enable_bitmapscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off";

/// How many milliseconds a statement may wait for a lock. No statement waits for a task's own row.
#[derive(Clone, Copy)]
pub enum LockWait {
    /// For a transaction that many tasks share.
    Short = 100,
    Long = 1000,
}

/// Dropping an uncommitted transaction closes its connection, so a cancelled caller leaves no lock behind in the pool.
pub struct Transaction {
    connection: Connection,
}

/// A task under its row lock, with what the rules need to know of it.
pub struct LockedTask {
    pub task: Arc<Task>,
    pub body: String,
    pub artefacts: Artefacts,
    pub project_version: i64,
}

/// The result of locking some tasks. A task that is in none of these fields does not exist.
#[derive(Default)]
pub struct Locks {
    pub held: HashMap<TaskId, LockedTask>,
    pub unreadable: Vec<UnreadableTask>,
    /// Another transaction holds these tasks' rows.
    pub busy: Vec<TaskId>,
}

/// The first response to a directive, which is returned again when its request id is repeated.
#[derive(Clone, Debug)]
pub struct StoredResponse {
    pub directive: String,
    pub outcome: Result<v1::Task, Refusal>,
}

impl Store {
    /// Begins a transaction, and locks those of the tasks that no other transaction holds.
    pub async fn begin(&self, ids: &[TaskId], wait: LockWait) -> Result<(Transaction, Locks)> {
        let (mut connection, mut locks) = (self.pools.connection(true).await?, Locks::default());
        connection.in_transaction = true;
        let (transaction, begin) =
            (Transaction { connection }, format!("{BEGIN}; SET LOCAL lock_timeout = {}", wait as u32));
        // Both statements go out in one round trip.
        tokio::try_join!(biased; transaction.connection.run_text("begin", &begin), transaction.lock(ids, &mut locks))?;
        Ok((transaction, locks))
    }
}

impl Transaction {
    pub(super) fn call(&self, name: &'static str) -> Call<'_> {
        self.connection.call(name)
    }

    /// Locks the tasks that nobody else holds, and adds what it finds to `locks`.
    pub async fn lock(&self, ids: &[TaskId], locks: &mut Locks) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let version =
            projects::table.filter(projects::name.eq(tasks::project)).select(projects::version).single_value();
        let query = tasks::table.filter(tasks::id.eq_any(column(ids, |id| id.0)));
        let query = query.select((TaskRow::as_select(), tasks::body, version)).for_update().skip_locked();
        // Small artefacts come along, which saves a round trip. The statement sees them as they were before it took the
        // lock, so they are left out if the task has changed in between.
        type TaskColumns = diesel::dsl::SqlTypeOf<<TaskRow as Selectable<Pg>>::SelectExpression>;
        let query = Statement::<(TaskColumns, Text, Nullable<BigInt>, Array<Text>, Array<Binary>)>::new(
            "SELECT locked.*, coalesce(names, '{}'), coalesce(contents, '{}') FROM (?) locked, LATERAL (
                SELECT array_agg(name) AS names, array_agg(content) AS contents FROM artefacts
                WHERE task_id = locked.id AND octet_length(content) <= 16384
                    AND locked.change_time = (SELECT change_time FROM tasks WHERE id = locked.id)) small",
        )
        .subquery(query);
        type Row = (TaskRow, String, Option<i64>, Vec<String>, Vec<Vec<u8>>);
        let mut locked = HashMap::new();
        for (row, body, version, names, contents) in query.rows::<Row>(self.call("lock_tasks")).await? {
            match row.decode() {
                Ok(task) => {
                    let texts = names.into_iter().zip(contents).filter(|(name, _)| artefact::is_text(name));
                    let artefacts = texts.map(|(name, text)| (name, String::from_utf8_lossy(&text).into())).collect();
                    let project_version = version.unwrap_or_default();
                    locked.insert(task.id, LockedTask { task: Arc::new(task), body, artefacts, project_version });
                }
                Err(task) => locks.unreadable.push(*task),
            }
        }
        let skipped: Vec<i64> = ids.iter().filter(|id| !locked.contains_key(id)).map(|id| id.0).collect();
        if !skipped.is_empty() {
            let existing = tasks::table.filter(tasks::id.eq_any(skipped)).select(tasks::id);
            locks.busy.extend(existing.rows(self.call("existing_tasks")).await?.into_iter().map(TaskId));
        }
        self.load_artefacts(&mut locked).await?;
        locks.held.extend(locked);
        Ok(())
    }

    /// Reads the texts that did not come with the lock.
    async fn load_artefacts(&self, locked: &mut HashMap<TaskId, LockedTask>) -> Result<()> {
        let texts = |locked: &LockedTask| {
            let is_missing = |name: &&String| artefact::is_text(name) && !locked.artefacts.contains_key(*name);
            Vec::from_iter(locked.task.artefacts.iter().filter(is_missing).cloned())
        };
        let holders = locked.values().map(|locked| (locked.task.id.0, texts(locked))).filter(|(_, it)| !it.is_empty());
        let (ids, names): (Vec<i64>, Vec<_>) = holders.unzip();
        if ids.is_empty() {
            return Ok(());
        }
        let names = BTreeSet::from_iter(names.into_iter().flatten());
        let query = artefacts::table.filter(artefacts::task_id.eq_any(ids).and(artefacts::name.eq_any(names)));
        for (id, name, content) in query.rows::<(i64, String, Vec<u8>)>(self.call("load_artefacts")).await? {
            let content = String::from_utf8_lossy(&content).into_owned();
            locked.entry(TaskId(id)).and_modify(|locked| drop(locked.artefacts.insert(name, content)));
        }
        Ok(())
    }

    pub async fn project(&self, name: &str) -> Result<Option<ProjectRecord>> {
        projects::table.find(name).row(self.call("project")).await
    }

    pub async fn issue_has_live_task(&self, project: &str, issue: IssueKey) -> Result<bool> {
        let live = tasks::table
            .filter(tasks::project.eq(project).and(tasks::issue_number.eq(issue.0)).and(tasks::end_time.is_null()));
        Ok(diesel::select(diesel::dsl::exists(live)).row(self.call("issue_has_live_task")).await? == Some(true))
    }

    /// Returns the stored responses of the requests that have been seen before.
    pub async fn stored_responses(
        &self,
        requests: &[(TaskId, &str)],
    ) -> Result<HashMap<(TaskId, String), StoredResponse>> {
        if requests.is_empty() {
            return Ok(HashMap::new());
        }
        let query = Statement::<(BigInt, Text, Text, Nullable<Binary>, Nullable<Json>)>::new(
            "SELECT task_id, request_id, directive, answer, refusal
             FROM requests JOIN unnest(?, ?) AS asked (task_id, request_id) USING (task_id, request_id)",
        )
        .bind::<Array<BigInt>, _>(column(requests, |(task, _)| task.0))
        .bind::<Array<Text>, _>(column(requests, |(_, id)| *id));
        let rows = query
            .rows::<(i64, String, String, Option<Vec<u8>>, Option<serde_json::Value>)>(self.call("stored_responses"))
            .await?;
        let answers = rows.into_iter().map(|(id, request_id, directive, task, refusal)| {
            let outcome = match refusal {
                Some(refusal) => Err(serde_json::from_value(refusal)?),
                None => Ok(v1::Task::decode(&*task.unwrap_or_default())?),
            };
            Ok(((TaskId(id), request_id), StoredResponse { directive, outcome }))
        });
        answers.collect()
    }

    pub async fn new_task_ids(&self, count: usize) -> Result<Vec<TaskId>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let query = Statement::<BigInt>::new("SELECT nextval('task_ids') FROM generate_series(1, ?)");
        let ids: Vec<i64> = query.bind::<BigInt, _>(count as i64).rows(self.call("new_task_ids")).await?;
        Ok(ids.into_iter().map(TaskId).collect())
    }

    pub async fn write(&self, writes: &Writes) -> Result<()> {
        writes.apply(self).await
    }

    pub async fn commit(mut self) -> Result<()> {
        self.connection.run_text("commit", "COMMIT").await?;
        self.connection.in_transaction = false;
        Ok(())
    }
}
