//! A race delivers all of its winner's work and none of a loser's, and a candidate itself delivers nothing.

use std::collections::HashMap;

use drover::v1::{Outcome, TaskState};
use git2::Repository;

use super::{Checker, Rule, Runs, Story, commits::file};

impl Story {
    /// The tasks of all its candidates.
    pub fn candidates(&self) -> impl Iterator<Item = &str> {
        self.events_of("race_started").flat_map(|event| event.details["tasks"].split(", "))
    }

    /// The task of each race's winner, by the round.
    pub(super) fn winners(&self) -> HashMap<i32, &str> {
        let (mut tasks, mut winners) = ("", HashMap::new());
        for event in &self.events {
            match event.kind.as_str() {
                "race_started" => tasks = &event.details["tasks"],
                "race_decided" => {
                    let number: usize = event.details["winner"].parse().unwrap();
                    winners.extend(tasks.split(", ").nth(number - 1).map(|task| (event.round, task)));
                }
                _ => {}
            }
        }
        winners
    }
}

impl Checker {
    pub(super) fn races(&mut self, story: &Story, stories: &[Story], runs: &HashMap<&str, Runs>, remote: &Repository) {
        let of = |id: &str| stories.iter().find(|other| other.task.id == id).unwrap();
        for candidate in story.candidates().map(of) {
            self.count("races/candidates", 1);
            let has_pushed = candidate.jobs.iter().any(|job| job.phase == "deliver");
            self.require(!has_pushed, Rule::OnlyCheckedCommits, candidate, || "a candidate has pushed".into());
        }
        let winners = story.winners();
        for event in story.events_of("delivered") {
            let Some(winner) = winners.get(&event.round).map(|id| of(id)) else { continue };
            self.count("races/delivered", 1);
            let (commit, id) = (&event.details["commit"], winner.task.id.as_str());
            let work_of = |id: &str| file(remote, commit, &format!("work-{id}.txt"));
            let succeeded = winner.jobs.iter().filter(|job| job.outcome() == Outcome::Succeeded);
            let mut own_runs = succeeded.filter_map(|job| runs[id].get(&job.number));
            let is_whole = work_of(id).is_some_and(|work| own_runs.all(|run| work.contains(run)));
            self.require(is_whole && winner.task.state() == TaskState::Complete, Rule::NothingLost, story, || {
                format!("{commit} lacks work of its winner, task {id}, or that did not finish")
            });
            for loser in story.candidates().filter(|other| winners.values().all(|winner| winner != other)) {
                self.require(work_of(loser).is_none(), Rule::Fenced, story, || {
                    format!("{commit} holds the work of task {loser}, which lost")
                });
            }
        }
    }
}
