//! The link between a race's task and its candidates.

use diesel::{
    prelude::*,
    sql_types::{BigInt, Text},
};

use super::{Query, Result, Store, Transaction, schema::tasks, statement::Statement};
use crate::server::model::TaskId;

impl Store {
    /// Returns the tasks that have yet to look at a change of one of their candidates.
    pub async fn races_with_news(&self) -> Result<Vec<TaskId>> {
        let query = Statement::<BigInt>::new("SELECT DISTINCT race_id FROM race_news ORDER BY race_id LIMIT 1000");
        Ok(query.rows::<i64>(self.call("races_with_news")).await?.into_iter().map(TaskId).collect())
    }
}

impl Transaction {
    /// Returns the candidates of all the task's races.
    pub async fn candidates_of(&self, parent: TaskId) -> Result<Vec<TaskId>> {
        let query = tasks::table.filter(tasks::race_id.eq(parent.0)).select(tasks::id);
        Ok(query.rows(self.call("candidates_of")).await?.into_iter().map(TaskId).collect())
    }
}

pub(super) fn add_news(parent: TaskId, candidate: TaskId) -> Statement<'static, ()> {
    Statement::new("INSERT INTO race_news (race_id, candidate) VALUES (?, ?) ON CONFLICT DO NOTHING")
        .bind::<BigInt, _>(parent.0)
        .bind::<BigInt, _>(candidate.0)
}

pub(super) fn clear_news(parent: TaskId) -> Statement<'static, ()> {
    Statement::new("DELETE FROM race_news WHERE race_id = ?").bind::<BigInt, _>(parent.0)
}

pub(super) fn copy_artefact(from: TaskId, to: TaskId, name: &str) -> Statement<'_, ()> {
    Statement::new(
        "INSERT INTO artefacts (task_id, name, content)
         SELECT ?, name, content FROM artefacts WHERE (task_id, name) = (?, ?)
         ON CONFLICT (task_id, name) DO UPDATE SET content = excluded.content",
    )
    .bind::<BigInt, _>(to.0)
    .bind::<BigInt, _>(from.0)
    .bind::<Text, _>(name)
}
