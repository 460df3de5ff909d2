//! Keeps an agent within its job's budget, using the tokens that the gateway counts.

use drover::v1::{AgentKind, Prices, Refusal, RunAgent, Usage};

use crate::worker::{
    agent::Report,
    failure::{Failure, FailureKind},
    sandbox::gateway::{Headroom, Meter, Tokens},
};

/// Claude Code stops by itself at its real prices, but does not see the calls that its commands make. These prices
/// are Haiku 4.5's, so the gateway stops only a job that has surely spent its allowance.
const CHEAPEST_CLAUDE: Prices = Prices { input: 1.0, cached_input: 0.1, output: 5.0 };

/// Returns the meter that enforces the job's budget.
pub fn meter(run: &RunAgent, headroom: Headroom) -> Meter {
    let (agent, max_usd, max_tokens) = (run.agent.clone().unwrap_or_default(), run.max_cost_usd, run.max_tokens);
    Meter::new(agent.key(), headroom, move |counted| {
        let mut report = Report::default();
        add_unreported(&mut report, counted);
        let least = (agent.kind() == AgentKind::Claude).then_some(CHEAPEST_CLAUDE);
        match report.priced(agent.prices.or(least)).cost_usd {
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
