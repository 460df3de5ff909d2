//! Parses Claude Code's stream-json output.

use drover::{limits, text, v1::Usage};
use jiff::Timestamp;
use serde_json::Value;

use crate::worker::{
    agent::{
        report::{ModelError, budget_spent, quota_notice},
        stream::{Format, ParsedOutput, string},
    },
    failure::Failure,
};

/// The tool inputs that describe a call best, in order of preference.
const DESCRIPTIVE_INPUTS: [&str; 8] =
    ["file_path", "command", "pattern", "path", "url", "query", "skill", "description"];
pub const LOG_IN: &str = "run `claude` there and log in, or give the worker a valid ANTHROPIC_API_KEY";

#[derive(Default)]
pub struct Events {
    /// The kind of error that came with the agent's last message, such as "rate_limit".
    api_error: String,
}

impl Format for Events {
    fn read(&mut self, event: &Value, parsed: &mut ParsedOutput) -> bool {
        match string(&event["type"]) {
            "" => return false,
            "assistant" => {
                parsed.report.result = None;
                self.api_error = string(&event["error"]).to_owned();
                parsed.report.was_answered |= self.api_error.is_empty();
                match &event["message"]["content"] {
                    Value::Array(blocks) => blocks.iter().for_each(|content| block(content, parsed)),
                    content => parsed.log_text(string(content)),
                }
            }
            "text" | "tool_use" => {
                parsed.report.was_answered = true;
                block(event, parsed);
            }
            "result" => self.result(event, parsed),
            "rate_limit_event" if event["rate_limit_info"]["status"] == "rejected" => {
                let reset = event["rate_limit_info"]["resetsAt"].as_i64();
                parsed.report.reset = reset.and_then(|second| Timestamp::from_second(second).ok());
            }
            "system" if event["subtype"] == "init" => {
                parsed.report.session = string(&event["session_id"]).parse().ok();
                for server in event["mcp_servers"].as_array().into_iter().flatten() {
                    let (name, status) = (string(&server["name"]), string(&server["status"]));
                    if status != "connected" {
                        let remedy = "try it with `claude mcp list` on the worker";
                        parsed.warn(&format!("the agent starts without the MCP server {name} ({status}); {remedy}"));
                    }
                }
            }
            "system" if event["subtype"] == "api_retry" => {
                let status = event["error_status"].as_i64().map_or("no answer".to_owned(), |code| code.to_string());
                parsed.warn(&format!("a call to the model failed ({status}), and the agent tries again"));
            }
            "system" if event["subtype"] == "permission_denied" => {
                parsed.warn(&format!("the agent was denied this use of {}", string(&event["tool_name"])));
            }
            _ => {}
        }
        true
    }
}

impl Events {
    fn result(&self, event: &Value, parsed: &mut ParsedOutput) {
        let message = string(&event["result"]).trim();
        let is_error = event["is_error"] == true || string(&event["subtype"]).starts_with("error");
        let last_words = text::cut(message, limits::MESSAGE);
        // A successful result repeats the last message, so only an error can add something to the log.
        if is_error && last_words != parsed.report.last_words {
            parsed.log_text(message);
        } else if !message.is_empty() {
            parsed.report.last_words = last_words.into_owned();
        }
        parsed.report.usage = usage(event);
        parsed.report.result = Some(if is_error { Err(self.failure(event, parsed.report.reset)) } else { Ok(()) });
    }

    /// Classifies a failed result. Its `subtype` is not enough, since that says "success" for API errors too.
    fn failure(&self, result: &Value, reset: Option<Timestamp>) -> Failure {
        let errors = result["errors"].as_array().into_iter().flatten().map(string).collect::<Vec<_>>().join("; ");
        let message = [string(&result["result"]).trim(), &errors, string(&result["subtype"])];
        let message = message.into_iter().find(|message| !message.is_empty()).unwrap_or_default();
        if result["subtype"] == "error_max_budget_usd" {
            return budget_spent(message);
        }
        let status = result["api_error_status"].as_i64();
        let named = |kind: &str| match kind {
            "rate_limit" | "billing_error" => Some(ModelError::Limited),
            "authentication_failed" | "no_credential" => Some(ModelError::LoggedOut),
            "server_error" | "connection_failed" => Some(ModelError::Unavailable),
            _ => None,
        };
        let model_error = (quota_notice(message).map(|_| ModelError::Limited))
            .or(named(&self.api_error))
            .or(named(string(&result["api_error"])))
            .or(status.and_then(ModelError::from_status))
            .or((result["terminal_reason"] == "api_error" && status.is_none()).then_some(ModelError::Unavailable));
        model_error.unwrap_or(ModelError::Other).failure(message, reset, LOG_IN)
    }
}

fn block(block: &Value, parsed: &mut ParsedOutput) {
    match string(&block["type"]) {
        "text" => parsed.log_text(string(&block["text"])),
        "tool_use" => {
            let input = DESCRIPTIVE_INPUTS.iter().find_map(|key| block["input"][key].as_str()).unwrap_or_default();
            parsed.tool(string(&block["name"]), input);
        }
        _ => {}
    }
}

/// `modelUsage` counts every call of the run. `usage` misses sub-agents, and the call that spent the budget.
fn usage(result: &Value) -> Usage {
    let models: Vec<&Value> = result["modelUsage"].as_object().into_iter().flat_map(|map| map.values()).collect();
    let sum = |sources: &[&Value], keys: &[&str]| {
        let counts = sources.iter().flat_map(|source| keys.iter().filter_map(|key| source[key].as_i64()));
        counts.filter(|count| *count >= 0).reduce(i64::saturating_add)
    };
    let whole = [&result["usage"]];
    Usage {
        cost_usd: result["total_cost_usd"].as_f64().filter(|cost| *cost >= 0.0),
        input_tokens: sum(&models, &["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"])
            .or_else(|| sum(&whole, &["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"])),
        output_tokens: sum(&models, &["outputTokens"]).or_else(|| sum(&whole, &["output_tokens"])),
    }
}

#[cfg(test)]
mod tests {
    use drover::v1::Refusal;
    use serde_json::json;

    use super::*;
    use crate::worker::{
        agent::{Report, stream::read_all},
        failure::FailureKind,
    };

    fn read(lines: &[Value]) -> (Vec<String>, Report) {
        let parsed = read_all(Events::default(), lines);
        (parsed.entries, parsed.report)
    }

    fn failure(lines: &[Value]) -> Option<FailureKind> {
        read(lines).1.check().err().map(|failure| failure.kind)
    }

    #[test]
    fn text_and_tools_are_read_nested_and_at_top_level() {
        let edit = json!({"type": "tool_use", "name": "Edit", "input": {"file_path": "/t/tree/src/date.rs"}});
        let (entries, report) = read(&[
            json!({"type": "system", "subtype": "init"}),
            json!({"type": "assistant", "message": {"content": [{"type": "text", "text": "One."}, edit]}}),
            json!({"type": "user", "message": {"content": "a tool's answer"}}),
            json!({"type": "tool_use", "name": "Stop", "input": 7}),
            json!("{not json"),
            json!([1]),
            json!({"type": "text", "text": "Two."}),
            json!({"type": "result", "result": "Two."}),
        ]);
        let expected = ["[text] One.", "[tool:Edit] src/date.rs", "[tool:Stop]", "{not json", "[1]", "[text] Two."];
        assert_eq!(entries, expected);
        assert_eq!((report.last_words.as_str(), report.check()), ("Two.", Ok(())));
    }

    #[test]
    fn usage_is_the_last_total_and_unknown_is_not_zero() {
        let models =
            json!({"a": {"inputTokens": 5, "cacheReadInputTokens": 2, "outputTokens": 1}, "b": {"inputTokens": 3}});
        let (_, report) = read(&[
            json!({"type": "result", "total_cost_usd": 0.25}),
            json!({"type": "result", "total_cost_usd": 0.5, "usage": {"input_tokens": 5}, "modelUsage": models}),
        ]);
        assert_eq!(report.usage, Usage { cost_usd: Some(0.5), input_tokens: Some(10), output_tokens: Some(1) });
        assert_eq!(read(&[json!({"type": "result"})]).1.usage, Usage::default());
    }

    #[test]
    fn api_errors_are_told_apart_though_their_subtype_says_success() {
        for (error, status, expected) in [
            ("authentication_failed", json!(401), FailureKind::AgentUnfit),
            ("rate_limit", json!(429), FailureKind::Limited(None)),
            ("billing_error", json!(400), FailureKind::Limited(None)),
            ("server_error", json!(529), FailureKind::Transient),
            ("unknown", json!(null), FailureKind::Transient),
            ("invalid_request", json!(400), FailureKind::Failed),
        ] {
            let result = json!({"type": "result", "subtype": "success", "is_error": true, "terminal_reason": "api_error",
                "api_error_status": status});
            assert_eq!(failure(&[json!({"type": "assistant", "error": error}), result]), Some(expected), "{error}");
        }
        let budget = json!({"type": "result", "subtype": "error_max_budget_usd", "is_error": true});
        assert_eq!(failure(&[budget]), Some(FailureKind::Refused(Refusal::BudgetSpent)));
    }

    #[test]
    fn a_quota_notice_is_no_success_but_talk_of_quotas_is() {
        let answer = |message| [json!({"type": "result", "is_error": false, "result": message})];
        let reset = Timestamp::from_second(1_800_000_000).ok();
        assert_eq!(failure(&answer("Claude AI usage limit reached|1800000000")), Some(FailureKind::Limited(reset)));
        assert_eq!(failure(&answer("You’ve hit your limit · resets 3pm")), Some(FailureKind::Limited(None)));
        assert_eq!(failure(&[json!("Working"), json!("Usage limit reached.")]), Some(FailureKind::Limited(None)));
        assert_eq!(failure(&answer("The page now says \"usage limit reached\".")), None);
    }

    #[test]
    fn plain_output_leaves_its_last_lines_as_last_words() {
        let (_, report) = read(&(0..5000).map(|number| json!(format!("line å {number}"))).collect::<Vec<_>>());
        assert!(report.last_words.starts_with("line") && report.last_words.ends_with("line å 4999\n"));
        assert!(report.last_words.len() < limits::MESSAGE);
    }
}
