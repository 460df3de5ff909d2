//! What counts towards a project's caps.

use diesel::{
    dsl::sum,
    prelude::*,
    sql_types::{BigInt, Bool, Text},
};
use jiff::Timestamp;

use super::{
    Call, Query, Result, Store, Transaction,
    schema::{jobs, tasks},
    statement::{Statement, column},
};
use crate::server::model::{Code, RunningJobs, TaskId};

impl Store {
    /// The tasks that wait for one of these reasons, in the queue's order, each with its project and its reason.
    pub async fn waiting_for(&self, reasons: &[Code]) -> Result<Vec<(TaskId, String, Code)>> {
        let has_reason = tasks::reason_code.eq_any(column(reasons, Code::to_string));
        let query = tasks::table.filter(tasks::state.eq("waiting").and(has_reason)).order(tasks::rank);
        let rows: Vec<(i64, String, String)> =
            query.select((tasks::id, tasks::project, tasks::reason_code)).rows(self.call("waiting_for")).await?;
        let code = |word: String| reasons.iter().copied().find(|code| code.to_string() == word);
        Ok(rows.into_iter().filter_map(|(id, project, word)| Some((TaskId(id), project, code(word)?))).collect())
    }

    pub async fn open_pulls(&self, project: &str) -> Result<u32> {
        open_pulls(self.call("open_pulls"), project).await
    }
}

impl Transaction {
    /// Tries to take the lock on the project's caps and held files, which lasts until the commit. Waiting for the lock
    /// could deadlock.
    pub async fn try_lock_project(&self, project: &str) -> Result<bool> {
        let query = Statement::<Bool>::new("SELECT pg_try_advisory_xact_lock(1, hashtext(?))").bind::<Text, _>(project);
        Ok(query.row(self.call("try_lock_project")).await? == Some(true))
    }

    pub async fn open_pulls(&self, project: &str) -> Result<u32> {
        open_pulls(self.call("open_pulls"), project).await
    }

    pub async fn project_spend(&self, project: &str, since: Timestamp) -> Result<f64> {
        let ended = jobs::project.eq(project).and(jobs::agent.is_not_null()).and(jobs::end_time.ge(since));
        let spent: Option<Option<f64>> =
            jobs::table.filter(ended).select(sum(jobs::cost_usd)).row(self.call("project_spend")).await?;
        Ok(spent.flatten().unwrap_or_default())
    }

    /// The sum of the allowances of the project's live jobs.
    pub async fn reserved_usd(&self, project: &str) -> Result<f64> {
        let live = jobs::table.filter(jobs::project.eq(project).and(jobs::end_time.is_null()));
        let reserved: Option<Option<f64>> =
            live.select(sum(jobs::allowance_usd)).row(self.call("reserved_usd")).await?;
        Ok(reserved.flatten().unwrap_or_default())
    }

    pub async fn running_jobs(&self, project: &str) -> Result<RunningJobs> {
        super::jobs::running_jobs(self.call("running_jobs"), project).await
    }
}

/// Counts every live task that has a branch. Otherwise a burst of tasks would all pass the cap before the first had
/// opened its pull request.
async fn open_pulls(call: Call<'_>, project: &str) -> Result<u32> {
    let query = Statement::<BigInt>::new(
        "SELECT count(*) FROM tasks WHERE project = ? AND end_time IS NULL AND branch <> '' AND race_id IS NULL",
    );
    let count: i64 = query.bind::<Text, _>(project).row(call).await?.unwrap_or_default();
    Ok(count.try_into().unwrap_or(u32::MAX))
}
