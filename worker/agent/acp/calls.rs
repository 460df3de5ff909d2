//! Follows an agent's tool calls, which it describes bit by bit, and logs each once.

use std::{collections::HashMap, path::PathBuf};

use agent_client_protocol::v1::schema::{ToolCallContent, ToolCallId, ToolCallStatus, ToolCallUpdate, ToolKind};

use crate::worker::agent::stream::Heard;

/// Bounds what an agent that ends no call can make the worker hold.
const MOST_OPEN: usize = 64;

#[derive(Clone, Default)]
pub struct Call {
    pub kind: ToolKind,
    pub title: String,
    /// From its raw input, for programs whose title is not the command.
    pub command: Option<String>,
    /// The files that it says it touches.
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
    /// Answers all that is known of the call. It is logged once it runs or `asks` to, since until then it may be bare.
    pub fn note(&mut self, update: ToolCallUpdate, asks: bool, heard: &mut Heard) -> Call {
        heard.report.was_answered = true;
        let (mut call, news) = (self.0.remove(&update.tool_call_id).unwrap_or_default(), update.fields);
        call.kind = news.kind.unwrap_or(call.kind);
        call.title = news.title.unwrap_or(call.title);
        if let Some(command) = news.raw_input.as_ref().and_then(|input| input.get("command")) {
            call.command = Some(command.as_str().map_or_else(|| command.to_string(), str::to_owned));
        }
        let diffs = news.content.into_iter().flatten().filter_map(|content| match content {
            ToolCallContent::Diff(diff) => Some(diff.path),
            _ => None,
        });
        let paths: Vec<_> = news.locations.into_iter().flatten().map(|location| location.path).chain(diffs).collect();
        if !paths.is_empty() {
            call.paths = paths;
        }
        if !call.is_logged && (asks || news.status.is_some_and(|status| status != ToolCallStatus::Pending)) {
            call.is_logged = true;
            let path = call.paths.first().filter(|_| call.kind != ToolKind::Execute).and_then(|path| path.to_str());
            heard.tool(&format!("{:?}", call.kind), path.unwrap_or(call.command()));
        }
        if !matches!(news.status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed)) {
            if self.0.len() >= MOST_OPEN {
                self.0.clear();
            }
            self.0.insert(update.tool_call_id, call.clone());
        }
        call
    }
}
