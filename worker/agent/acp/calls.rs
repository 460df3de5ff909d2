//! Tracks an agent's tool calls, which the agent describes in several updates, and logs each call once.

use std::{collections::HashMap, path::PathBuf};

use agent_client_protocol::v1::schema::{ToolCallContent, ToolCallId, ToolCallStatus, ToolCallUpdate, ToolKind};

use crate::worker::agent::stream::ParsedOutput;

/// Bounds the worker's memory if an agent never finishes its calls.
const MOST_OPEN: usize = 64;

#[derive(Clone, Default)]
pub struct Call {
    pub kind: ToolKind,
    pub title: String,
    /// The command from the call's raw input, for agents that do not put the command in the title.
    pub command: Option<String>,
    /// The files that the agent says the call touches.
    pub paths: Vec<PathBuf>,
    is_logged: bool,
}

impl Call {
    pub fn command(&self) -> &str {
        self.command.as_deref().unwrap_or(&self.title)
    }
}

#[derive(Default)]
pub struct Calls(HashMap<ToolCallId, Call>);

impl Calls {
    /// Returns all that is known of the call. The call is logged once it runs or `asks` for permission, since its
    /// details may be missing until then.
    pub fn note(&mut self, update: ToolCallUpdate, asks: bool, parsed: &mut ParsedOutput) -> Call {
        parsed.report.was_answered = true;
        let (mut call, changed) = (self.0.remove(&update.tool_call_id).unwrap_or_default(), update.fields);
        call.kind = changed.kind.unwrap_or(call.kind);
        call.title = changed.title.unwrap_or(call.title);
        if let Some(command) = changed.raw_input.as_ref().and_then(|input| input.get("command")) {
            call.command = Some(command.as_str().map_or_else(|| command.to_string(), str::to_owned));
        }
        let diffs = changed.content.into_iter().flatten().filter_map(|content| match content {
            ToolCallContent::Diff(diff) => Some(diff.path),
            _ => None,
        });
        let paths: Vec<_> =
            changed.locations.into_iter().flatten().map(|location| location.path).chain(diffs).collect();
        if !paths.is_empty() {
            call.paths = paths;
        }
        if !call.is_logged && (asks || changed.status.is_some_and(|status| status != ToolCallStatus::Pending)) {
            call.is_logged = true;
            let path = call.paths.first().filter(|_| call.kind != ToolKind::Execute).and_then(|path| path.to_str());
            parsed.tool(&format!("{:?}", call.kind), path.unwrap_or(call.command()));
        }
        if !matches!(changed.status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed)) {
            if self.0.len() >= MOST_OPEN {
                self.0.clear();
            }
            self.0.insert(update.tool_call_id, call.clone());
        }
        call
    }
}
