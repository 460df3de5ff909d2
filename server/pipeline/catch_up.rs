//! Brings a pull request up to date with its base, with no agent. The task passes through its phases again: implement
//! only merges the base, the checks run on the result, and every other agent's phase is skipped.

use super::Transition;
use crate::server::model::{Cause, Change, Code, Feedback};

const CONFLICT: &str = "The pull request conflicts with its base, which is now merged into your files. \
                        Resolve the conflicts so that both sides' changes still do what they were meant to.";

impl Transition<'_> {
    /// `is_approved` says that a person has approved the present commit in a review.
    pub(super) fn catch_up(&mut self, why: &str, is_approved: bool) {
        if is_approved {
            self.task.work.approved_commit = self.task.commit().cloned();
        }
        if let Some(pull) = &mut self.task.pull {
            // The merge must be cleared anew, and the code host's queue takes no push.
            pull.queue.take_if(|entry| entry.is_on_host);
            pull.queue.iter_mut().for_each(|entry| entry.clear_time = None);
        }
        self.record("base_merge", format!("{why}, so drover merges the base and checks the result"));
        self.go_to_implement();
        self.task.work.is_catching_up = true;
        self.enqueue();
    }

    /// Takes the merge as the round's commit. Reviews, evidence and a person's approval concern the task's own change,
    /// so they carry over.
    pub(super) fn accept_base_merge(&mut self, merged: Change) {
        let earlier = self.task.commit().cloned();
        let work = &mut self.task.work;
        if work.approved_commit == earlier {
            work.approved_commit = Some(merged.commit.clone());
        }
        work.verification = Default::default();
        let is_empty = merged.files_changed == 0;
        work.change = Some(merged);
        if is_empty {
            self.go_to(self.task.current);
            return self.block(Code::NoChange, "The base already holds all that the pull request changes.");
        }
        self.complete_phase();
    }

    /// Moves on to the next phase that runs no agent.
    pub(super) fn go_on_catching_up(&mut self, next: usize) {
        let phases = &self.task.phases;
        self.go_to((next..phases.len()).find(|at| !phases[*at].kind.runs_agent()).unwrap_or(phases.len() - 1));
        self.task.work.is_catching_up = true;
        self.enqueue();
    }

    pub(super) fn revise_for_conflict(&mut self) {
        self.task.work.merge_base = true;
        self.revise_for(vec![conflict()]);
    }

    /// Tells the agent why checks that passed before now fail.
    pub(super) fn explain_failed_merge(&self, feedback: Feedback) -> Feedback {
        let why = "Your change passed the checks alone, but fails them now that the newest base is merged into it.";
        let text = if self.task.work.is_catching_up { format!("{why}\n\n{}", feedback.text) } else { feedback.text };
        Feedback { text, ..feedback }
    }
}

pub(super) fn conflict() -> (Cause, String) {
    (Cause::Conflict, CONFLICT.into())
}
