//! Keeps an agent within its job's budget, using the tokens that the gateway counts.

use drover::v1::{AgentKind, Refusal, RunAgent, Usage};

use crate::worker::{
    agent::Report,
    failure::{Failure, FailureKind},
    sandbox::gateway::{Headroom, Meter, Tokens},
};

/// Returns the meter that enforces the job's budget. The meter never stops Claude Code, which knows its prices and
/// stops by itself.
pub fn meter(run: &RunAgent, headroom: Headroom) -> Meter {
    let (agent, max_usd, max_tokens) = (run.agent.clone().unwrap_or_default(), run.max_cost_usd, run.max_tokens);
    Meter::new(agent.key(), headroom, move |counted| {
        let mut report = Report::default();
        add_unreported(&mut report, counted);
        match report.priced(agent.prices).cost_usd {
            _ if agent.kind() == AgentKind::Claude => false,
            Some(cost) => max_usd.is_some_and(|max| cost >= max),
            None => max_tokens.is_some_and(|max| counted.input + counted.output >= max),
        }
    })
}

pub fn spent() -> Failure {
    FailureKind::Refused(Refusal::BudgetSpent).because("the agent spent what was left of the budget")
}

/// Adds the tokens that the gateway counted and the agent did not report. An agent reports nothing if it is killed, and
/// never reports the calls that its commands make. Those tokens are priced at the average of the reported ones.
pub fn add_unreported(report: &mut Report, counted: Tokens) {
    let (reported, all) =
        (report.usage.input_tokens().saturating_add(report.usage.output_tokens()), counted.input + counted.output);
    if all > reported {
        let cost_usd = report.usage.cost_usd.filter(|_| reported > 0).map(|cost| cost * all as f64 / reported as f64);
        report.usage = Usage { cost_usd, input_tokens: Some(counted.input), output_tokens: Some(counted.output) };
        report.cached_tokens = counted.cached;
    }
}
