//! Makes one candidate's work the task's own, whether the race or a person has chosen it.

use drover::artefact;

use super::Transition;
use crate::server::model::{
    Checkpoint, Code, Conversation, Effect, Phase, RaceOutcome, Refusal, RoundState, Status, TaskId, Verification,
};

impl Transition<'_> {
    /// Carries out the `pick` directive. A decided race may have a pushed branch, which is never overwritten, and
    /// revisions, which are never dropped, so the pick then begins a new round.
    pub(in super::super) fn pick(&mut self, number: &str, author: &str) -> Result<(), Refusal> {
        let (id, race) = (self.task.id, self.task.work.race.clone().unwrap_or_default());
        let refuse = |why: String| Err(Refusal::NotAllowed(format!("cannot pick for task {id}: {why}")));
        let Some(picked) = number.parse().ok().and_then(|number| race.candidate(number)) else {
            return refuse(format!("name a candidate from 1 to {}; see `drover show {id}`", race.candidates.len()));
        };
        let is_over = race.outcome.is_some() || self.task.has_ended();
        match self.candidate_mut(picked.task).map(|candidate| &candidate.task) {
            _ if race.outcome.as_ref().is_some_and(|outcome| outcome.winner == Some(picked.number)) => {
                return refuse(format!("it has gone on with candidate {number} already"));
            }
            Some(task) if task.live_job().is_some_and(|job| task.writes_files(job)) => {
                return refuse(format!("candidate {number} is at work; wait for it, or `drover pause {id}` first"));
            }
            Some(task) if task.work.checkpoint.is_some() => {}
            _ => return refuse(format!("candidate {number} has no work")),
        }
        let (number, why) = (picked.number, format!("{author} picked candidate {number}"));
        if is_over {
            self.begin_round_at_implement(&why);
            self.task.work.race = Some(race);
        } else {
            self.revoke(&why);
        }
        self.task.paused = false;
        self.go_on_with(number, vec![format!("{why}.")], author, !is_over);
        Ok(())
    }

    /// Ends the race in favour of a person's own work. A worker may yet refuse that, so the task first takes the work
    /// that the person started from.
    pub(in super::super) fn end_race_by_hand(&mut self, author: &str) {
        let Some(race) = self.task.undecided_race() else { return };
        let furthest = race.furthest().filter(|it| it.checkpoint.is_some()).map(|it| it.task);
        self.end_race(None, vec![format!("{author} handed back work of their own.")], author);
        if let Some(next) = furthest.and_then(|id| self.take_work_of(id, true)) {
            self.go_to(next.min(self.task.phases.len() - 1));
        }
    }

    fn end_race(&mut self, winner: Option<u32>, reasons: Vec<String>, author: &str) {
        let race = self.task.work.race.get_or_insert_default();
        let (message, is_by_person) = (reasons.join("\n"), !author.is_empty());
        (race.deciding_phase, race.outcome) = (None, Some(RaceOutcome { winner, reasons, is_by_person }));
        self.record("race_decided", message).by(author).with("winner", winner.unwrap_or_default());
    }

    /// Ends the race, and queues the first phase that the winner's work has yet to pass.
    pub(super) fn go_on_with(&mut self, number: u32, reasons: Vec<String>, author: &str, keeps_checks: bool) {
        let race = self.task.work.race.get_or_insert_default();
        race.deciding_phase = None;
        let id = race.candidate(number).map(|shown| shown.task).unwrap_or_default();
        let Some(next) = self.take_work_of(id, keeps_checks) else {
            return self
                .block(Code::RaceFailed, &format!("The state of candidate {number}, task {id}, cannot be read."));
        };
        self.end_race(Some(number), reasons, author);
        if next < self.task.phases.len() {
            self.go_to(next);
            self.task.counts.interrupted = self.task.phase().kind.commits();
            self.enqueue();
        } else {
            self.go_to(next - 1);
            self.complete_phase();
        }
    }

    /// Makes the candidate's work the round's, and returns the position of the first phase that it has yet to pass. Its
    /// checks count only with `keeps_checks`, since a later round may have other settings.
    fn take_work_of(&mut self, id: TaskId, keeps_checks: bool) -> Option<usize> {
        let candidate = self.candidate_mut(id)?;
        // A late upload of a revoked job would replace the pack that the task now refers to.
        candidate.task.revoked_job = None;
        let (from, texts) = (candidate.task.clone(), candidate.context.artefacts);
        let lend_conversation = |it: Conversation| Conversation { transcript: candidate.lend(it.transcript), ..it };
        let last_conversation = from.work.last_conversation.clone().map(lend_conversation);
        let checkpoint = from.work.checkpoint.clone().map(|it| Checkpoint { pack: candidate.lend(it.pack), ..it });

        let (own, theirs) = (std::mem::take(&mut self.task.work), from.work.clone());
        self.task.work = RoundState {
            checkpoint,
            last_conversation,
            revises_in_conversation: theirs.revises_in_conversation,
            last_words: theirs.last_words,
            change: theirs.change,
            verification: if keeps_checks { theirs.verification } else { Verification::Pending },
            evidence: theirs.evidence.filter(|_| keeps_checks),
            feedback: theirs.feedback,
            refused_hosts: theirs.refused_hosts,
            set_aside: theirs.set_aside,
            revision_start: theirs.revision_start,
            agent_choice: theirs.agent_choice,
            base: theirs.base,
            builds_on: theirs.builds_on,
            ..own
        };
        self.task.replies_handled = from.replies_handled;
        self.task.worker.clone_from(&from.worker);
        let is_of_work = |name: &&String| {
            let is_shared = name.starts_with("plan/") || name.starts_with(artefact::ATTACHMENTS);
            (!is_shared || *name == artefact::DESCRIPTION) && (keeps_checks || !name.starts_with("review/"))
        };
        for name in from.artefacts.iter().filter(is_of_work) {
            match texts.get(name) {
                Some(text) => self.put_artefact(name, text.clone().into()),
                None => {
                    self.task.artefacts.insert(name.clone());
                    self.effects.push(Effect::CopyArtefact { from: id, name: name.clone() });
                }
            }
        }

        let passed = &from.phases[..if from.status == Status::Complete { from.phases.len() } else { from.current }];
        let has_passed = |Phase { name, kind, .. }: &&Phase| {
            kind.plans() || ((keeps_checks || kind.commits()) && passed.iter().any(|phase| phase.name == *name))
        };
        Some(self.task.phases.iter().take_while(has_passed).count())
    }
}
