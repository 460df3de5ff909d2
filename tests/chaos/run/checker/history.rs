//! Replays a task's events: one job at a time, each ending once, and a phase completed only by its own job.

use std::collections::HashSet;

use drover::v1::{Event, TaskState};

use super::{Checker, Rule, Story};

#[derive(Default)]
struct Replay<'a> {
    started: i32,
    live: Option<&'a Event>,
    /// The phase of a job that has succeeded and has yet to complete it.
    succeeded: Option<&'a str>,
    /// Since the task last went back.
    completed: HashSet<&'a str>,
    /// Each may send the task back to plan, which no event says.
    directives: usize,
    is_paused: bool,
    end: Option<TaskState>,
}

impl<'a> Replay<'a> {
    /// Answers whether the event can follow those before it.
    fn allows(&mut self, event: &'a Event, story: &Story) -> bool {
        let detail = |key: &str| event.details.get(key).map_or("", String::as_str);
        let job = story.jobs.iter().find(|job| job.number == event.job);
        match event.kind.as_str() {
            "job_started" => {
                (self.started, self.succeeded) = (self.started + 1, None);
                let is_free = self.live.replace(event).is_none() && !self.is_paused && self.end.is_none();
                let is_listed = job.is_some_and(|job| {
                    (job.round, &job.phase, job.worker.as_str()) == (event.round, &event.phase, detail("worker"))
                });
                return is_free && is_listed && event.job == self.started;
            }
            "job_ended" => {
                self.succeeded = (detail("outcome") == "succeeded").then_some(&event.phase);
                let is_listed =
                    job.is_some_and(|job| format!("{:?}", job.outcome()).eq_ignore_ascii_case(detail("outcome")));
                return self.live.take().is_some_and(|start| start.job == event.job) && is_listed;
            }
            "phase_completed" => {
                let mut is_due = self.completed.insert(&event.phase);
                if !is_due && event.phase == "plan" && self.directives > 0 {
                    (is_due, self.directives) = (true, self.directives - 1);
                }
                return self.succeeded.take() == Some(&event.phase) && is_due;
            }
            "task_completed" => {
                let has_all = story.task.phases.iter().all(|phase| self.completed.contains(phase.name.as_str()));
                return self.end.replace(TaskState::Complete).is_none() && self.live.is_none() && has_all;
            }
            "task_cancelled" => return self.end.replace(TaskState::Cancelled).is_none() && self.live.is_none(),
            "race_decided" => self.completed.extend(["implement", "verify"]),
            "revision" => self.completed.retain(|phase| ["refine", "plan"].contains(phase)),
            "round_started" => {
                (self.completed, self.is_paused, self.end) = (HashSet::new(), false, None);
                return self.live.is_none();
            }
            "directive" => {
                self.directives += 1;
                match detail("directive") {
                    "pause" => self.is_paused = true,
                    "resume" => self.is_paused = false,
                    "refine" => (self.completed, self.is_paused) = (HashSet::new(), false),
                    _ => {}
                }
            }
            _ => {}
        }
        true
    }
}

impl Checker {
    pub(super) fn history(&mut self, story: &Story) {
        let Story { task, events, jobs, .. } = story;
        self.count("events", events.len());
        let is_whole = events.iter().map(|event| event.sequence).eq(1..=task.last_event);
        self.require(is_whole, Rule::NothingLost, story, || format!("its events are not 1 to {}", task.last_event));

        let mut replay = Replay::default();
        for event in events {
            self.require(replay.allows(event, story), Rule::PhaseEndsOnce, story, || {
                format!("event {} ({}: {}) cannot follow those before it", event.sequence, event.kind, event.message)
            });
        }
        let end = Some(task.state()).filter(|state| matches!(state, TaskState::Complete | TaskState::Cancelled));
        self.require((replay.end, replay.started as usize) == (end, jobs.len()), Rule::NothingLost, story, || {
            format!("it is {:?} with {} jobs, which its events do not say", task.state(), jobs.len())
        });
        let cancels = events.iter().filter(|event| event.message.starts_with("cancel: ")).count();
        let cancelled = events.iter().filter(|event| event.kind == "task_cancelled").count();
        self.require(cancels == cancelled || !task.race_task_id.is_empty(), Rule::NothingLost, story, || {
            format!("{cancels} cancels ended it {cancelled} times")
        });
    }
}
