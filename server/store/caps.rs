//! What counts towards a project's caps.

use std::collections::HashMap;

use diesel::{
    dsl::sum,
    prelude::*,
    sql_types::{BigInt, Bool, Text},
};
use diesel_async::{AsyncPgConnection, RunQueryDsl};
use jiff::Timestamp;

use super::{
    Result, Store, Transaction,
    schema::{jobs, tasks},
    statement::Statement,
};
use crate::server::pipeline::TaskId;

impl Store {
    /// The tasks that wait for this reason, in the queue's order, with their projects.
    pub async fn waiting_for(&self, reason: &str) -> Result<Vec<(TaskId, String)>> {
        let query =
            tasks::table.filter(tasks::state.eq("waiting").and(tasks::reason_code.eq(reason))).order(tasks::rank);
        let rows: Vec<(i64, String)> =
            query.select((tasks::id, tasks::project)).load(&mut self.connection().await?).await?;
        Ok(rows.into_iter().map(|(id, project)| (TaskId(id), project)).collect())
    }

    pub async fn open_pulls(&self, project: &str) -> Result<u32> {
        open_pulls(&*self.connection().await?, project).await
    }
}

impl Transaction {
    /// Takes the project's lock on its caps and held files until the commit, if it is free. Waiting for it could deadlock.
    pub async fn try_lock_project(&self, project: &str) -> Result<bool> {
        let query = Statement::<Bool>::new("SELECT pg_try_advisory_xact_lock(1, hashtext(?))").bind::<Text, _>(project);
        Ok(query.get_result(&mut self.connection()).await?)
    }

    pub async fn open_pulls(&self, project: &str) -> Result<u32> {
        open_pulls(self.connection(), project).await
    }

    pub async fn project_spend(&self, project: &str, since: Timestamp) -> Result<f64> {
        let ended = jobs::project.eq(project).and(jobs::agent.is_not_null()).and(jobs::end_time.ge(since));
        let spent: Option<f64> =
            jobs::table.filter(ended).select(sum(jobs::cost_usd)).first(&mut self.connection()).await?;
        Ok(spent.unwrap_or_default())
    }

    /// The sum of the allowances of the project's live jobs.
    pub async fn reserved_usd(&self, project: &str) -> Result<f64> {
        let live = jobs::table.filter(jobs::project.eq(project).and(jobs::end_time.is_null()));
        let reserved: Option<f64> = live.select(sum(jobs::allowance_usd)).first(&mut self.connection()).await?;
        Ok(reserved.unwrap_or_default())
    }

    pub async fn running_jobs(&self, project: &str) -> Result<HashMap<String, u32>> {
        super::jobs::running_jobs(self.connection(), project).await
    }
}

/// Every task that has begun counts, or a burst of them would all pass the cap before the first has delivered.
async fn open_pulls(mut connection: &AsyncPgConnection, project: &str) -> Result<u32> {
    let query =
        Statement::<BigInt>::new("SELECT count(*) FROM tasks WHERE project = ? AND end_time IS NULL AND branch <> ''");
    let count: i64 = query.bind::<Text, _>(project).get_result(&mut connection).await?;
    Ok(count.try_into().unwrap_or(u32::MAX))
}
