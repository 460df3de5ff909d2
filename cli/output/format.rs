//! Times, amounts and names as people read them.

use std::time::Duration;

use drover::{convert, text::printable};
use jiff::{Timestamp, tz::TimeZone};

type Time = Option<prost_types::Timestamp>;

pub fn one_line(text: &str) -> String {
    printable(text).trim_end().replace(['\n', '\t'], " ")
}

pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or_default() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

pub fn span(span: Duration) -> String {
    match span.as_secs() {
        0..10 => format!("{:.1}s", span.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ 3600..86400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86400, seconds / 3600 % 24),
    }
}

/// From `start` to `end`, or to now if there is no end.
pub fn between(start: Time, end: Time) -> String {
    let end = end.and_then(convert::from_timestamp).unwrap_or_else(Timestamp::now);
    let elapsed = start.and_then(convert::from_timestamp).map(|start| end.duration_since(start));
    elapsed.map(|elapsed| span(elapsed.try_into().unwrap_or_default())).unwrap_or_default()
}

pub fn local_time(time: Time) -> String {
    let zoned = time.and_then(convert::from_timestamp).map(|time| time.to_zoned_datetime(TimeZone::system()));
    zoned.map(|time| time.strftime("%Y-%m-%d %H:%M:%S").to_string()).unwrap_or_default()
}

/// Formats the cost that agents reported. A cost that nobody reported is unknown, never zero.
pub fn cost(usd: Option<f64>, jobs_without_cost: i32) -> String {
    let Some(usd) = usd else { return "unknown".into() };
    let amount = if usd > 0.0 && usd < 0.01 { format!("${usd:.4}") } else { format!("${usd:.2}") };
    if jobs_without_cost > 0 { format!("{amount} + unknown ({})", count(jobs_without_cost, "job")) } else { amount }
}

pub fn tokens(tokens: Option<i64>) -> String {
    tokens.map_or("unknown".into(), |tokens| tokens.to_string())
}

pub fn short_commit(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

/// Quotes `word` for a shell, for commands that the user is told to type.
pub fn shell_word(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+:@".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Formats labels and their values in two columns, leaving out empty values.
pub fn fields(fields: &[(&str, String)]) -> String {
    let shown = fields.iter().filter(|(_, value)| !value.is_empty());
    let lines = shown.map(|(label, value)| {
        let value = printable(value).trim_end().replace('\n', &format!("\n{:12}", ""));
        format!("{} {value}\n", console::style(format!("{label:11}")).dim())
    });
    lines.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_cost_is_not_zero() {
        assert_eq!(cost(None, 2), "unknown");
        assert_eq!(cost(Some(0.0), 0), "$0.00");
        assert_eq!(cost(Some(0.0012), 0), "$0.0012");
        assert_eq!(cost(Some(1.5), 1), "$1.50 + unknown (1 job)");
    }

    #[test]
    fn spans_keep_their_two_largest_units() {
        let shown = [1500, 42_000, 61_000, 3_720_000, 90_000_000].map(|ms| span(Duration::from_millis(ms)));
        assert_eq!(shown, ["1.5s", "42s", "1m01s", "1h02m", "1d01h"]);
    }

    #[test]
    fn a_cell_stays_one_plain_line() {
        assert_eq!(one_line("\x1b[2Ja\nb\tc\n"), "a b c");
    }

    #[test]
    fn a_suggested_command_survives_the_shell() {
        assert_eq!(shell_word("/srv/a-1"), "/srv/a-1");
        assert_eq!(shell_word("it's $(x)"), r"'it'\''s $(x)'");
    }
}
