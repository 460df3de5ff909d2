//! Everything that the CLI prints. Results go to stdout and notes to stderr. Terminal escapes in any text are removed.

mod folder;
pub mod format;
pub mod prompt;
mod race;
mod table;
pub mod task;

use std::{
    io::{self, IsTerminal, Write},
    sync::LazyLock,
};

use anyhow::{Context, Result};
use console::style;
use drover::text::printable;
pub use folder::NewFolder;
use prost_reflect::{DescriptorPool, DynamicMessage};
pub use table::Table;

/// The reader of stdout has closed the pipe.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct ClosedPipe;

/// Writes to stdout unchanged. The caller must make sure that the bytes are safe for a terminal.
pub fn raw(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        written => written.context("cannot write the output"),
    }
}

pub fn line(text: &str) -> Result<()> {
    raw(format!("{}\n", printable(text)))
}

/// Prints a file's content: unchanged in a pipe, so that a diff still applies, and sanitised on a terminal.
pub fn document(bytes: &[u8]) -> Result<()> {
    if io::stdout().is_terminal() { line(String::from_utf8_lossy(bytes).trim_end_matches('\n')) } else { raw(bytes) }
}

/// One line of protobuf's canonical JSON.
pub fn to_json<M: prost::Name>(message: &M) -> Result<String> {
    static POOL: LazyLock<DescriptorPool> =
        LazyLock::new(|| DescriptorPool::decode(drover::DESCRIPTOR).expect("the build script wrote the descriptor"));
    let descriptor = POOL.get_message_by_name(&M::full_name()).context("the message is not in the API")?;
    json_line(&DynamicMessage::decode(descriptor, message.encode_to_vec().as_slice())?)
}

/// One line of JSON. It also escapes the control characters that JSON allows but terminals obey.
pub fn json_line(value: &impl serde::Serialize) -> Result<String> {
    let mut line = String::new();
    for c in serde_json::to_string(value)?.chars() {
        if c.is_control() { line += &format!("\\u{:04x}", c as u32) } else { line.push(c) }
    }
    Ok(line + "\n")
}

pub fn json<M: prost::Name>(message: &M) -> Result<()> {
    raw(to_json(message)?)
}

pub fn json_each<M: prost::Name>(messages: &[M]) -> Result<()> {
    messages.iter().try_for_each(json)
}

/// Writes to stderr unchanged. Errors are ignored, so that work continues when nobody reads stderr.
pub fn raw_note(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub fn note(text: &str) {
    raw_note(&format!("{}\n", printable(text)));
}

pub fn warning(text: &str) {
    raw_note(&format!("{} {}\n", style("warning:").for_stderr().yellow().bold(), printable(text)));
}

pub fn error(text: &str) {
    raw_note(&format!("{} {}\n", style("error:").for_stderr().red().bold(), printable(text)));
}

#[cfg(test)]
mod tests {
    use drover::v1::{Task, TaskState};

    use super::*;

    #[test]
    fn json_is_canonical_and_holds_no_control_character() {
        let task = Task {
            title: "\x1b\u{9b}".into(),
            state: TaskState::Queued.into(),
            cost_usd: Some(0.0),
            create_time: Some(prost_types::Timestamp { seconds: 0, nanos: 0 }),
            ..Task::default()
        };
        assert_eq!(
            to_json(&task).unwrap().trim_end(),
            r#"{"title":"\u001b\u009b","state":"TASK_STATE_QUEUED","costUsd":0.0,"createTime":"1970-01-01T00:00:00Z"}"#
        );
    }
}
