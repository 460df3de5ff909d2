//! Parses the events of `codex exec --json`. They give tokens but no cost, and errors only as prose.

use drover::v1::Usage;
use jiff::{
    Timestamp, ZonedDateTime,
    civil::{DateTime, Time},
};
use serde_json::Value;

use crate::worker::agent::{
    report::ModelError,
    stream::{Format, ParsedOutput, string},
};

pub const LOG_IN: &str = "run `codex login` there, or give the worker a valid CODEX_API_KEY. Another provider's variable \
                      must be named in agent.env";

pub struct Events;

impl Format for Events {
    fn read(&mut self, event: &Value, parsed: &mut ParsedOutput) -> bool {
        match string(&event["type"]) {
            "" => return false,
            "thread.started" => parsed.report.session = string(&event["thread_id"]).parse().ok(),
            "turn.started" => parsed.report.result = None,
            "item.started" => item(&event["item"], false, parsed),
            "item.completed" => item(&event["item"], true, parsed),
            // Codex retries after most of these errors.
            "error" => parsed.warn(string(&event["message"])),
            "turn.completed" => {
                let count = |key: &str| event["usage"][key].as_i64().filter(|count| *count >= 0);
                parsed.report.usage = Usage {
                    cost_usd: None,
                    input_tokens: count("input_tokens"),
                    output_tokens: count("output_tokens"),
                };
                parsed.report.cached_tokens = count("cached_input_tokens").unwrap_or_default();
                parsed.report.result = Some(Ok(()));
            }
            "turn.failed" => {
                let message = string(&event["error"]["message"]);
                let failure =
                    ModelError::from_message(message).failure(message, reset(message, &ZonedDateTime::now()), LOG_IN);
                parsed.report.result = Some(Err(failure));
            }
            _ => {}
        }
        true
    }
}

/// Logs a tool call when it starts, and any other item when it completes.
fn item(item: &Value, is_completed: bool, parsed: &mut ParsedOutput) {
    let kind = string(&item["type"]);
    parsed.report.was_answered |= kind != "error";
    match (kind, is_completed) {
        ("command_execution", false) => parsed.tool("Shell", without_shell(string(&item["command"]))),
        ("mcp_tool_call", false) => parsed.tool(string(&item["tool"]), string(&item["server"])),
        ("agent_message", true) => parsed.log_text(string(&item["text"])),
        ("web_search", true) => parsed.tool("WebSearch", string(&item["query"])),
        ("file_change", true) => {
            let changes = item["changes"].as_array().into_iter().flatten();
            changes.for_each(|change| parsed.tool("Edit", string(&change["path"])));
        }
        ("error", true) => parsed.warn(string(&item["message"])),
        _ => {}
    }
}

/// Removes the shell that Codex wraps around each command, as in `/bin/bash -lc 'ls -l'`.
fn without_shell(command: &str) -> &str {
    let Some((_, script)) = command.split_once("sh -lc ").filter(|(shell, _)| !shell.contains(' ')) else {
        return command;
    };
    let quoted = script.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    quoted.filter(|inside| !inside.contains('\'')).unwrap_or(script)
}

/// Parses "Try again at 1:24 PM." or "… at Dec 30th, 2026 3:24 AM.". Such times are local, and rounded down to a
/// minute.
fn reset(message: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let stated = message.split_once("ry again at ")?.1.split('.').next()?;
    let time = match stated.split_once(", ") {
        Some((day, rest)) => {
            let day = day.trim_end_matches(char::is_alphabetic);
            DateTime::strptime("%b %d %Y %I:%M %p", format!("{day} {rest}")).ok()?
        }
        None => DateTime::from_parts(now.date(), Time::strptime("%I:%M %p", stated).ok()?),
    };
    Timestamp::from_second(now.time_zone().to_timestamp(time).ok()?.as_second() + 60).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::worker::{agent::stream::read_all, failure::FailureKind};

    #[test]
    fn each_item_is_logged_once_and_an_error_ends_nothing() {
        let command = json!({"type": "command_execution", "command": "/bin/bash -lc 'ls -l'"});
        let edit = json!({"type": "file_change", "changes": [{"path": "/t/tree/a"}, {"path": "/t/plan/b"}]});
        let message = json!({"type": "agent_message", "text": "Done."});
        let mut lines = vec![json!({"type": "error", "message": "Reconnecting"})];
        for item in [command, edit, message] {
            lines.extend(["item.started", "item.completed"].map(|kind| json!({"type": kind, "item": item})));
        }
        lines.push(json!({"type": "turn.completed", "usage": {"input_tokens": 5, "output_tokens": 2}}));

        let parsed = read_all(Events, &lines);

        let expected =
            ["Warning: Reconnecting", "[tool:Shell] ls -l", "[tool:Edit] a", "[tool:Edit] /t/plan/b", "[text] Done."];
        assert_eq!(parsed.entries, expected);
        assert_eq!(parsed.report.usage, Usage { cost_usd: None, input_tokens: Some(5), output_tokens: Some(2) });
        assert_eq!(parsed.report.result, Some(Ok(())));
    }

    #[test]
    fn failures_are_told_apart_by_their_words() {
        for (message, expected) in [
            ("unexpected status 401 Unauthorized: no quota for you", FailureKind::AgentUnfit),
            ("Missing environment variable: `OTHER_KEY`.", FailureKind::AgentUnfit),
            ("Your access token could not be refreshed. Please log out and sign in again.", FailureKind::AgentUnfit),
            ("exceeded retry limit, last status: 429 Too Many Requests", FailureKind::Limited(None)),
            ("You’ve hit your usage limit. Try again later.", FailureKind::Limited(None)),
            ("Quota exceeded. Check your plan and billing details.", FailureKind::Limited(None)),
            ("We’re currently experiencing high demand, which may cause temporary errors.", FailureKind::Transient),
            ("Selected model is at capacity. Please try a different model.", FailureKind::Transient),
            ("Connection failed: error sending request", FailureKind::Transient),
            ("unexpected status 404 Not Found: no such connection", FailureKind::Failed),
            ("Codex ran out of room in the model's context window.", FailureKind::Failed),
        ] {
            let parsed = read_all(Events, &[json!({"type": "turn.failed", "error": {"message": message}})]);
            assert_eq!(parsed.report.check().unwrap_err().kind, expected, "{message}");
        }
    }

    #[test]
    fn a_reset_is_read_in_the_local_zone() {
        let now = "2026-12-25T12:00:00[Europe/Stockholm]".parse().unwrap();
        assert_eq!(reset("Try again at 1:24 PM.", &now), "2026-12-25T12:25:00Z".parse().ok());
        assert_eq!(reset("Upgrade, or try again at Jan 2nd, 2027 3:24 AM.", &now), "2027-01-02T02:25:00Z".parse().ok());
        assert_eq!(reset("Try again at will.", &now), None);
    }
}
