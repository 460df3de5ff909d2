//! The client side of an ACP session with one prompt. The client does no I/O: it takes lines and returns replies.

use std::mem;

use agent_client_protocol::{
    schema::ProtocolVersion,
    v1::schema::{
        ContentBlock, Error, ErrorCode, Implementation, InitializeRequest, InitializeResponse, JsonRpcMessage,
        NewSessionRequest, NewSessionResponse, PromptRequest, PromptResponse, Request, RequestId,
        RequestPermissionRequest, Response, SessionConfigOptionCategory, SessionId, SessionNotification, SessionUpdate,
        SetSessionConfigOptionRequest, StopReason,
    },
};
use drover::{limits, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{calls::Calls, permissions};
use crate::worker::{
    agent::{
        Brief,
        report::{ModelError, budget_spent},
        stream::{Format, Handshake, ParsedOutput},
    },
    failure::{Failure, FailureKind},
};

const INITIALIZE: &str = "initialize";
const NEW_SESSION: &str = "session/new";
const SET_OPTION: &str = "session/set_config_option";
/// Agents without session options, such as Gemini CLI, take the model through this method.
const SET_MODEL: &str = "session/set_model";
const PROMPT: &str = "session/prompt";

pub const MODE_HINT: &str = " (does agent.command start it in its ACP mode?)";
const LOG_IN: &str = "log it in as the worker's user, or name its key's variable in agent.env";

pub struct Client {
    brief: Brief,
    prompt: String,
    /// The id and method of the one request that awaits a response.
    pending_request: (i64, &'static str),
    session: SessionId,
    /// The chunks of the agent's current message, joined.
    partial_message: String,
    calls: Calls,
}

impl Client {
    /// Returns the client and the first line to send to the agent.
    pub fn new(brief: Brief, prompt: String) -> (Self, String) {
        let session = SessionId::new("");
        let mut client = Self {
            brief,
            prompt,
            pending_request: (0, ""),
            session,
            partial_message: String::new(),
            calls: Calls::default(),
        };
        // The client offers no capabilities, so the agent reads files, writes files and runs commands itself.
        let hello =
            InitializeRequest::new(ProtocolVersion::V1).client_info(Implementation::new("drover", drover::VERSION));
        let opening = client.ask(INITIALIZE, hello);
        (client, opening)
    }

    fn ask(&mut self, method: &'static str, params: impl Serialize) -> String {
        self.pending_request = (self.pending_request.0 + 1, method);
        line(Request { id: RequestId::Number(self.pending_request.0), method: method.into(), params: Some(params) })
    }

    fn send_prompt(&mut self) -> String {
        let prompt = ContentBlock::from(mem::take(&mut self.prompt));
        self.ask(PROMPT, PromptRequest::new(self.session.clone(), vec![prompt]))
    }

    fn handle_response(&mut self, message: &Value, parsed: &mut ParsedOutput) -> Result<(), Failure> {
        let (id, method) = self.pending_request;
        let error = Some(&message["error"]).filter(|error| !error.is_null());
        // An error has no id if the agent could not read the request.
        if message["id"] != id && !(message["id"].is_null() && error.is_some()) {
            return Err(protocol_error(&format!(
                "it answered a request that was never made, with the id {}",
                message["id"]
            )));
        }
        if let Some(error) = error {
            return Err(self.failure(&parse(error, method)?));
        }
        let result = &message["result"];
        let next = match method {
            INITIALIZE => self.open_session(&parse(result, method)?)?,
            NEW_SESSION => self.choose_model(parse(result, method)?),
            PROMPT => return self.end_turn(result, parsed),
            _ => self.send_prompt(),
        };
        parsed.replies.push(next);
        Ok(())
    }

    fn open_session(&mut self, welcome: &InitializeResponse) -> Result<String, Failure> {
        if welcome.protocol_version != ProtocolVersion::V1 {
            return Err(protocol_error(&format!(
                "it speaks version {}, and drover only 1",
                json!(welcome.protocol_version)
            )));
        }
        let mut request = NewSessionRequest::new(self.brief.tree());
        if welcome.agent_capabilities.session_capabilities.additional_directories.is_some() {
            request.additional_directories = self.brief.task.artefact_folders();
        }
        Ok(self.ask(NEW_SESSION, request))
    }

    fn choose_model(&mut self, opened: NewSessionResponse) -> String {
        self.session = opened.session_id;
        let (session, model) = (self.session.clone(), self.brief.settings.model.clone());
        let mut options = opened.config_options.into_iter().flatten();
        match options.find(|option| option.category == Some(SessionConfigOptionCategory::Model)) {
            _ if model.is_empty() => self.send_prompt(),
            Some(option) => self.ask(SET_OPTION, SetSessionConfigOptionRequest::new(session, option.id, &*model)),
            None => self.ask(SET_MODEL, json!({"sessionId": session, "modelId": model})),
        }
    }

    fn end_turn(&mut self, result: &Value, parsed: &mut ParsedOutput) -> Result<(), Failure> {
        // The count of tokens is not yet a stable part of the protocol.
        let count = |key: &str| result["usage"][key].as_i64().filter(|count| *count >= 0);
        (parsed.report.usage.input_tokens, parsed.report.usage.output_tokens) =
            (count("inputTokens"), count("outputTokens"));
        match parse::<PromptResponse>(result, PROMPT)?.stop_reason {
            StopReason::EndTurn => {
                self.finish(parsed);
                parsed.report.result = Some(Ok(()));
                Ok(())
            }
            reason => Err(FailureKind::Failed.because(format!("the agent ended its turn early: {}", json!(reason)))),
        }
    }

    /// Classifies an error. Some agents give the model's HTTP status as the code, and others give only a message.
    fn failure(&self, error: &Error) -> Failure {
        let data = error.data.as_ref().map_or_else(String::new, |data| format!(" {data}"));
        let details = format!("{}{data}", error.message);
        let model_error = match (error.code, self.pending_request.1) {
            (ErrorCode::AuthRequired, _) => ModelError::LoggedOut,
            (code, PROMPT) => {
                ModelError::from_status(i32::from(code).into()).unwrap_or_else(|| ModelError::from_message(&details))
            }
            (_, SET_OPTION | SET_MODEL) => {
                let (model, details) = (&self.brief.settings.model, text::cut(&details, limits::TITLE));
                return FailureKind::Failed.because(format!(
                    "the agent does not take the model '{model}' ({details}); name another, or choose it in \
                     agent.command"
                ));
            }
            (_, method) => return ModelError::Other.failure(&format!("`{method}` failed: {details}"), None, LOG_IN),
        };
        model_error.failure(&details, None, LOG_IN)
    }

    fn handle_request(&mut self, method: &str, message: &Value, parsed: &mut ParsedOutput) -> Result<(), Failure> {
        let id: RequestId = parse(&message["id"], method)?;
        let answer = if method == "session/request_permission" {
            let request: RequestPermissionRequest = parse(&message["params"], method)?;
            self.finish(parsed);
            let call = self.calls.note(request.tool_call, true, parsed);
            let is_allowed = permissions::allows(&self.brief, &call);
            if !is_allowed {
                parsed.warn(&format!("the agent was denied this use of {:?}", call.kind));
            }
            Ok(permissions::answer(&request.options, is_allowed))
        } else {
            Err(Error::method_not_found())
        };
        parsed.replies.push(line(Response::new(id, answer)));
        Ok(())
    }

    fn handle_update(&mut self, update: SessionUpdate, parsed: &mut ParsedOutput) -> Result<(), Failure> {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                parsed.report.was_answered = true;
                if let ContentBlock::Text(part) = chunk.content {
                    self.partial_message.push_str(&part.text);
                }
                if self.partial_message.len() >= limits::LOG_LINE {
                    self.finish(parsed);
                }
            }
            SessionUpdate::ToolCall(call) => {
                self.finish(parsed);
                self.calls.note(call.into(), false, parsed);
            }
            SessionUpdate::ToolCallUpdate(update) => {
                self.finish(parsed);
                self.calls.note(update, false, parsed);
            }
            SessionUpdate::UsageUpdate(usage) => {
                let cost = usage.cost.filter(|cost| cost.currency == "USD" && cost.amount >= 0.0);
                let Some(dollars) = cost.map(|cost| cost.amount) else { return Ok(()) };
                parsed.report.usage.cost_usd = Some(dollars);
                if self.brief.max_cost_usd.is_some_and(|left| dollars > left) {
                    return Err(budget_spent(&format!("${dollars:.2}")));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Format for Client {
    fn read(&mut self, message: &Value, parsed: &mut ParsedOutput) -> bool {
        if message["jsonrpc"] != "2.0" {
            return false;
        }
        let taken = match (message["method"].as_str(), message.get("id")) {
            _ if parsed.report.result.is_some() => Ok(()),
            (Some(method), Some(_)) => self.handle_request(method, message, parsed),
            // An update that cannot be parsed is ignored, since its kind may be newer than this release.
            (Some("session/update"), None) => SessionNotification::deserialize(&message["params"])
                .map_or(Ok(()), |notification| self.handle_update(notification.update, parsed)),
            (Some(_), None) => Ok(()),
            (None, _) => self.handle_response(message, parsed),
        };
        if let Err(failure) = taken {
            self.finish(parsed);
            parsed.warn(&failure.message);
            parsed.report.result = Some(Err(failure));
        }
        true
    }

    fn finish(&mut self, parsed: &mut ParsedOutput) {
        parsed.log_text(&mem::take(&mut self.partial_message));
    }

    fn is_dialogue(&self) -> bool {
        true
    }

    fn handshake(&self) -> Option<Handshake> {
        Some(Handshake { request: self.pending_request.1, hint: MODE_HINT })
            .filter(|handshake| handshake.request != PROMPT)
    }
}

fn line(message: impl Serialize) -> String {
    format!("{}\n", json!(JsonRpcMessage::wrap(message)))
}

fn parse<'a, T: Deserialize<'a>>(value: &'a Value, method: &str) -> Result<T, Failure> {
    T::deserialize(value)
        .map_err(|error| protocol_error(&format!("its message for `{method}` cannot be read: {error}")))
}

fn protocol_error(what: &str) -> Failure {
    let what = text::cut(what, limits::TITLE);
    FailureKind::Failed
        .because(format!("the agent broke the Agent Client Protocol: {what}; upgrade it, or use another"))
}

#[cfg(test)]
mod tests {
    use drover::v1::{self, Refusal, RunAgent};

    use super::*;
    use crate::worker::agent::stream::read_all;

    fn answer(id: i64, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": id, "result": result})
    }

    fn update(update: Value) -> Value {
        json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s", "update": update}})
    }

    /// The session is opened with a model that is an option, so the prompt is the fourth request.
    fn run_turn(turn: &[Value]) -> ParsedOutput {
        let agent = Some(v1::Agent { model: "large".into(), ..Default::default() });
        let brief = Brief::example("/t".as_ref(), &RunAgent { agent, max_cost_usd: Some(1.0), ..Default::default() });
        let option = json!({"id": "m", "name": "M", "category": "model", "type": "select", "currentValue": "small",
            "options": []});
        let opening = [
            answer(1, json!({"protocolVersion": 1})),
            answer(2, json!({"sessionId": "s", "configOptions": [option]})),
            answer(3, json!({})),
        ];
        read_all(Client::new(brief, "Work".into()).0, &[&opening, turn].concat())
    }

    #[test]
    fn parts_are_joined_a_call_is_logged_once_and_what_is_unknown_is_passed_over() {
        let part =
            |text| update(json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}));
        let progress = |status| {
            update(json!({"sessionUpdate": "tool_call_update", "toolCallId": "c", "status": status,
                "locations": [{"path": "/t/tree/a"}]}))
        };
        let parsed = run_turn(&[
            part("One "),
            part("thing."),
            update(json!({"sessionUpdate": "tool_call", "toolCallId": "c", "title": "read", "kind": "read"})),
            progress("in_progress"),
            progress("completed"),
            update(json!({"sessionUpdate": "from_the_future"})),
            json!({"jsonrpc": "2.0", "id": "x", "method": "terminal/create"}),
            json!("A banner"),
            part("Done."),
            answer(4, json!({"stopReason": "end_turn"})),
        ]);
        assert_eq!(parsed.entries, ["[text] One thing.", "[tool:Read] a", "A banner", "[text] Done."]);
        assert_eq!((parsed.report.last_words.as_str(), parsed.report.result), ("Done.", Some(Ok(()))));
        assert!(parsed.replies[1].contains(r#""configId":"m","value":"large""#), "{:?}", parsed.replies);
        assert!(parsed.replies[3].contains(r#""id":"x","error":{"code":-32601"#), "{:?}", parsed.replies);
    }

    #[test]
    fn each_bad_ending_has_its_kind() {
        let error =
            |code: i32, details| json!({"jsonrpc": "2.0", "id": 4, "error": {"code": code, "message": details}});
        let cost =
            json!({"sessionUpdate": "usage_update", "used": 1, "size": 2, "cost": {"amount": 1.5, "currency": "USD"}});
        for (last, expected) in [
            (error(-32000, "Authentication required"), FailureKind::AgentUnfit),
            (error(429, "Slow down"), FailureKind::Limited(None)),
            (error(-32603, "Internal error: Overloaded"), FailureKind::Transient),
            (error(-32603, "Internal error"), FailureKind::Failed),
            (answer(4, json!({"stopReason": "refusal"})), FailureKind::Failed),
            (answer(4, json!(null)), FailureKind::Failed),
            (answer(3, json!({"stopReason": "end_turn"})), FailureKind::Failed),
            (update(cost), FailureKind::Refused(Refusal::BudgetSpent)),
        ] {
            assert_eq!(run_turn(std::slice::from_ref(&last)).report.check().unwrap_err().kind, expected, "{last}");
        }
    }
}
