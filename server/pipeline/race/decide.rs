//! Decides a race once no candidate is at work: by the ranking, then by each other's tests, and only then by a judge.

use drover::{
    artefact::{Judgement, RaceTests},
    settings::{PhaseKind, RACE_JUDGE, RACE_TESTS},
    v1,
};

use super::{super::clean_text, Transition};
use crate::server::model::{Block, CandidateState, Checkpoint, Code, Phase, Race, Status, Task, name_candidates};

impl Task {
    /// The candidates that the current job compares.
    pub fn rivals(&self) -> Vec<v1::Rival> {
        let rivals = match (self.phase().kind, &self.work.race) {
            (PhaseKind::RaceTests, Some(race)) => race.finalists(),
            (PhaseKind::RaceJudge, Some(race)) => race.leaders(),
            _ => Vec::new(),
        };
        let rival = rivals.into_iter().map(|candidate| v1::Rival {
            number: candidate.number,
            checkpoint: candidate.checkpoint.as_ref().map(Checkpoint::to_proto),
            check_seconds: candidate.check_seconds,
        });
        rival.collect()
    }
}

impl Transition<'_> {
    pub(super) fn decide_if_all_have_stopped(&mut self) {
        let Some(race) = self.task.open_race() else { return };
        if race.has_one(CandidateState::Queued) || race.has_one(CandidateState::Running) {
            return;
        }
        let finalists = race.finalists();
        if finalists.is_empty() {
            self.fail_race(&race.clone());
        } else if finalists.len() > 1 && self.context.settings.evidence && finalists.iter().any(|it| it.may_add_tests())
        {
            self.begin_deciding(RACE_TESTS, PhaseKind::RaceTests);
        } else {
            self.judge_if_level();
        }
    }

    fn begin_deciding(&mut self, name: &str, kind: PhaseKind) {
        let phase = Phase { name: name.into(), kind, reuse: false, skipped: false };
        self.task.work.race.get_or_insert_default().deciding_phase = Some(phase);
        self.reset_tries();
        self.enqueue();
    }

    pub(in super::super) fn take_race_tests(&mut self, tests: RaceTests) {
        let race = self.task.work.race.get_or_insert_default();
        let finalists: Vec<u32> = race.finalists().iter().map(|candidate| candidate.number).collect();
        for candidate in &mut race.candidates {
            let results = |passed: bool| {
                let runs = tests.runs.iter().filter(|run| run.candidate == candidate.number && run.passed == passed);
                finalists.iter().copied().filter(|other| runs.clone().any(|run| run.tests_of == *other)).collect()
            };
            (candidate.passes_tests_of, candidate.fails_tests_of) = (results(true), results(false));
        }
        race.notes.extend(tests.notes.iter().take(finalists.len()).map(|note| clean_text(note)));
        self.judge_if_level();
    }

    fn judge_if_level(&mut self) {
        match self.task.work.race.get_or_insert_default().leaders()[..] {
            [only] => {
                let number = only.number;
                self.declare_winner(number, "by its checks and evidence.");
            }
            _ => self.begin_deciding(RACE_JUDGE, PhaseKind::RaceJudge),
        }
    }

    pub(in super::super) fn take_judgement(&mut self, Judgement { winner, reason }: Judgement) {
        self.declare_winner(winner, &format!("by the judge's choice. The judge says: {}", clean_text(&reason)));
    }

    /// Goes on without the phase that is deciding the race, and returns whether there was one. Every finalist has
    /// passed its checks and the winner is still reviewed, so a person need not be asked.
    pub(in super::super) fn skip_deciding_phase(&mut self, why: &str) -> bool {
        let (kind, why) = (self.task.phase().kind, why.split_whitespace().collect::<Vec<_>>().join(" "));
        let Some(race) = self.task.work.race.as_mut().filter(|race| race.deciding_phase.is_some()) else {
            return false;
        };
        if kind == PhaseKind::RaceTests {
            race.notes.push(format!("The candidates could not be run against each other's tests: {why}"));
            self.judge_if_level();
        } else {
            race.notes.push(format!("The judge named no candidate: {why}"));
            let smallest = race.leaders().into_iter().min_by_key(|it| it.changed_lines()).map_or(0, |it| it.number);
            self.declare_winner(smallest, "as the smallest change among those that are level.");
        }
        true
    }

    fn declare_winner(&mut self, number: u32, how: &str) {
        let race = self.task.work.race.clone().unwrap_or_default();
        let level: Vec<u32> = race.leaders().iter().map(|candidate| candidate.number).collect();
        let winner = race.candidate(number).cloned().unwrap_or_default();
        let mut reasons = vec![format!("Candidate {number} won {how}")];
        reasons
            .extend((level.len() > 1).then(|| format!("Checks and evidence left {} level.", name_candidates(&level))));
        reasons.extend(race.candidates.iter().filter_map(|other| other.why_behind(&winner)));
        reasons.extend(race.notes);
        self.go_on_with(number, reasons, "", true);
    }

    /// Blocks the task with its candidates' reason if they share one that has its own remedy.
    fn fail_race(&mut self, race: &Race) {
        let failed = self.candidates.iter().filter(|it| race.candidates.iter().any(|own| own.task == it.task.id));
        let mut questions: Vec<String> = failed.clone().flat_map(|it| it.task.open_questions.clone()).collect();
        questions.dedup();
        let blocks: Vec<Block> = failed
            .filter_map(|it| if let Status::Blocked(block) = &it.task.status { Some(block.clone()) } else { None })
            .collect();
        let all_are = |code: Code| !blocks.is_empty() && blocks.iter().all(|block| block.code == code);
        if !questions.is_empty() {
            return self.block_on_questions(questions);
        }
        if all_are(Code::ChecksFailed) && self.try_afresh("No candidate passed the checks") {
            return;
        }
        let shared = blocks.first().map(|block| block.code).filter(|code| all_are(*code));
        let code = shared.filter(|code| !matches!(code, Code::ChecksFailed | Code::TriesSpent));
        let lines =
            race.candidates.iter().map(|it| format!("\nCandidate {} (task {}): {}", it.number, it.task, it.failure));
        self.block(
            code.unwrap_or(Code::RaceFailed),
            &format!("No candidate has finished.{}", lines.collect::<String>()),
        );
    }
}
