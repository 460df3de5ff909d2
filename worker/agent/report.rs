//! What an agent said of its own run, and which failure that amounts to.

use drover::{
    limits, text,
    v1::{Refusal, Usage},
};
use jiff::Timestamp;
use uuid::Uuid;

use crate::failure::{Failure, FailureKind};

/// How notices of a spent quota begin. They may come in place of an answer, with exit code 0.
const QUOTA_NOTICES: [&str; 7] = [
    "claude ai usage limit reached",
    "claude usage limit reached",
    "usage limit reached",
    "5-hour limit reached",
    "weekly limit reached",
    "credit balance is too low",
    "you're out of extra usage",
];
/// Anything longer is an answer that merely speaks of limits.
const LONGEST_NOTICE: usize = 300;

#[derive(Debug, Default)]
pub struct Report {
    pub last_words: String,
    /// The last lines of its stderr.
    pub stderr: String,
    pub usage: Usage,
    /// Absent until the final event, and again if the agent goes on after it.
    pub result: Option<FinalResult>,
    /// The kind of error that came with its last message, such as "rate_limit".
    pub api_error: String,
    /// When a spent quota is renewed.
    pub reset: Option<Timestamp>,
    /// Its own name for the conversation.
    pub session: Option<Uuid>,
    /// Whether the model has answered at all.
    pub was_answered: bool,
}

/// Claude Code's `result` event. Its `subtype` says "success" for API errors too.
#[derive(Debug, Default)]
pub struct FinalResult {
    pub is_error: bool,
    pub subtype: String,
    pub terminal_reason: String,
    pub api_error: String,
    pub api_status: Option<i64>,
    pub text: String,
}

impl Report {
    /// Fails if what the agent printed shows that it failed, whatever its exit code.
    pub fn check(&self) -> Result<(), Failure> {
        let error = self.result.as_ref().filter(|result| result.is_error);
        let words = error.map_or(&self.last_words, |error| &error.text);
        let notice = words.trim().lines().last().unwrap_or_default();
        if is_quota_notice(notice) && (self.result.is_none() || words.len() <= LONGEST_NOTICE) {
            return Err(self.limited(notice));
        }
        let Some(error) = error else { return Ok(()) };
        let words = text::cut(words, limits::MESSAGE / 2);
        let is = |kinds: &[&str]| kinds.contains(&self.api_error.as_str()) || kinds.contains(&error.api_error.as_str());

        Err(if error.subtype == "error_max_budget_usd" {
            FailureKind::Refused(Refusal::BudgetSpent)
                .because(format!("the agent spent what was left of the budget: {words}"))
        } else if is(&["rate_limit", "billing_error"]) || matches!(error.api_status, Some(402 | 429)) {
            self.limited(&words)
        } else if is(&["authentication_failed", "no_credential"]) || matches!(error.api_status, Some(401 | 403)) {
            FailureKind::AgentUnfit.because(format!(
                "the agent is not logged in on this worker ({words}); run `claude` there and log in, or give the \
                 worker a valid ANTHROPIC_API_KEY"
            ))
        } else if is(&["server_error", "connection_failed"])
            || matches!(error.api_status, Some(408 | 500..))
            || (error.terminal_reason == "api_error" && error.api_status.is_none())
        {
            FailureKind::Transient.because(format!("the model did not answer: {words}"))
        } else {
            let words = if words.is_empty() { error.subtype.as_str() } else { &words };
            FailureKind::Failed.because(format!("the agent reported an error: {words}"))
        })
    }

    fn limited(&self, words: &str) -> Failure {
        let stated =
            words.rsplit_once('|').and_then(|(_, time)| Timestamp::from_second(time.trim().parse().ok()?).ok());
        FailureKind::Limited(stated.or(self.reset)).because(format!("the agent's quota or credit is spent: {words}"))
    }

    /// `what` happened, followed by the likeliest word on why.
    pub fn explain(&self, what: &str) -> String {
        match [&self.stderr, &self.last_words].into_iter().map(|words| words.trim()).find(|words| !words.is_empty()) {
            Some(words) => format!("{what}: {words}"),
            None => what.to_owned(),
        }
    }
}

fn is_quota_notice(line: &str) -> bool {
    let line = line.trim().to_lowercase().replace('’', "'");
    let names_a_limit = line.strip_prefix("you've hit your ").is_some_and(|rest| rest.contains("limit"));
    line.len() <= LONGEST_NOTICE && (names_a_limit || QUOTA_NOTICES.iter().any(|notice| line.starts_with(notice)))
}

/// Adds a line to `tail`, which keeps only its end.
pub fn keep_tail(tail: &mut String, line: &str) {
    keep_end(tail, line, limits::MESSAGE / 4);
}

/// The same for a tail of at most `kept` bytes.
pub fn keep_end(tail: &mut String, line: &str, kept: usize) {
    tail.extend([&text::cut(line, kept / 2), "\n"]);
    if tail.len() > kept {
        let excess = tail.len() - kept;
        let next_line = memchr::memchr(b'\n', &tail.as_bytes()[excess..]).map_or(0, |newline| excess + newline + 1);
        tail.drain(..next_line);
    }
}
