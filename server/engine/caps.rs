//! Counts what a project's caps limit. The counts are taken under a lock, so that two replicas cannot both take the
//! last place.

use std::collections::HashMap;

use super::EngineError;
use crate::{
    pipeline::{ProjectFacts, Refusal, Task},
    projects::Project,
    store::Transaction,
};

/// The open pull requests and running jobs of each capped project, with those that this batch has added.
#[derive(Default)]
pub(super) struct Caps(HashMap<String, (u32, u32)>);

impl Caps {
    pub async fn count(
        &mut self,
        transaction: &Transaction,
        project: &Project,
        facts: &mut ProjectFacts,
    ) -> Result<(), EngineError> {
        let name = &project.record.name;
        let caps_pulls = project.settings.forge.as_ref().is_some_and(|forge| forge.max_open_pulls.is_some());
        let caps_jobs = project.settings.limits.running_jobs.is_some();
        if (caps_pulls || caps_jobs) && !self.0.contains_key(name) {
            if !transaction.try_lock_caps(name).await? {
                return Err(Refusal::NotClaimable.into());
            }
            let pulls = if caps_pulls { transaction.open_pulls(name).await? } else { 0 };
            let jobs = if caps_jobs { transaction.running_jobs(name).await? } else { 0 };
            self.0.insert(name.clone(), (pulls, jobs));
        }
        (facts.open_pulls, facts.running_jobs) = self.0.get(name).copied().unwrap_or_default();
        Ok(())
    }

    pub fn note_claim(&mut self, before: &Task, after: &Task) {
        if let Some((pulls, jobs)) = self.0.get_mut(&before.project).filter(|_| after.live_job().is_some()) {
            *pulls += u32::from(before.work.branch.is_empty());
            *jobs += 1;
        }
    }
}
