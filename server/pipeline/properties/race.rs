//! A task's candidates, each in a `World` of its own, and what must hold between them and their parent.

use drover::{
    directive::{Directive, Verb},
    v1::{self, Outcome},
};

use super::world::{Act, Work, World};
use crate::server::{
    model::{Decision, Status, Task, TaskId},
    pipeline::Input,
};

pub const CLAIM: usize = 0;
pub const SUCCEED: usize = 1;
pub const EXPIRE: usize = 2;
pub const CANDIDATE_ACTS: [Act; 12] = [
    Act::Claim,
    Act::Succeed(Work::Good),
    Act::Expire,
    Act::Succeed(Work::RaisesObjection),
    Act::Succeed(Work::Protected),
    Act::Succeed(Work::WrongCommit),
    Act::End(Outcome::Failed, v1::Refusal::Unspecified),
    Act::End(Outcome::Stopped, v1::Refusal::Unspecified),
    Act::End(Outcome::Refused, v1::Refusal::BudgetSpent),
    Act::Checkpoint,
    Act::EndedJobReports(0),
    Act::Direct(Verb::Restart, false),
];

pub fn decides_race(lease: &v1::Lease) -> bool {
    lease.source.as_ref().is_some_and(|source| !source.rivals.is_empty())
}

impl World {
    pub fn new_candidate_ids(&self) -> Vec<TaskId> {
        (0..self.task.candidates_to_start(&self.settings)).map(|at| TaskId(100 * self.serial + i64::from(at))).collect()
    }

    /// Does these acts on each of the newest candidates, and lets the parent look.
    pub fn act_on_race(&mut self, acts: [usize; 2]) {
        for which in 0..self.candidates.len().min(3) {
            acts.into_iter().for_each(|act| self.act(Act::Candidate(which, act)));
            self.act(Act::RaceNews);
        }
    }

    pub fn act_on_candidate(&mut self, which: usize, act: usize) {
        let Some(candidate) = self.candidates.iter_mut().rev().nth(which) else { return };
        (candidate.now, candidate.serial) = (self.now, self.serial - 1);
        candidate.settings = self.settings.clone();
        candidate.act(CANDIDATE_ACTS[act]);
        self.base_of.extend(candidate.base_of.clone());
    }

    pub fn pick(&mut self) {
        let number = 1 + self.serial as u32 % 3;
        let directive = Directive { text: number.to_string(), ..Directive::new(Verb::Pick) };
        if self.apply(Input::Directive { directive, author: "ann".into(), issue_is_taken: false }) {
            let picked = self.task.work.race.as_ref().unwrap().candidate(number).unwrap();
            assert_eq!(self.task.work.checkpoint, picked.checkpoint, "a pick took other work");
        }
    }

    pub fn commit_race(&mut self, decisions: Vec<Decision>, before: &Task) {
        for decision in decisions {
            if self.candidates.iter().all(|known| known.task.id != decision.task.id) {
                let new = self.candidates.push_mut(Self::empty(self.settings.clone()));
                (new.task.id, new.unhandled_replies) = (decision.task.id, self.unhandled_replies.clone());
            }
            self.candidates.iter_mut().find(|known| known.task.id == decision.task.id).unwrap().commit(decision);
        }
        for Self { task, .. } in self.candidates.iter().filter(|candidate| !candidate.task.has_ended()) {
            let race = self.task.open_race().expect("a candidate outlived its race");
            assert!(race.candidates.iter().any(|own| own.task == task.id), "a candidate of another round is live");
            assert_eq!(task.paused, self.task.paused);
            assert!(task.pull.is_none() && task.work.delivered_commit.is_none());
        }
        let spent: f64 = self.candidates.iter().filter_map(|candidate| candidate.task.spend.cost_usd).sum();
        assert!(self.task.spend.cost_usd.unwrap_or_default() >= spent, "a candidate's spend is not the task's");

        let outcome_of = |task: &Task| task.work.race.as_ref()?.outcome.clone();
        let Some(outcome) = outcome_of(&self.task).filter(|now| Some(now) != outcome_of(before).as_ref()) else {
            return;
        };
        let Some(id) = self.task.work.checkpoint.as_ref().and_then(|checkpoint| checkpoint.pack.holder) else { return };
        let winner = self.candidates.iter().find(|candidate| candidate.task.id == id).unwrap();
        assert!(winner.task.status == Status::Complete || outcome.is_by_person, "a failed candidate won");
        // From here on, what the winner was given and what was found of its commits count for the task.
        self.unhandled_replies.clone_from(&winner.unhandled_replies);
        self.unapproved.extend(winner.unapproved.clone());
        self.vouched.extend(winner.vouched.clone());
    }
}
