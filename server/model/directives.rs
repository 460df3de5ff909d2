//! Which directives a task allows, what they rest on, and what they would do. Clients read all that from the API.

use drover::{directive::Verb, settings::PhaseKind, v1::TaskState};
use sha2::{Digest, Sha256};
use strum::VariantArray;

use super::{CandidateState, Code, MergeBlocker, Protected, Status, Task, Wait};

/// An approval's digest is as short as a plan's, so that a person can type it.
const DIGITS_SHOWN: usize = 16;

impl Task {
    pub fn allows(&self, verb: Verb) -> bool {
        use TaskState::{Blocked, Paused, Queued, Running, Waiting};
        let state = self.state();
        match verb {
            _ if self.candidacy.is_some() => false,
            Verb::Pick => self.work.race.as_ref().is_some_and(|race| {
                !self.work.has_expired && race.candidates.iter().any(|candidate| candidate.checkpoint.is_some())
            }),
            Verb::Approve if self.awaits_merge_approval() => !self.paused,
            Verb::Approve => {
                self.reason().is_some_and(|it| matches!(it.code, Code::AwaitingApproval | Code::ProtectedPath))
            }
            Verb::Proceed => self.reason().is_some_and(|reason| reason.code.concerns_others()),
            Verb::Reply | Verb::Replan | Verb::Cancel => !self.has_ended(),
            Verb::Retry if state == Running => {
                self.open_race().is_some_and(|race| race.has_one(CandidateState::Failed))
            }
            Verb::Retry => state == Blocked,
            Verb::Refine => matches!(state, Blocked | Paused | Waiting),
            Verb::Restart => !matches!(state, Queued | Running),
            Verb::Pause => matches!(state, Queued | Running | Waiting),
            Verb::Resume => state == Paused,
        }
    }

    pub fn allowed_directives(&self) -> Vec<String> {
        Verb::VARIANTS.iter().filter(|verb| self.allows(**verb)).map(Verb::to_string).collect()
    }

    /// Whether a bulk directive applies only if its filter names the task's reason. Someone who approves many plans has
    /// not read any task's changes to CI files or tests.
    pub fn needs_own_approval(&self, verb: Verb) -> bool {
        verb == Verb::Approve && (self.is_blocked_on_protected() || self.awaits_merge_approval())
    }

    /// Someone who restarts many tasks does not mean the ended ones.
    pub fn allows_in_bulk(&self, verb: Verb) -> bool {
        self.allows(verb) && !self.has_ended() && !self.needs_own_approval(verb) && verb != Verb::Pick
    }

    pub fn bulk_directives(&self) -> Vec<String> {
        Verb::VARIANTS.iter().filter(|verb| self.allows_in_bulk(**verb)).map(Verb::to_string).collect()
    }

    /// Whether only a person's approval keeps drover from merging the pull request.
    pub fn awaits_merge_approval(&self) -> bool {
        let blocker = self.pull.as_ref().and_then(|pull| pull.published.merge_blocker);
        self.status == Status::Waiting(Wait::Merge) && blocker == Some(MergeBlocker::TestsWeakened)
    }

    pub fn protected(&self) -> Option<&Protected> {
        self.work.change.as_ref()?.protected.as_ref()
    }

    pub fn is_blocked_on_protected(&self) -> bool {
        matches!(&self.status, Status::Blocked(block) if block.code == Code::ProtectedPath)
    }

    /// Identifies what an approval would cover: the commit, the protected files or the plan.
    pub fn approval_digest(&self) -> &str {
        if let Some(commit) = self.commit().filter(|_| self.awaits_merge_approval()) {
            return commit.get(..DIGITS_SHOWN).unwrap_or(commit);
        }
        self.protected().filter(|_| self.is_blocked_on_protected()).map_or(&self.plan_digest, Protected::short_digest)
    }

    /// Identifies what a person decides on. It stays the same while the task merely moves from job to job, and while
    /// drover merges the base into a pull request that nobody has to approve.
    pub fn decision_digest(&self) -> String {
        // The count of jobs tells apart two stops with the same words.
        let awaited = match &self.status {
            Status::Waiting(Wait::Approval) => format!("plan {}", self.plan_digest),
            Status::Waiting(Wait::Merge) if self.awaits_merge_approval() => format!("merge {}", self.approval_digest()),
            Status::Blocked(block) => format!("blocked {} {} {}", self.jobs, block.code, block.what),
            Status::Complete | Status::Cancelled => "ended".into(),
            _ => String::new(),
        };
        // A pick before the race is decided closes no pull request, and one after it may.
        let awaited = if self.undecided_race().is_some() { format!("racing {awaited}") } else { awaited };
        let pull = self.pull.as_ref().map_or(0, |pull| pull.number.0);
        let digest = Sha256::digest(format!("{} {} {pull} {awaited}", self.id, self.round));
        hex::encode(&digest[..DIGITS_SHOWN / 2])
    }

    /// The phase that writes another plan when a person replies to one.
    pub fn planner(&self) -> Option<usize> {
        self.position(PhaseKind::Plan).or(self.position(PhaseKind::Refine))
    }

    pub fn reply_effect(&self) -> &'static str {
        let is_past_implement = self.position(PhaseKind::Implement).is_some_and(|at| at < self.current);
        match self.status {
            _ if !self.allows(Verb::Reply) => "",
            Status::Waiting(Wait::Approval) if self.planner().is_some() => {
                "The agent plans again with your text, and the new plan needs approval."
            }
            _ if self.work.race.as_ref().is_some_and(|race| race.deciding_phase.is_some()) => {
                "The race's winner goes back to implement with your text, and is then checked again."
            }
            _ if self.undecided_race().is_some() => {
                "Each candidate that has not finished gets your text. A winner that lacked it goes back to implement."
            }
            Status::Blocked(_) if !self.open_questions.is_empty() => {
                "The phase that asked runs again, with your text as the answer to its questions."
            }
            _ if is_past_implement => "The task goes back to implement with your text, and is then checked again.",
            Status::Blocked(_) => "The blocked phase runs again with your text.",
            _ => "The next agent that plans or implements gets your text.",
        }
    }

    /// Whether the task stopped with nothing to change, which is a usual end for a recurring task.
    pub fn found_nothing(&self) -> bool {
        matches!(&self.status, Status::Blocked(block) if block.code == Code::NoChange)
            && self.work.delivered_commit.is_none()
    }
}

impl Protected {
    pub fn short_digest(&self) -> &str {
        self.digest.get(..DIGITS_SHOWN).unwrap_or(&self.digest)
    }
}
