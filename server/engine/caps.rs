//! The facts of a claim that concern the project's other tasks. They are read under the project's lock, so that two
//! replicas cannot both take the last place, the last dollar or the same file.

use std::collections::HashMap;

use jiff::{civil::Date, tz::TimeZone};

use super::{EngineError, batch::Batch};
use crate::server::{
    pipeline::{ProjectFacts, Rival, Task},
    projects::Project,
};

/// A capped project's open pull requests and running jobs, with those that this batch has added.
pub(super) struct CapUse {
    pulls: u32,
    /// By worker.
    jobs: HashMap<String, u32>,
}

impl Batch<'_> {
    pub(super) async fn lock_project(&mut self, name: &str) -> Result<(), EngineError> {
        if !self.transaction.try_lock_project(name).await? {
            return Err(EngineError::Contended);
        }
        Ok(self.flush().await?)
    }

    pub(super) async fn count(
        &mut self,
        project: &Project,
        worker: &str,
        facts: &mut ProjectFacts,
    ) -> Result<(), EngineError> {
        let name = &project.record.name;
        let caps_pulls = project.settings.forge.as_ref().is_some_and(|forge| forge.max_open_pulls.is_some());
        let caps_jobs = project.caps_jobs();
        if (caps_pulls || caps_jobs) && !self.cap_use.contains_key(name) {
            self.lock_project(name).await?;
            let pulls = if caps_pulls { self.transaction.open_pulls(name).await? } else { 0 };
            let jobs = if caps_jobs { self.transaction.running_jobs(name).await? } else { HashMap::new() };
            self.cap_use.insert(name.clone(), CapUse { pulls, jobs });
        }
        if let Some(CapUse { pulls, jobs }) = self.cap_use.get(name) {
            (facts.open_pulls, facts.running_jobs) = (*pulls, jobs.values().sum());
            facts.jobs_on_worker = jobs.get(worker).copied().unwrap_or_default();
        }
        Ok(())
    }

    pub(super) async fn read_spend(&self, project: &Project, facts: &mut ProjectFacts) -> Result<(), EngineError> {
        let (name, limits) = (&project.record.name, &project.settings.limits);
        let today = self.now.to_zoned_datetime(TimeZone::UTC).date();
        let midnight = |day: Date| day.to_zoned_datetime(TimeZone::UTC).map_or(self.now, |start| start.timestamp());
        if limits.day_usd.is_some() {
            facts.day_usd = self.transaction.project_spend(name, midnight(today)).await?;
        }
        if limits.month_usd.is_some() {
            facts.month_usd = self.transaction.project_spend(name, midnight(today.first_of_month())).await?;
        }
        Ok(())
    }

    /// It reads the spend again afterwards, so a job that ends meanwhile is counted twice and never missed.
    pub(super) async fn read_reservations(
        &mut self,
        project: &Project,
        facts: &mut ProjectFacts,
    ) -> Result<(), EngineError> {
        self.flush().await?;
        facts.reserved_usd = self.transaction.reserved_usd(&project.record.name).await?;
        self.read_spend(project, facts).await
    }

    pub(super) fn count_claim(&mut self, before: &Task, after: &Task) {
        if let Some(cap_use) = self.cap_use.get_mut(&before.project) {
            // A task that is sent to wait for another has begun all the same.
            cap_use.pulls += u32::from(before.work.branch.is_empty() && !after.work.branch.is_empty());
            *cap_use.jobs.entry(after.worker.clone()).or_default() += u32::from(after.live_job().is_some());
        }
    }

    pub(super) async fn rivals(&mut self, task: &Task, paths: &[String]) -> Result<Vec<Rival>, EngineError> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        self.lock_project(&task.project).await?;
        Ok(self.transaction.rivals(task, paths).await?)
    }
}
