//! Formats a race as text: a line for each candidate, and why the winner won.

use drover::{
    convert::word,
    v1::{Candidate, CandidateState, Race},
};

use super::format;

pub fn candidates(race: &Race) -> String {
    race.candidates.iter().map(|candidate| line(candidate, race.winner)).collect::<Vec<_>>().join("\n")
}

fn line(candidate: &Candidate, winner: i32) -> String {
    let Candidate { number, task_id, agent, phase, change, cost_usd, .. } = candidate;
    let state = match candidate.state() {
        _ if *number == winner => "won".into(),
        CandidateState::Finished => "finished".into(),
        state => format!("{} at {phase}", word(state.as_str_name())),
    };
    let size = change.as_ref().map(|change| format!("+{} -{}", change.insertions, change.deletions));
    let tests = |verb: &str, numbers: &[i32]| {
        let numbers: Vec<String> = numbers.iter().map(i32::to_string).collect();
        (!numbers.is_empty()).then(|| format!("{verb} the tests of {}", numbers.join(" and ")))
    };
    let cost = cost_usd.map(|cost| format::cost(Some(cost), 0));
    let parts = [
        Some(state),
        size,
        tests("passes", &candidate.passes_tests_of),
        tests("fails", &candidate.fails_tests_of),
        cost,
    ];
    format!("{number}. task {task_id} ({agent}): {}", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}
