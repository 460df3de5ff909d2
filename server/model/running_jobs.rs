//! How many of a project's jobs run, in the whole fleet, and whether that fills one of its caps.

use std::collections::HashMap;

use drover::settings::Settings;

/// It is read only for a project that has a cap.
#[derive(Clone, Debug, Default)]
pub struct RunningJobs {
    by_worker: HashMap<String, u32>,
    by_phase: HashMap<String, u32>,
}

impl RunningJobs {
    pub fn add(&mut self, worker: &str, phase: &str, count: u32) {
        *self.by_worker.entry(worker.into()).or_default() += count;
        *self.by_phase.entry(phase.into()).or_default() += count;
    }

    /// Returns the setting whose cap leaves no room for another job of `phase`, if there is one.
    pub fn full_cap(&self, settings: &Settings, phase: &str) -> Option<String> {
        if settings.limits.running_jobs.is_some_and(|cap| self.by_phase.values().sum::<u32>() >= cap) {
            return Some("limits.running_jobs".into());
        }
        let cap = settings.phase.get(phase)?.running_jobs?;
        (*self.by_phase.get(phase)? >= cap).then(|| format!("phase.{phase}.running_jobs"))
    }

    pub fn fills_worker(&self, settings: &Settings, worker: &str) -> bool {
        settings.limits.jobs_per_worker.is_some_and(|cap| self.by_worker.get(worker).is_some_and(|jobs| *jobs >= cap))
    }
}
