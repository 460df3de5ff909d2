//! The events of `codex exec --json`. They give tokens but no cost, and errors only as prose.

use drover::v1::Usage;
use jiff::{
    Timestamp, ZonedDateTime,
    civil::{DateTime, Time},
};
use serde_json::Value;

use crate::worker::agent::{
    report::Trouble,
    stream::{Format, Heard, string},
};

pub const LOG_IN: &str = "run `codex login` there, or give the worker a valid CODEX_API_KEY. Another provider's variable \
                      must be named in agent.env";

pub struct Events;

impl Format for Events {
    fn read(&mut self, event: &Value, heard: &mut Heard) -> bool {
        match string(&event["type"]) {
            "" => return false,
            "thread.started" => heard.report.session = string(&event["thread_id"]).parse().ok(),
            "turn.started" => heard.report.result = None,
            "item.started" => item(&event["item"], false, heard),
            "item.completed" => item(&event["item"], true, heard),
            // It tries again after most of these.
            "error" => heard.warn(string(&event["message"])),
            "turn.completed" => {
                let count = |key: &str| event["usage"][key].as_i64().filter(|count| *count >= 0);
                heard.report.usage = Usage {
                    cost_usd: None,
                    input_tokens: count("input_tokens"),
                    output_tokens: count("output_tokens"),
                };
                heard.report.cached_tokens = count("cached_input_tokens").unwrap_or_default();
                heard.report.result = Some(Ok(()));
            }
            "turn.failed" => {
                let words = string(&event["error"]["message"]);
                let failure = Trouble::of_words(words).failure(words, reset(words, &ZonedDateTime::now()), LOG_IN);
                heard.report.result = Some(Err(failure));
            }
            _ => {}
        }
        true
    }
}

/// A command is logged as it starts, and all else once it is whole.
fn item(item: &Value, is_completed: bool, heard: &mut Heard) {
    let kind = string(&item["type"]);
    heard.report.was_answered |= kind != "error";
    match (kind, is_completed) {
        ("command_execution", false) => heard.tool("Shell", without_shell(string(&item["command"]))),
        ("mcp_tool_call", false) => heard.tool(string(&item["tool"]), string(&item["server"])),
        ("agent_message", true) => heard.say(string(&item["text"])),
        ("web_search", true) => heard.tool("WebSearch", string(&item["query"])),
        ("file_change", true) => {
            let changes = item["changes"].as_array().into_iter().flatten();
            changes.for_each(|change| heard.tool("Edit", string(&change["path"])));
        }
        ("error", true) => heard.warn(string(&item["message"])),
        _ => {}
    }
}

/// It wraps each command, like `/bin/bash -lc 'ls -l'`.
fn without_shell(command: &str) -> &str {
    let Some((_, script)) = command.split_once("sh -lc ").filter(|(shell, _)| !shell.contains(' ')) else {
        return command;
    };
    let quoted = script.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    quoted.filter(|inside| !inside.contains('\'')).unwrap_or(script)
}

/// Reads "Try again at 1:24 PM." or "… at Dec 30th, 2026 3:24 AM.", which are local and rounded down to a minute.
fn reset(words: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let stated = words.split_once("ry again at ")?.1.split('.').next()?;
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
        let words = json!({"type": "agent_message", "text": "Done."});
        let mut lines = vec![json!({"type": "error", "message": "Reconnecting"})];
        for item in [command, edit, words] {
            lines.extend(["item.started", "item.completed"].map(|kind| json!({"type": kind, "item": item})));
        }
        lines.push(json!({"type": "turn.completed", "usage": {"input_tokens": 5, "output_tokens": 2}}));

        let heard = read_all(Events, &lines);

        let expected =
            ["Warning: Reconnecting", "[tool:Shell] ls -l", "[tool:Edit] a", "[tool:Edit] /t/plan/b", "[text] Done."];
        assert_eq!(heard.entries, expected);
        assert_eq!(heard.report.usage, Usage { cost_usd: None, input_tokens: Some(5), output_tokens: Some(2) });
        assert_eq!(heard.report.result, Some(Ok(())));
    }

    #[test]
    fn failures_are_told_apart_by_their_words() {
        for (words, expected) in [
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
            let heard = read_all(Events, &[json!({"type": "turn.failed", "error": {"message": words}})]);
            assert_eq!(heard.report.check().unwrap_err().kind, expected, "{words}");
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
