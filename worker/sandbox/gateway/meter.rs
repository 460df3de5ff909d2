//! Adds up what a job's model calls cost, whichever of its processes made them, and refuses calls past its budget.

use std::sync::Mutex;

use drover::{lock, v1::Prices};
use http::HeaderMap;
use tokio::sync::watch;

use super::Headroom;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tokens {
    /// Input tokens, including those that were read from the cache or written to it.
    pub input: i64,
    pub cached: i64,
    pub cache_writes: i64,
    /// Those of `cache_writes` that are kept for an hour.
    pub hour_cache_writes: i64,
    pub output: i64,
}

#[derive(Clone, Copy, Default)]
pub struct Counted {
    pub tokens: Tokens,
    pub usd: Option<f64>,
}

pub enum Pricing {
    Unknown,
    Fixed(Prices),
    /// The function prices one reply, given the model that the reply names.
    ByModel(fn(&str, Tokens) -> f64),
}

pub struct Budget {
    pub pricing: Pricing,
    pub max_usd: Option<f64>,
    /// This limit applies only if the prices are unknown.
    pub max_tokens: Option<i64>,
}

pub struct Meter {
    /// The agent's name, as in the API's `Bench` message.
    agent: String,
    headroom: Headroom,
    budget: Budget,
    counted: Mutex<Counted>,
    /// Whether a call was refused because the budget was spent.
    has_refused: watch::Sender<bool>,
}

impl Tokens {
    pub fn cost(self, prices: Prices) -> f64 {
        let cached = self.cached.min(self.input);
        let read = (self.input - cached) as f64 * prices.input + cached as f64 * prices.cached_input;
        (read + self.output as f64 * prices.output) / 1e6
    }
}

impl Meter {
    pub fn new(agent: String, headroom: Headroom, budget: Budget) -> Self {
        Self { agent, headroom, budget, counted: Mutex::default(), has_refused: watch::Sender::default() }
    }

    pub fn counted(&self) -> Counted {
        *lock(&self.counted)
    }

    /// Completes once the agent has tried a call beyond its budget.
    pub async fn spent(&self) {
        let _ = self.has_refused.subscribe().wait_for(|has_refused| *has_refused).await;
    }

    pub fn is_spent(&self) -> bool {
        *self.has_refused.borrow()
    }

    pub(super) fn allows_a_call(&self) -> bool {
        let Counted { tokens, usd } = self.counted();
        let is_spent = match usd {
            Some(usd) => self.budget.max_usd.is_some_and(|max| usd >= max),
            None => self.budget.max_tokens.is_some_and(|max| tokens.input + tokens.output >= max),
        };
        if is_spent {
            self.has_refused.send_replace(true);
        }
        !self.is_spent()
    }

    pub(super) fn note_headroom(&self, headers: &HeaderMap) {
        self.headroom.note(&self.agent, headers);
    }

    pub(super) fn price(&self, model: &str, tokens: Tokens) -> Counted {
        let usd = match self.budget.pricing {
            Pricing::Unknown => None,
            Pricing::Fixed(prices) => Some(tokens.cost(prices)),
            Pricing::ByModel(price) => Some(price(model, tokens)),
        };
        Counted { tokens, usd }
    }

    /// Replaces what was counted for a reply with its count so far.
    pub(super) fn recount(&self, before: Counted, now: Counted) {
        let mut all = lock(&self.counted);
        all.tokens.input += now.tokens.input - before.tokens.input;
        all.tokens.cached += now.tokens.cached - before.tokens.cached;
        all.tokens.output += now.tokens.output - before.tokens.output;
        all.usd = now.usd.map(|usd| all.usd.unwrap_or_default() + usd - before.usd.unwrap_or_default());
    }
}
