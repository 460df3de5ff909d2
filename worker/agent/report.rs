//! What an agent reported about its own run, and which failure that amounts to.

use drover::{
    limits, text,
    v1::{self, Refusal, Usage},
};
use jiff::Timestamp;
use uuid::Uuid;

use crate::worker::{
    failure::{Failure, FailureKind},
    process::Exit,
    sandbox::gateway::Tokens,
};

/// The prefixes of notices that a quota is spent. A notice may replace the model's response, with exit code 0.
const QUOTA_NOTICES: [&str; 7] = [
    "claude ai usage limit reached",
    "claude usage limit reached",
    "usage limit reached",
    "5-hour limit reached",
    "weekly limit reached",
    "credit balance is too low",
    "you're out of extra usage",
];
/// A longer text is taken for a response that merely mentions limits.
const LONGEST_NOTICE: usize = 300;

/// The phrases that precede an HTTP status in an error message.
const STATUS_PREFIXES: [&str; 3] = ["unexpected status ", "last status: ", "api error: "];
/// The phrases that identify an error whose message has no HTTP status.
const ERROR_PHRASES: [(ModelError, &[&str]); 3] = [
    (ModelError::Limited, &["usage limit", "rate limit", "quota", "out of credits", "credit balance"]),
    (ModelError::LoggedOut, &["api key", "api-key", "sign in again", "not logged in", "missing environment variable"]),
    (ModelError::Unavailable, &["high demand", "at capacity", "overloaded", "disconnected", "connection", "timed out"]),
];

#[derive(Debug, Default)]
pub struct Report {
    pub last_words: String,
    /// The last lines of the agent's stderr.
    pub stderr: String,
    pub usage: Usage,
    /// The input tokens that came from the provider's cache, if the agent reports them separately.
    pub cached_tokens: i64,
    /// `None` until the final event, and again if the agent continues after that event.
    pub result: Option<Result<(), Failure>>,
    /// When a spent quota is renewed.
    pub reset: Option<Timestamp>,
    /// The agent's id for the conversation.
    pub session: Option<Uuid>,
    /// Whether the model has answered at all.
    pub was_answered: bool,
    /// Whether the agent's program could not be started.
    pub never_started: bool,
}

/// Why a model did not respond to an agent.
#[derive(Clone, Copy)]
pub enum ModelError {
    Limited,
    LoggedOut,
    Unavailable,
    Other,
}

impl ModelError {
    pub fn from_status(http_status: i64) -> Option<Self> {
        match http_status {
            402 | 429 => Some(Self::Limited),
            401 | 403 => Some(Self::LoggedOut),
            408 | 500..600 => Some(Self::Unavailable),
            _ => None,
        }
    }

    /// Classifies an error that an agent gives only as prose.
    pub fn from_message(message: &str) -> Self {
        let message = message.to_lowercase();
        let status = STATUS_PREFIXES.iter().find_map(|lead| message.split_once(lead)?.1.get(..3)?.parse().ok());
        let by_sign =
            || ERROR_PHRASES.iter().find(|(_, signs)| signs.iter().any(|sign| message.contains(sign))).map(|it| it.0);
        status.map_or_else(by_sign, Self::from_status).unwrap_or(Self::Other)
    }

    /// `log_in` says how to log this agent in.
    pub fn failure(self, message: &str, reset: Option<Timestamp>, log_in: &str) -> Failure {
        let message = text::cut(message.trim(), limits::MESSAGE / 2);
        match self {
            Self::Limited => {
                let stated = message.rsplit_once('|').and_then(|(_, second)| second.trim().parse().ok());
                FailureKind::Limited(stated.and_then(|second| Timestamp::from_second(second).ok()).or(reset))
                    .because(format!("the agent's quota or credit is spent: {message}"))
            }
            Self::LoggedOut => FailureKind::AgentUnfit
                .because(format!("the agent is not logged in on this worker ({message}); {log_in}")),
            Self::Unavailable => FailureKind::Transient.because(format!("the model did not answer: {message}")),
            Self::Other => FailureKind::Failed.because(format!("the agent reported an error: {message}")),
        }
    }
}

pub fn budget_spent(message: &str) -> Failure {
    let message = text::cut(message, limits::MESSAGE / 2);
    FailureKind::Refused(Refusal::BudgetSpent)
        .because(format!("the agent spent what was left of the budget: {message}"))
}

pub fn require_start(agent: &v1::Agent, exit: &Exit) -> Result<(), Failure> {
    let Exit::NotStarted(cause) = exit else { return Ok(()) };
    let remedy = match agent.usual_program().map(|usual| usual.npm_package) {
        Some(package) => format!(" with `npm install -g {package}`"),
        None => ", or correct agent.command".to_owned(),
    };
    let program = agent.program();
    Err(FailureKind::AgentUnfit
        .because(format!("cannot start the agent's program '{program}': {cause}; install it on the worker{remedy}")))
}

impl Report {
    /// Returns the usage, with a cost computed from `prices` if the agent reported only tokens.
    pub fn priced(&self, prices: Option<v1::Prices>) -> Usage {
        let usage = self.usage;
        let estimated = prices.filter(|_| usage.input_tokens.or(usage.output_tokens).is_some()).map(|prices| {
            let (input, output) = (usage.input_tokens(), usage.output_tokens());
            Tokens { input, cached: self.cached_tokens, output, ..Tokens::default() }.cost(prices)
        });
        Usage { cost_usd: usage.cost_usd.or(estimated), ..usage }
    }

    /// Fails if what the agent printed shows that it failed, whatever its exit code.
    pub fn check(&self) -> Result<(), Failure> {
        self.result.clone().unwrap_or(Ok(()))?;
        // Plain lines accumulate in `last_words`, so without a result only the last line can be a notice.
        let message =
            if self.result.is_some() { Some(&*self.last_words) } else { self.last_words.trim().lines().last() };
        message.and_then(quota_notice).map_or(Ok(()), |notice| Err(ModelError::Limited.failure(notice, self.reset, "")))
    }

    /// Like `check`, but also requires both a result and exit code 0.
    pub fn require_result(&self, name: &str, exit: &Exit) -> Result<(), Failure> {
        self.check()?;
        match (exit, &self.result) {
            (Exit::Code(0), Some(_)) => Ok(()),
            (_, Some(_)) => Err(FailureKind::Failed.because(self.explain(&format!("{name} {exit}")))),
            (_, None) => Err(FailureKind::Failed.because(self.explain(&format!("{name} {exit} and no result")))),
        }
    }

    /// Returns `what`, followed by the output that most likely explains it.
    pub fn explain(&self, what: &str) -> String {
        match [&self.stderr, &self.last_words]
            .into_iter()
            .map(|message| message.trim())
            .find(|message| !message.is_empty())
        {
            Some(message) => format!("{what}: {message}"),
            None => what.to_owned(),
        }
    }
}

/// Returns the last line of `message`, if `message` is a notice of a spent quota.
pub fn quota_notice(message: &str) -> Option<&str> {
    let notice = message.trim().lines().last().filter(|_| message.len() <= LONGEST_NOTICE)?;
    let line = notice.trim().to_lowercase().replace('’', "'");
    let names_a_limit = line.strip_prefix("you've hit your ").is_some_and(|rest| rest.contains("limit"));
    (names_a_limit || QUOTA_NOTICES.iter().any(|notice| line.starts_with(notice))).then_some(notice)
}

/// Adds a line to `tail`, which keeps only its end.
pub fn keep_tail(tail: &mut String, line: &str) {
    keep_end(tail, line, limits::MESSAGE / 4);
}

/// Like `keep_tail`, for a tail of at most `kept` bytes.
pub fn keep_end(tail: &mut String, line: &str, kept: usize) {
    tail.extend([&text::cut(line, kept / 2), "\n"]);
    if tail.len() > kept {
        let excess = tail.len() - kept;
        let next_line = memchr::memchr(b'\n', &tail.as_bytes()[excess..]).map_or(0, |newline| excess + newline + 1);
        tail.drain(..next_line);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exit_code_zero_without_a_result_is_no_success() {
        assert_eq!(Report::default().require_result("It", &Exit::Code(0)).unwrap_err().kind, FailureKind::Failed);
    }
}
