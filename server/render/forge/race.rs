//! What the status comment and the pull request say of a race.

use super::escape::inline;
use crate::server::model::{RaceCandidate, Task};

/// Lists why the winner won, and then the candidates. It is empty if the round has no race.
pub(super) fn race_section(task: &Task) -> String {
    let Some(race) = &task.work.race else { return String::new() };
    let reasons = race.outcome.iter().flat_map(|outcome| &outcome.reasons).cloned();
    let candidate = |RaceCandidate { number, task, agent, .. }: &RaceCandidate| {
        format!("Candidate {number} is drover task {task}, by `{agent}`.")
    };
    reasons.chain(race.candidates.iter().map(candidate)).map(|line| format!("- {}\n", inline(&line))).collect()
}
