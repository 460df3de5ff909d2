//! Keeps tasks whose plans change the same files from implementing at the same time.
//!
//! A task holds its plan's files from its first committing job until it ends or begins a new round. A task that waits
//! for files holds none, so no two tasks can wait for each other. Without a forge, nothing merges work into the base,
//! so a complete task keeps its files. Tasks that were live at the same time find its work through them.

use drover::{
    artefact::{self, Plan},
    limits,
    settings::{Settings, globs},
    v1::TaskState,
};

use super::Transition;
use crate::server::model::{
    Artefacts, Code, Dependency, DependencyStates, Effect, FileConflict, Status, Task, TaskSummary, ends_wait,
};

/// Postgres cannot index a value that is much longer than this.
const LONGEST_PATH: usize = 2000;

impl Task {
    /// Returns the files and folders that the task's next job must hold, or `None` if it holds them or needs none.
    pub fn files_to_hold(&self, settings: &Settings, artefacts: &Artefacts) -> Option<Vec<String>> {
        let is_due = settings.overlap.wait && self.phase().kind.commits() && self.work.held_plan != self.plan_digest;
        let plan = Plan::parse(artefacts.get(artefact::CONTEXT).filter(|_| is_due)?).ok()?;
        let exempt = globs(&settings.overlap.exempt).ok()?;
        let paths = plan.files.into_iter().map(|file| file.path);
        let paths = paths.filter(|path| path.len() <= LONGEST_PATH && !exempt.is_match(path));
        let mut paths: Vec<String> = paths.map(|path| before_wildcards(&path)).collect();
        paths.sort();
        paths.dedup();
        paths.truncate(limits::CHANGED_FILES);
        Some(paths)
    }
}

/// The folder that holds all that a pattern can match. Brackets and `?` are left alone, since real names have them.
fn before_wildcards(path: &str) -> String {
    path.split('/').take_while(|part| !part.contains('*')).collect::<Vec<_>>().join("/")
}

impl Transition<'_> {
    /// Takes the plan's files, or else makes the task wait. Returns whether the job may start.
    pub(super) fn hold_files(&mut self, conflicts: &[(FileConflict, TaskSummary)]) -> bool {
        let Some(paths) = self.task.files_to_hold(self.context.settings, self.context.artefacts) else { return true };
        // A task that already has a checkpoint can no longer start from another task's work.
        let is_exempt = self.task.work.ignores_overlap || self.task.work.checkpoint.is_some();
        let (complete, active): (Vec<_>, Vec<_>) =
            conflicts.iter().filter(|_| !is_exempt).partition(|(_, other)| other.state == TaskState::Complete);
        self.task.work.conflicts = active.into_iter().map(|(conflict, _)| conflict.clone()).collect();
        if !self.task.work.conflicts.is_empty() {
            self.task.work.held_plan.clear();
            return !self.wait_for_others();
        }
        for (conflict, other) in complete {
            if self.build_on(other) {
                let what =
                    format!("It starts from the work of task {}, which also changed {}", other.id, conflict.path);
                self.record("overlap_found", drover::text::printable(&what)).with("task", other.id);
            }
        }
        self.task.work.held_plan.clone_from(&self.task.plan_digest);
        self.effects.push(Effect::HoldFiles(paths));
        true
    }

    /// Lets go of the plan's files as the task ends, unless others may still need to find its work.
    pub(super) fn release_files(&mut self) {
        let has_unmerged_work = self.context.settings.forge.is_none() && self.task.work.delivered_commit.is_some();
        if !(self.task.status == Status::Complete && has_unmerged_work) {
            self.task.work.held_plan.clear();
        }
    }

    /// Drops the conflicts that have ended. The next claim searches for conflicts again, so this only ends the wait.
    pub(super) fn check_conflicts(&mut self, states: &DependencyStates) {
        for conflict in std::mem::take(&mut self.task.work.conflicts) {
            match states.found.get(&Dependency::Task(conflict.task)) {
                Some(other) if other.state == TaskState::Complete => self.end_wait_for(other),
                Some(other) if !ends_wait(Code::AwaitingOverlap, other.state, other.holds_files) => {
                    self.task.work.conflicts.push(conflict);
                }
                _ => {
                    let what = format!("Task {} is no longer at work on {}", conflict.task, conflict.path);
                    self.record("wait_ended", what).with("task", conflict.task);
                }
            }
        }
        self.enqueue();
    }
}
