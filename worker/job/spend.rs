//! Keeps an agent within its job's budget, using the tokens that the gateway counts.

use drover::v1::{AgentKind, JobResult, Lease, Refusal, RunAgent, Usage, lease::Action};

use crate::worker::{
    agent::{self, Report},
    failure::{Failure, FailureKind},
    sandbox::gateway::{Budget, Counted, Headroom, Meter, Pricing},
};

/// Returns the meter that enforces the job's budget.
pub fn meter(run: &RunAgent, headroom: Headroom) -> Meter {
    let agent = run.agent.clone().unwrap_or_default();
    let pricing = match (agent.prices, agent.kind()) {
        (Some(prices), _) => Pricing::Fixed(prices),
        (None, AgentKind::Claude) => Pricing::ByModel(agent::claude_list_price),
        (None, _) => Pricing::Unknown,
    };
    Meter::new(agent.key(), headroom, Budget { pricing, max_usd: run.max_cost_usd, max_tokens: run.max_tokens })
}

pub fn spent() -> Failure {
    FailureKind::Refused(Refusal::BudgetSpent).because("the agent spent what was left of the budget")
}

/// Reports that a job which ended before its agent started has cost nothing. Its cost would otherwise be unknown.
pub fn note_unstarted_agent(lease: &Lease, result: &mut JobResult) {
    if matches!(lease.action, Some(Action::RunAgent(_))) {
        result.usage.get_or_insert(Usage::NO_MODEL);
    }
}

/// Whether an agent that failed is known to have had no answer from a model. A command need not show its answers.
pub fn had_no_model(kind: AgentKind, report: &Report) -> bool {
    let usage = report.usage;
    let has_spent = usage.cost_usd() > 0.0 || usage.input_tokens() > 0 || usage.output_tokens() > 0;
    let shows_answers = kind != AgentKind::Command;
    !has_spent && (report.never_started || (shows_answers && !report.was_answered))
}

/// Adds what the gateway counted and the agent did not report. An agent reports nothing if it is killed, and never
/// reports the calls that its commands make.
pub fn add_unreported(report: &mut Report, Counted { tokens, usd }: Counted) {
    if tokens.input + tokens.output > report.usage.input_tokens().saturating_add(report.usage.output_tokens()) {
        let cost_usd = report.usage.cost_usd.into_iter().chain(usd).reduce(f64::max);
        report.usage = Usage { cost_usd, input_tokens: Some(tokens.input), output_tokens: Some(tokens.output) };
        report.cached_tokens = tokens.cached;
    }
}
