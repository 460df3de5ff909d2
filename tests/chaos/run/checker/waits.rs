//! Tasks that come after others, or plan the same file, keep their turn. `proceed` excuses a task from both.

use drover::v1::{Event, Job};
use git2::Repository;

use super::{Checker, Rule, Story, commits::descends, time};

/// As in `agent.sh`: tasks plan the same file if their ids are equal modulo this.
const AREAS: u64 = 2;

impl Story {
    pub(super) fn events_of(&self, kind: &str) -> impl Iterator<Item = &Event> {
        self.events.iter().filter(move |event| event.kind == kind)
    }

    fn directives(&self) -> impl Iterator<Item = &str> {
        self.events_of("directive").map(|event| event.details["directive"].as_str())
    }

    fn delivered_commits(&self) -> impl Iterator<Item = &str> {
        self.events_of("delivered").map(|event| event.details["commit"].as_str())
    }

    /// Its project and the file of its plan. None if it has no plan, or anything may have made it let go meanwhile.
    fn held_file(&self) -> Option<(&str, u64)> {
        let has_plan = self.task.phases.iter().any(|phase| phase.name == "plan");
        let is_undisturbed =
            self.directives().all(|verb| verb == "approve") && self.events_of("task_blocked").next().is_none();
        (has_plan && is_undisturbed).then(|| (self.task.project.as_str(), self.task.id.parse::<u64>().unwrap() % AREAS))
    }

    fn was_created_before_the_end_of(&self, other: &Self) -> bool {
        other.events_of("task_completed").any(|end| time(self.task.create_time) < time(end.time))
    }

    fn builds_on(&self, earlier: &Self, remote: &Repository) -> bool {
        let holds = |commit| earlier.delivered_commits().any(|work| descends(remote, commit, work));
        self.delivered_commits().all(holds)
    }
}

impl Checker {
    /// `story` was submitted to come after `earlier`.
    pub(super) fn dependency(&mut self, story: &Story, earlier: &Story, remote: &Repository) {
        if story.directives().any(|verb| verb == "proceed") {
            return;
        }
        self.count("waits/dependencies", 1);
        let completion = earlier.events_of("task_completed").next().map(|event| time(event.time));
        let is_in_turn = |job: &Job| completion.is_some_and(|completion| completion <= time(job.start_time));
        self.require(story.jobs.iter().all(is_in_turn), Rule::TurnsKept, story, || {
            format!("it ran before task {} was complete", earlier.task.id)
        });
        let has_its_work = earlier.task.project != story.task.project || story.builds_on(earlier, remote);
        self.require(has_its_work, Rule::TurnsKept, story, || format!("it lacks the work of task {}", earlier.task.id));
    }

    /// Judged by commits, not by times: a job's start is stamped before its claim looks for rivals.
    pub(super) fn overlaps(&mut self, story: &Story, stories: &[Story], remote: &Repository) {
        let Some(file) = story.held_file() else { return };
        for other in stories.iter().filter(|other| other.task.id < story.task.id && other.held_file() == Some(file)) {
            if story.was_created_before_the_end_of(other) && other.was_created_before_the_end_of(story) {
                self.count("waits/overlaps", 1);
                let took_turns = story.builds_on(other, remote) || other.builds_on(story, remote);
                self.require(took_turns, Rule::TurnsKept, story, || {
                    format!("it changed a file beside task {}, and neither has the other's work", other.task.id)
                });
            }
        }
    }
}
