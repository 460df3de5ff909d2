//! Reads the facts that each kind of request needs, and no others.
//!
//! A claim's facts are read under the project's lock, so that two replicas cannot both take the last room under a cap,
//! the last dollar or the same file.

use std::borrow::Cow;

use jiff::{civil::Date, tz::TimeZone};

use super::{EngineError, Request, batch::Batch, secrets};
use crate::server::{
    model::{Dependency, FileConflict, RunningJobs, Task, TaskSummary},
    pipeline::{ClaimFacts, Input, ProjectSpend},
    projects::Project,
    store::{LockedTask, StoreError},
};

/// A project's usage of its caps, including this batch's claims. A count is `None` if no cap applies to it.
pub(super) struct CapUsage {
    pulls: Option<u32>,
    jobs: Option<RunningJobs>,
}

impl Batch<'_> {
    pub(super) async fn input_for<'r>(
        &mut self,
        request: &'r Request,
        project: &Project,
        locked: &LockedTask,
    ) -> Result<Cow<'r, Input>, EngineError> {
        let task = &locked.task;
        Ok(Cow::Owned(match request {
            Request::Input(input) => {
                return Ok(secrets::mask(input, &project.masker).map_or(Cow::Borrowed(input), Cow::Owned));
            }
            Request::Directive { directive, author, .. } => {
                let issue_is_taken = match task.issue.as_ref().filter(|_| task.has_ended()) {
                    Some(issue) => self.transaction.issue_has_live_task(&task.project, issue.key).await?,
                    None => false,
                };
                Input::Directive { directive: directive.clone(), author: author.clone(), issue_is_taken }
            }
            Request::Claim(claim) => Input::Claim(claim.clone(), self.claim_facts(project, locked).await?),
            Request::CheckDependencies => {
                let (awaited, has_issue) = (task.depends_on(), task.issue.is_some());
                Input::Dependencies(
                    self.transaction.dependency_states(task.id, &task.project, &awaited, has_issue).await?,
                )
            }
            Request::CheckAllowance => Input::Allowance { reserved_usd: self.reserved_usd(project).await? },
        }))
    }

    async fn claim_facts(&mut self, project: &Project, locked: &LockedTask) -> Result<ClaimFacts, EngineError> {
        let (task, settings) = (&locked.task, &project.settings);
        let mut facts = ClaimFacts { project_is_paused: project.record.paused, ..ClaimFacts::default() };
        let usage = self.cap_usage(project).await?;
        facts.open_pulls = usage.pulls;
        facts.running_jobs.clone_from(&usage.jobs);
        if task.needs_agent() && settings.limits.caps_spend() {
            self.lock_project(&task.project).await?;
            facts.reserved_usd = Some(self.reserved_usd(project).await?);
        }
        if let Some(paths) = task.files_to_hold(settings, &locked.artefacts).filter(|paths| !paths.is_empty()) {
            facts.conflicts = self.conflicts(task, &paths).await?;
        }
        facts.candidate_ids = self.transaction.new_task_ids(task.candidates_to_start(settings) as usize).await?;
        Ok(facts)
    }

    async fn lock_project(&mut self, name: &str) -> Result<(), EngineError> {
        if !self.transaction.try_lock_project(name).await? {
            return Err(EngineError::ProjectLocked);
        }
        Ok(self.flush().await?)
    }

    async fn cap_usage(&mut self, project: &Project) -> Result<&CapUsage, EngineError> {
        let name = &project.record.name;
        if !self.cap_usage.contains_key(name) {
            let caps_pulls = project.settings.forge.as_ref().is_some_and(|forge| forge.max_open_pulls.is_some());
            if caps_pulls || project.caps_jobs() {
                self.lock_project(name).await?;
            }
            let pulls = if caps_pulls { Some(self.transaction.open_pulls(name).await?) } else { None };
            let jobs = if project.caps_jobs() { Some(self.transaction.running_jobs(name).await?) } else { None };
            self.cap_usage.insert(name.clone(), CapUsage { pulls, jobs });
        }
        Ok(&self.cap_usage[name])
    }

    pub(super) fn count_claim(&mut self, before: &Task, after: &Task) {
        let Some(CapUsage { pulls, jobs }) = self.cap_usage.get_mut(&before.project) else { return };
        // A task counts as soon as it has a branch, even if the claim made it wait for another task.
        if let Some(pulls) = pulls {
            *pulls += u32::from(before.work.branch.is_empty() && !after.work.branch.is_empty());
        }
        if let Some(jobs) = jobs {
            jobs.add(&after.worker, &after.phase().name, u32::from(after.live_job().is_some()));
        }
    }

    pub(super) async fn read_spend(&mut self, project: &Project) -> Result<(), StoreError> {
        let (name, limits, mut spend) = (&project.record.name, &project.settings.limits, ProjectSpend::default());
        let today = self.now.to_zoned_datetime(TimeZone::UTC).date();
        let midnight = |day: Date| day.to_zoned_datetime(TimeZone::UTC).map_or(self.now, |start| start.timestamp());
        if limits.day_usd.is_some() {
            spend.day_usd = Some(self.transaction.project_spend(name, midnight(today)).await?);
        }
        if limits.month_usd.is_some() {
            spend.month_usd = Some(self.transaction.project_spend(name, midnight(today.first_of_month())).await?);
        }
        self.spend.insert(name.clone(), spend);
        Ok(())
    }

    /// Returns the allowances that live jobs have reserved. The spend is read again afterwards, so that a job which
    /// ends meanwhile is counted twice instead of being missed.
    async fn reserved_usd(&mut self, project: &Project) -> Result<f64, StoreError> {
        self.flush().await?;
        let reserved = self.transaction.reserved_usd(&project.record.name).await?;
        self.read_spend(project).await.map(|()| reserved)
    }

    async fn conflicts(
        &mut self,
        task: &Task,
        paths: &[String],
    ) -> Result<Vec<(FileConflict, TaskSummary)>, EngineError> {
        self.lock_project(&task.project).await?;
        let conflicts = self.transaction.conflicts(task, paths).await?;
        let holders = Vec::from_iter(conflicts.iter().map(|conflict| Dependency::Task(conflict.task)));
        let mut states = self.transaction.dependency_states(task.id, &task.project, &holders, false).await?;
        let with_state = |(conflict, holder)| Some((conflict, states.found.remove(&holder)?));
        Ok(conflicts.into_iter().zip(holders).filter_map(with_state).collect())
    }
}
