//! The engine's transaction: lock tasks, read what the rules need, write the decisions, commit.

use std::{collections::HashMap, sync::Arc};

use diesel::{
    prelude::*,
    sql_types::{Array, BigInt, Binary, Json, Nullable, Text},
};
use diesel_async::{AsyncPgConnection, RunQueryDsl, SimpleAsyncConnection, pooled_connection::deadpool::Object};
use drover::{artefact, v1};
use prost::Message;

use super::{
    ProjectRecord, Result, Store, Writes,
    schema::{artefacts, projects, tasks},
    statement::{Statement, column},
    tasks::TaskRow,
};
use crate::server::pipeline::{Artefacts, Refusal, Task, TaskId};

/// The timeout frees the locks of a replica that froze while it held them. Every statement here finds a few rows by
/// key, so the rest pins that plan: one made while a table was small would otherwise scan it as it grows.
const BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s';
    SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL jit = off; SET LOCAL enable_seqscan = off;
    SET LOCAL enable_bitmapscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off";

/// Dropping it uncommitted closes its connection, so a cancelled caller can leave no lock behind in the pool.
pub struct Transaction {
    connection: Option<Object<AsyncPgConnection>>,
}

/// A task under its row lock, with what the rules need to know of it.
pub struct Locked {
    pub task: Arc<Task>,
    pub body: String,
    pub artefacts: Artefacts,
    pub project_version: i64,
}

type LockedRow = (TaskRow, String, Option<i64>);

macro_rules! locked_columns {
    () => {{
        let project = projects::table.filter(projects::name.eq(tasks::project));
        (TaskRow::as_select(), tasks::body, project.select(projects::version).single_value())
    }};
}

/// The first answer to a directive.
#[derive(Clone, Debug)]
pub struct Answer {
    pub directive: String,
    pub outcome: Result<v1::Task, Refusal>,
}

impl Store {
    /// Begins by waiting for the locks of these tasks.
    pub async fn begin(&self, ids: &[i64]) -> Result<(Transaction, HashMap<TaskId, Locked>)> {
        let transaction = Transaction { connection: Some(self.reserved_connection().await?) };
        // One round trip for both. BEGIN needs no preparing, so its first poll sends it.
        let mut connection = transaction.connection();
        let ((), rows) = tokio::try_join!(biased; connection.batch_execute(BEGIN), transaction.wait_for(ids))?;
        let locked = transaction.complete(rows).await?;
        Ok((transaction, locked))
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        drop(self.connection.take().map(Object::take));
    }
}

impl Transaction {
    pub(super) fn connection(&self) -> &AsyncPgConnection {
        self.connection.as_ref().expect("only commit and drop take the connection")
    }

    /// Of these tasks, locks the ones that nobody holds.
    pub async fn lock_free(&self, ids: &[i64]) -> Result<HashMap<TaskId, Locked>> {
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let query = tasks::table.filter(tasks::id.eq_any(ids)).select(locked_columns!()).for_update().skip_locked();
        self.complete(query.load(&mut self.connection()).await?).await
    }

    /// In order of id, so that no two transactions deadlock.
    async fn wait_for(&self, ids: &[i64]) -> QueryResult<Vec<LockedRow>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let query = tasks::table.filter(tasks::id.eq_any(ids)).order(tasks::id).select(locked_columns!());
        query.for_update().load(&mut self.connection()).await
    }

    async fn complete(&self, rows: Vec<LockedRow>) -> Result<HashMap<TaskId, Locked>> {
        let mut locked = HashMap::new();
        for (row, body, version) in rows {
            let task = Arc::new(Task::from(row));
            locked.insert(
                task.id,
                Locked { task, body, artefacts: Artefacts::new(), project_version: version.unwrap_or(0) },
            );
        }
        self.load_artefacts(&mut locked).await?;
        Ok(locked)
    }

    async fn load_artefacts(&self, locked: &mut HashMap<TaskId, Locked>) -> Result<()> {
        let holders = locked.values().filter(|locked| locked.task.artefacts.iter().any(|name| name != artefact::DIFF));
        let ids: Vec<i64> = holders.map(|locked| locked.task.id.0).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let query = artefacts::table.filter(artefacts::task_id.eq_any(ids).and(artefacts::name.ne(artefact::DIFF)));
        for (id, name, content) in query.load::<(i64, String, String)>(&mut self.connection()).await? {
            locked.entry(TaskId(id)).and_modify(|locked| drop(locked.artefacts.insert(name, content)));
        }
        Ok(())
    }

    pub async fn project(&self, name: &str) -> Result<Option<ProjectRecord>> {
        Ok(projects::table.find(name).first(&mut self.connection()).await.optional()?)
    }

    pub async fn issue_has_live_task(&self, project: &str, number: i32) -> Result<bool> {
        let live = tasks::table
            .filter(tasks::project.eq(project).and(tasks::issue_number.eq(number)).and(tasks::end_time.is_null()));
        Ok(diesel::select(diesel::dsl::exists(live)).get_result(&mut self.connection()).await?)
    }

    /// The answers that these requests have had before.
    pub async fn answers(&self, requests: &[(TaskId, &str)]) -> Result<HashMap<(TaskId, String), Answer>> {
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
            .load::<(i64, String, String, Option<Vec<u8>>, Option<serde_json::Value>)>(&mut self.connection())
            .await?;
        let answers = rows.into_iter().map(|(id, request_id, directive, task, refusal)| {
            let outcome = match refusal {
                Some(refusal) => Err(serde_json::from_value(refusal)?),
                None => Ok(v1::Task::decode(&*task.unwrap_or_default())?),
            };
            Ok(((TaskId(id), request_id), Answer { directive, outcome }))
        });
        answers.collect()
    }

    pub async fn new_task_ids(&self, count: usize) -> Result<Vec<TaskId>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let query = Statement::<BigInt>::new("SELECT nextval('task_ids') FROM generate_series(1, ?)");
        let ids: Vec<i64> = query.bind::<BigInt, _>(count as i64).load(&mut self.connection()).await?;
        Ok(ids.into_iter().map(TaskId).collect())
    }

    pub async fn write(&self, writes: &Writes) -> Result<()> {
        writes.apply(self.connection()).await
    }

    pub async fn commit(mut self) -> Result<()> {
        self.connection().batch_execute("COMMIT").await?;
        // Back to the pool.
        drop(self.connection.take());
        Ok(())
    }
}
