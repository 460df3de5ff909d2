//! The cheap form of a race: when the revisions are spent, another agent or model starts again from the plan, once.

use drover::settings::AgentChoice;

use super::Transition;
use crate::server::model::RoundState;

impl Transition<'_> {
    /// Begins the fresh try, if the settings ask for one and the task may have it. Returns whether it did. Work that a
    /// person has had a hand in, or could have seen on the remote, is not set aside without them.
    pub(super) fn try_afresh(&mut self, why: &str) -> bool {
        let work = &self.task.work;
        let was_picked = work.race.iter().flat_map(|race| &race.outcome).any(|outcome| outcome.is_by_person);
        let is_unseen = work.delivered_commit.is_none() && work.handed_back.is_none() && !was_picked;
        let is_first = work.agent_choice != Some(AgentChoice::FreshTry) && self.task.candidacy.is_none();
        if self.context.settings.fresh_try.is_none() || !is_unseen || !is_first {
            return false;
        }
        let (jobs, paused) = (self.task.counts.jobs, self.task.paused);
        self.record("fresh_try", format!("{why}\nDrover tries once more from the plan, with `fresh_try`."));
        self.begin_round_at_implement("the revisions are spent");
        (self.task.counts.jobs, self.task.paused) = (jobs, paused);
        self.task.work.agent_choice = Some(AgentChoice::FreshTry);
        self.enqueue();
        true
    }

    /// Begins a round that keeps the plan, its approval, the files that it holds and the work that it builds on. The
    /// caller queues it.
    pub(super) fn begin_round_at_implement(&mut self, why: &str) {
        let RoundState { held_plan, builds_on, .. } = self.task.work.clone();
        self.next_round(why);
        let work = &mut self.task.work;
        (work.held_plan, work.builds_on, work.awaited) = (held_plan, builds_on, Vec::new());
        self.go_to_implement();
    }
}
