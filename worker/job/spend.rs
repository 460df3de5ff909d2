//! Holds an agent to its job's allowance, by the tokens that the gateway counts.

use drover::v1::{AgentKind, Refusal, RunAgent, Usage};

use crate::worker::{
    agent::Report,
    failure::{Failure, FailureKind},
    sandbox::gateway::{Headroom, Meter, Tokens},
};

/// Claude Code knows its prices, and stops by itself.
pub fn meter(run: &RunAgent, headroom: Headroom) -> Meter {
    let (agent, most_usd, most_tokens) = (run.agent.clone().unwrap_or_default(), run.max_cost_usd, run.max_tokens);
    Meter::new(agent.key(), headroom, move |counted| {
        let mut report = Report::default();
        add_unreported(&mut report, counted);
        match report.priced(agent.prices).cost_usd {
            _ if agent.kind() == AgentKind::Claude => false,
            Some(cost) => most_usd.is_some_and(|most| cost >= most),
            None => most_tokens.is_some_and(|most| counted.input + counted.output >= most),
        }
    })
}

pub fn spent() -> Failure {
    FailureKind::Refused(Refusal::BudgetSpent).because("the agent spent what was left of the budget")
}

/// An agent reports nothing if it is killed, and never the calls that its commands make. Those are taken to cost as
/// much for each token as the calls that it did report.
pub fn add_unreported(report: &mut Report, counted: Tokens) {
    let (told, all) =
        (report.usage.input_tokens().saturating_add(report.usage.output_tokens()), counted.input + counted.output);
    if all > told {
        let cost_usd = report.usage.cost_usd.filter(|_| told > 0).map(|cost| cost * all as f64 / told as f64);
        report.usage = Usage { cost_usd, input_tokens: Some(counted.input), output_tokens: Some(counted.output) };
        report.cached_tokens = counted.cached;
    }
}
