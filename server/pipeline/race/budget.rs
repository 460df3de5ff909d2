//! Candidates spend their parent's budget. Each has a share of it as its own cap, so none waits for another, and
//! together they cannot pass the task's.

use drover::settings::AgentChoice;
use jiff::SignedDuration;

use super::Transition;
use crate::server::model::{Charge, Status, Task};

/// A smaller share would be spent before an agent had read its task.
const SMALLEST_SHARE_USD: f64 = 0.25;
/// How long a task waits to hear what its stopped candidates have spent. Their workers may be gone.
const REPORT_WAIT: SignedDuration = SignedDuration::from_secs(20);

impl Transition<'_> {
    pub(in super::super) fn why_race_is_unaffordable(&self) -> Option<String> {
        let settings = self.context.settings;
        let size = self.task.race_size(settings);
        let left = (settings.limits.task_usd - self.task.spend.cost_usd.unwrap_or_default()).max(0.0);
        let needed = SMALLEST_SHARE_USD * f64::from(size + 1);
        let agent = |number| settings.overridden(settings.agent_for("implement"), Some(AgentChoice::Candidate(number)));
        (size > 1 && left < needed && (1..=size).any(|number| agent(number).may_report_cost())).then(|| {
            format!(
                "A race of {size} needs at least ${needed:.2} of `limits.task_usd`, and the task has ${left:.2} left."
            )
        })
    }

    /// Divides what is left between the candidates that may start a job, and keeps one more share for the judge, the
    /// review and the winner's revisions. A running job keeps the allowance that it was given.
    pub(super) fn share_budget(&mut self) {
        self.charge_for_candidates();
        let (limits, spend) = (&self.context.settings.limits, &self.task.spend);
        let mut usd = limits.task_usd - spend.cost_usd.unwrap_or_default();
        let mut tokens = limits.task_tokens - spend.tokens_without_cost;
        let live = self.candidates.iter_mut().filter(|candidate| !candidate.task.has_ended());
        let (running, idle): (Vec<_>, Vec<_>) = live.partition(|candidate| candidate.task.live_job().is_some());
        for candidate in running.iter().filter(|_| limits.task_usd.is_finite()) {
            usd -= (candidate.usd_limit() - candidate.task.spend.cost_usd.unwrap_or_default()).max(0.0);
        }
        tokens -= running.iter().map(|candidate| candidate.tokens_left().max(0)).sum::<i64>();
        let shares = idle.len() as u32 + 1;
        for Task { candidacy, spend, .. } in idle.into_iter().map(|candidate| &mut candidate.task) {
            let Some(candidacy) = candidacy else { continue };
            let share_usd = spend.cost_usd.unwrap_or_default() + usd.max(0.0) / f64::from(shares);
            candidacy.share_usd = Some(share_usd).filter(|share| share.is_finite());
            candidacy.share_tokens = spend.tokens_without_cost + tokens.max(0) / i64::from(shares);
        }
    }

    /// Holds back the task's next agent, whose allowance would otherwise include what stopped candidates have spent.
    pub(super) fn wait_for_unreported_spend(&mut self) {
        let owes_report = |it: &&Self| {
            let is_unsettled = it.task.spend.unsettled.last().is_some_and(|job| job.number == it.task.jobs);
            is_unsettled && it.chosen_agent().may_report_cost()
        };
        let stopped = self.candidates.iter().filter(owes_report).filter_map(|it| it.task.end_time).max();
        let (now, applies) = (self.context.now, self.task.needs_agent() && self.task.counts.backoffs == 0);
        if let Status::Queued { not_before } = &mut self.task.status
            && applies
        {
            *not_before =
                stopped.map(|time| time + REPORT_WAIT).filter(|due| *due > now).unwrap_or(now.min(*not_before));
        }
    }

    /// Adds to the task's spend what its candidates have spent since it last looked.
    pub(super) fn charge_for_candidates(&mut self) {
        let total = &mut self.task.spend;
        for Task { candidacy, spend, .. } in self.candidates.iter_mut().map(|candidate| &mut candidate.task) {
            let Some(candidacy) = candidacy else { continue };
            let (cost_usd, jobs_without_cost, tokens_without_cost) =
                (spend.cost_usd, spend.jobs_without_cost, spend.tokens_without_cost);
            let charged =
                std::mem::replace(&mut candidacy.charged, Charge { cost_usd, jobs_without_cost, tokens_without_cost });
            if let Some(cost) = cost_usd {
                *total.cost_usd.get_or_insert_default() += cost - charged.cost_usd.unwrap_or_default();
            }
            total.jobs_without_cost += jobs_without_cost - charged.jobs_without_cost;
            total.tokens_without_cost += tokens_without_cost - charged.tokens_without_cost;
        }
        self.warn_of_near_caps(0.0);
    }
}
