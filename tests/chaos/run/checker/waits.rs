//! Tasks that come after others, or plan the same file, keep their turn. `proceed` excuses a task from both.

use std::time::SystemTime;

use drover::v1::{Event, Job};
use git2::{Oid, Repository};

use super::{Checker, Rule, Story, time};

/// As in `agent.sh`: tasks plan the same file if their ids are equal modulo this.
const AREAS: u64 = 2;

impl Story {
    fn events_of(&self, kind: &str) -> impl Iterator<Item = &Event> {
        self.events.iter().filter(move |event| event.kind == kind)
    }

    fn directives(&self) -> impl Iterator<Item = &str> {
        self.events_of("directive").map(|event| event.details["directive"].as_str())
    }

    fn delivered_commits(&self) -> impl Iterator<Item = Oid> {
        self.events_of("delivered").map(|event| event.details["commit"].parse().unwrap())
    }

    /// Its project and file, and when it was at work on that. None if anything may have made it let go meanwhile.
    fn hold(&self) -> Option<((&str, u64), SystemTime, SystemTime)> {
        let has_plan = self.task.phases.iter().any(|phase| phase.name == "plan");
        let is_undisturbed =
            self.directives().all(|verb| verb == "approve") && self.events_of("task_blocked").next().is_none();
        let first = self.jobs.iter().find(|job| job.phase == "implement").filter(|_| has_plan && is_undisturbed)?;
        let file = (self.task.project.as_str(), self.task.id.parse::<u64>().unwrap() % AREAS);
        Some((file, time(first.start_time), time(self.jobs.last()?.end_time)))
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
        self.built_on(story, earlier, remote);
    }

    pub(super) fn overlaps(&mut self, story: &Story, stories: &[Story], remote: &Repository) {
        let Some((file, start, _)) = story.hold() else { return };
        for other in stories.iter().filter(|other| other.task.id != story.task.id) {
            let Some((_, from, until)) = other.hold().filter(|(held, ..)| *held == file) else { continue };
            self.require(!(from..until).contains(&start), Rule::TurnsKept, story, || {
                format!("it began to implement while task {} held its file", other.task.id)
            });
            if (time(story.task.create_time)..=start).contains(&until) {
                self.count("waits/overlaps", 1);
                self.built_on(story, other, remote);
            }
        }
    }

    fn built_on(&mut self, story: &Story, earlier: &Story, remote: &Repository) {
        for commit in story.delivered_commits().filter(|_| earlier.task.project == story.task.project) {
            let holds = earlier.delivered_commits().any(|work| remote.graph_descendant_of(commit, work).unwrap());
            self.require(holds, Rule::TurnsKept, story, || {
                format!("{commit} lacks the work of task {}", earlier.task.id)
            });
        }
    }
}
