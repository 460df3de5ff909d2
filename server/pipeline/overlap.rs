//! Keeps tasks whose plans change the same files from implementing at the same time.
//!
//! A task holds its plan's files from its first committing job until it ends or begins a new round. One that waits
//! holds nothing, so no two can wait for each other.

use drover::{
    artefact::{self, Plan},
    limits,
    settings::{Settings, globs},
    v1::TaskState,
};
use serde::{Deserialize, Serialize};

use super::{Artefacts, Dependency, Effect, Step, Task, TaskId};

/// Postgres indexes no value that is much longer.
const LONGEST_PATH: usize = 2000;

/// A task that holds a file of this one's plan.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Rival {
    pub task: TaskId,
    /// One such file or folder.
    pub path: String,
}

impl Task {
    /// The files and folders that its next job must hold, unless it holds them already or needs none.
    pub fn files_to_hold(&self, settings: &Settings, artefacts: &Artefacts) -> Option<Vec<String>> {
        let is_due = settings.overlap.wait && self.phase().kind.commits() && self.work.held_plan != self.plan_digest;
        let plan = Plan::parse(artefacts.get(artefact::CONTEXT).filter(|_| is_due)?).ok()?;
        let exempt = globs(&settings.overlap.exempt).ok()?;
        let paths = plan.files.into_iter().map(|file| file.path);
        let mut paths: Vec<String> =
            paths.filter(|path| (1..=LONGEST_PATH).contains(&path.len()) && !exempt.is_match(path)).collect();
        paths.sort();
        paths.dedup();
        paths.truncate(limits::CHANGED_FILES);
        Some(paths)
    }
}

impl Step<'_> {
    /// Takes the plan's files, or else makes the task wait. Returns whether the job may start.
    pub(super) fn hold_files(&mut self) -> bool {
        let Some(paths) = self.task.files_to_hold(self.facts.settings, self.facts.artefacts) else { return true };
        let work = &mut self.task.work;
        // Work that is under way can no longer start from another's.
        if self.facts.rivals.is_empty() || work.ignores_overlap || work.checkpoint.is_some() {
            work.held_plan.clone_from(&self.task.plan_digest);
            self.effects.push(Effect::HoldFiles(paths));
            return true;
        }
        work.held_plan.clear();
        work.rivals = self.facts.rivals.to_vec();
        !self.wait_for_others()
    }

    /// The next claim looks for rivals anew, so this only ends the wait.
    pub(super) fn look_at_rivals(&mut self) {
        for rival in std::mem::take(&mut self.task.work.rivals) {
            match self.facts.others.found.get(&Dependency::Task(rival.task)) {
                Some(other) if other.state == TaskState::Complete => self.build_on(other),
                Some(other) if other.holds_files && !matches!(other.state, TaskState::Blocked | TaskState::Paused) => {
                    self.task.work.rivals.push(rival);
                }
                _ => {
                    let what = format!("Task {} is no longer at work on {}", rival.task, rival.path);
                    self.record("wait_ended", what).with("task", rival.task);
                }
            }
        }
        self.enqueue();
    }
}
