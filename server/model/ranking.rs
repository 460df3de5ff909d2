//! Ranks a race's candidates by what drover found out itself, and puts the differences into words.

use std::cmp::Reverse;

use drover::artefact::NewTests;

use super::{CandidateState, Race, RaceCandidate, Verification};

/// The fields are compared in this order, and more is better.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
struct Rank {
    has_finished: bool,
    has_passed_a_check: bool,
    keeps_tests: bool,
    failed_rivals: Reverse<usize>,
    proof: Proof,
}

/// How well a candidate's own new tests show that its change is needed.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Proof {
    None,
    FailToBuild,
    Fail,
}

impl RaceCandidate {
    fn rank(&self) -> Rank {
        let evidence = self.evidence.clone().unwrap_or_default();
        Rank {
            has_finished: self.state == CandidateState::Finished,
            has_passed_a_check: self.verification == Verification::Passed,
            keeps_tests: evidence.concerns().is_empty(),
            failed_rivals: Reverse(self.fails_tests_of.len()),
            proof: match evidence.new_tests {
                NewTests::FailWithoutChange if evidence.new_tests_fail_to_build => Proof::FailToBuild,
                NewTests::FailWithoutChange => Proof::Fail,
                _ => Proof::None,
            },
        }
    }

    pub fn changed_lines(&self) -> i32 {
        self.change.as_ref().map_or(0, |change| change.insertions.saturating_add(change.deletions))
    }

    pub fn may_add_tests(&self) -> bool {
        self.evidence.as_ref().is_some_and(|evidence| evidence.new_tests != NewTests::None)
    }

    /// Says what first ranks this candidate below `winner`, if anything does.
    pub fn why_behind(&self, winner: &Self) -> Option<String> {
        let (own, best) = (self.rank(), winner.rank());
        let why = if own >= best {
            return None;
        } else if !own.has_finished {
            format!("did not finish: {}", self.failure.lines().next().unwrap_or("it was stopped."))
        } else if own.has_passed_a_check != best.has_passed_a_check {
            "changes only files that no check applies to.".into()
        } else if own.keeps_tests != best.keeps_tests {
            format!("weakens the tests. {}", self.evidence.clone().unwrap_or_default().concerns().join(" "))
        } else if own.failed_rivals != best.failed_rivals {
            let winners = match &winner.fails_tests_of[..] {
                [] => "none".into(),
                some => format!("only those of {}", name_candidates(some)),
            };
            format!("fails the new tests of {}, and the winner fails {winners}.", name_candidates(&self.fails_tests_of))
        } else if own.proof == Proof::FailToBuild {
            "has new tests that only fail to build without its change, while the winner's run and fail.".into()
        } else {
            "has no new test that fails without its change, and the winner has.".into()
        };
        Some(format!("Candidate {} {why}", self.number))
    }
}

impl Race {
    /// The finished candidates that nothing but each other's tests and their own can separate.
    pub fn finalists(&self) -> Vec<&RaceCandidate> {
        self.best_by(|rank| Rank { failed_rivals: Reverse(0), proof: Proof::None, ..rank })
    }

    /// The finished candidates that nothing but a judge can separate.
    pub fn leaders(&self) -> Vec<&RaceCandidate> {
        self.best_by(|rank| rank)
    }

    /// The candidate whose work stands for the task's until the race is decided.
    pub fn furthest(&self) -> Option<&RaceCandidate> {
        let progress = |it: &&RaceCandidate| (it.rank(), it.change.is_some(), it.checkpoint.is_some());
        self.candidates.iter().rev().max_by_key(progress)
    }

    fn best_by(&self, key: impl Fn(Rank) -> Rank) -> Vec<&RaceCandidate> {
        let best = self.candidates.iter().map(|candidate| key(candidate.rank())).max();
        let best = best.filter(|best| best.has_finished);
        self.candidates.iter().filter(|candidate| Some(key(candidate.rank())) == best).collect()
    }
}

/// Such as "candidate 2", or "candidates 1, 2 and 4".
pub fn name_candidates(numbers: &[u32]) -> String {
    let words: Vec<String> = numbers.iter().map(u32::to_string).collect();
    match words.split_last() {
        Some((last, others)) if !others.is_empty() => format!("candidates {} and {last}", others.join(", ")),
        _ => format!("candidate {}", words.concat()),
    }
}
