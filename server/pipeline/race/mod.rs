//! Races. A task starts candidates in place of its implement job, and goes on with the work of one of them.
//!
//! A candidate's jobs change only the candidate, which leaves a note for its parent. Whatever changes the parent is
//! decided with all its candidates locked, so a directive reaches the whole race in one commit.

mod budget;
mod decide;
mod start;
mod winner;

use drover::{settings::PhaseKind, text};

use super::Transition;
use crate::server::model::{
    CandidateState, ChangeSize, Checkpoint, Effect, RaceCandidate, Status, Task, Upload, artefacts,
};

const LONGEST_FAILURE: usize = 1000;

impl Transition<'_> {
    /// Runs after every input: brings a task and its candidates into line with each other.
    pub(super) fn update_race(&mut self) {
        if let Some(candidacy) = &self.task.candidacy {
            self.effects.push(Effect::TellParent(candidacy.parent));
        }
        if !self.task.has_candidates {
            return;
        }
        self.effects.push(Effect::ClearRaceNews);
        self.charge_for_candidates();
        self.read_candidates();
        if self.task.status == Status::Racing && !self.task.paused {
            self.decide_if_all_have_stopped();
        }
        self.pass_on_state();
        self.read_candidates();
        self.wait_for_unreported_spend();
    }

    /// Takes the place of queueing the task while its candidates may still work.
    pub(super) fn resume_race(&mut self) {
        self.task.status = Status::Racing;
        self.direct_candidates(|candidate| {
            if matches!(candidate.task.status, Status::Blocked(_)) {
                candidate.retry();
            }
        });
    }

    /// Passes a reply or a retry on to each candidate that has not ended, with its new share of the budget.
    pub(super) fn direct_candidates(&mut self, directive: impl Fn(&mut Self)) {
        self.pass_on_state();
        self.share_budget();
        for candidate in self.candidates.iter_mut().filter(|candidate| !candidate.task.has_ended()) {
            (candidate.task.counts.jobs, candidate.task.counts.stuck_since) = (0, None);
            directive(candidate);
        }
    }

    /// Stops the candidates whose race is over, and gives the others what people have told their parent.
    fn pass_on_state(&mut self) {
        let parent = &self.task;
        let is_wanted =
            |task: &Task| parent.open_race().is_some_and(|it| it.candidates.iter().any(|it| it.task == task.id));
        for candidate in self.candidates.iter_mut().filter(|candidate| !candidate.task.has_ended()) {
            if !is_wanted(&candidate.task) {
                candidate.cancel("", "The race is over");
                continue;
            }
            if parent.paused {
                candidate.pause();
            }
            let task = &mut candidate.task;
            task.paused = parent.paused;
            task.replies.clone_from(&parent.replies);
            task.missing_attachments.clone_from(&parent.missing_attachments);
            task.artefacts.extend(parent.files(drover::artefact::ATTACHMENTS).cloned());
            if task.work.checkpoint.is_none() {
                task.work.builds_on.clone_from(&parent.work.builds_on);
            }
        }
    }

    /// Updates what the round's race shows of each candidate, and records those that have just stopped.
    pub(super) fn read_candidates(&mut self) {
        let Some(mut race) = self.task.work.race.take() else { return };
        for shown in &mut race.candidates {
            let before = shown.state;
            match self.candidate_mut(shown.task) {
                Some(candidate) => candidate.describe(shown),
                None if before == CandidateState::Finished => {}
                None => (shown.state, shown.failure) = (CandidateState::Failed, "Its state cannot be read.".into()),
            }
            let what = match shown.state {
                state if state == before => continue,
                CandidateState::Finished => "has finished".to_owned(),
                CandidateState::Failed => format!("has failed: {}", shown.failure),
                _ => continue,
            };
            self.record("candidate_ended", format!("Candidate {} {what}", shown.number))
                .with("candidate", shown.number)
                .with("task", shown.task);
        }
        self.task.work.race = Some(race);
    }

    /// Writes this candidate's present state into `shown`.
    fn describe(&self, shown: &mut RaceCandidate) {
        let (task, work) = (&self.task, &self.task.work);
        (shown.state, shown.failure) = match &task.status {
            Status::Complete => (CandidateState::Finished, String::new()),
            Status::Blocked(block) => (CandidateState::Failed, text::cut(&block.what, LONGEST_FAILURE).into_owned()),
            // A failed candidate is cancelled when its race ends, and the race still shows why it failed.
            Status::Cancelled if shown.state == CandidateState::Failed => (shown.state, shown.failure.clone()),
            Status::Cancelled => (CandidateState::Stopped, String::new()),
            Status::Running(_) => (CandidateState::Running, String::new()),
            _ => (CandidateState::Queued, String::new()),
        };
        shown.phase.clone_from(&task.phase().name);
        shown.cost_usd = task.spend.cost_usd;
        shown.checkpoint = work.checkpoint.clone().map(|it| Checkpoint { pack: self.lend(it.pack), ..it });
        shown.change = work.change.as_ref().map(|change| ChangeSize {
            base_commit: change.base_commit.clone(),
            commit: change.commit.clone(),
            files_changed: change.files_changed,
            insertions: change.insertions,
            deletions: change.deletions,
        });
        shown.verification = task.verification();
        shown.evidence.clone_from(&work.evidence);
        shown.check_seconds = artefacts::check_runs(task, self.context.artefacts).iter().map(|run| run.seconds).sum();
    }

    /// Lets the parent refer to one of this candidate's uploads. Retention keeps those for as long as the parent's own.
    fn lend(&self, upload: Upload) -> Upload {
        Upload { holder: Some(self.task.id), ..upload }
    }
}

/// Whether a candidate runs phases of this kind. Reviews and the push are left to the winner.
fn is_raced(kind: PhaseKind) -> bool {
    kind.commits() || kind == PhaseKind::Checks
}
