//! Anthropic's list prices, for the calls that Claude Code does not report: its commands', and all of a killed run's.

use drover::v1::Prices;

use crate::worker::sandbox::gateway::Tokens;

const fn prices(input: f64, cached_input: f64, output: f64) -> Prices {
    Prices { input, cached_input, output }
}

/// Parts of model names, with dollars per million tokens. The first entry that matches applies.
const MODELS: [(&[&str], Prices); 11] = [
    (&["fable-5-1", "mythos-5-1"], prices(10.0, 0.25, 50.0)),
    (&["opus-5-5"], prices(4.0, 0.2, 20.0)),
    (&["opus-4-1", "opus-4-2025", "opus-4@", "3-opus"], prices(15.0, 1.5, 75.0)),
    (&["opus"], prices(5.0, 0.5, 25.0)),
    (&["sonnet-5-5"], prices(2.0, 0.1, 10.0)),
    (&["sonnet-5"], prices(2.0, 0.2, 10.0)),
    (&["sonnet"], prices(3.0, 0.3, 15.0)),
    (&[SMALLEST], prices(0.1, 0.01, 0.5)),
    (&["3-5-haiku"], prices(0.8, 0.08, 4.0)),
    (&["3-haiku"], prices(0.25, 0.03, 1.25)),
    (&["haiku"], prices(1.0, 0.1, 5.0)),
];
/// An unknown model is priced as the most expensive current one, so that a cap still binds.
const UNKNOWN: Prices = prices(10.0, 1.0, 50.0);
/// This model costs five times as much once its prompt is longer than `LONG_PROMPT` tokens.
const SMALLEST: &str = "haiku-5-5";
const LONG_PROMPT: i64 = 100_000;

/// Returns the cost in dollars of one reply from `model`.
pub fn list_price(model: &str, tokens: Tokens) -> f64 {
    let known = MODELS.iter().find(|(names, _)| names.iter().any(|name| model.contains(name)));
    let prices = known.map_or(UNKNOWN, |(_, prices)| *prices);
    // Writing to the cache costs 1.25 times the price of input, or twice that price if it is kept for an hour.
    let surcharge = (0.25 * tokens.cache_writes as f64 + 0.75 * tokens.hour_cache_writes as f64) * prices.input / 1e6;
    let factor = if model.contains(SMALLEST) && tokens.input > LONG_PROMPT { 5.0 } else { 1.0 };
    (tokens.cost(prices) + surcharge) * factor
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_priced_by_its_model_under_any_providers_name_for_it() {
        let million = Tokens { input: 1_000_000, ..Tokens::default() };
        for (model, tokens, dollars) in [
            ("claude-opus-4-5-20251101", million, 5.0),
            ("claude-opus-4-20250514", million, 15.0),
            ("eu.anthropic.claude-sonnet-4-5-20250929-v1:0", Tokens { cached: 1_000_000, ..million }, 0.3),
            ("claude-haiku-4-5@20251001", Tokens { cache_writes: 1_000_000, ..million }, 1.25),
            ("claude-opus-5", Tokens { cache_writes: 1_000_000, hour_cache_writes: 1_000_000, ..million }, 10.0),
            ("claude-haiku-5-5", million, 0.5),
            ("claude-haiku-5-5", Tokens { output: 1_000_000, ..Tokens::default() }, 0.5),
            ("", million, 10.0),
        ] {
            assert!((list_price(model, tokens) - dollars).abs() < 1e-9, "{model}: {}", list_price(model, tokens));
        }
    }
}
