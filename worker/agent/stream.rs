//! Parses an agent's stdout, line by line, into log entries and a report. Parsing never fails.

use drover::{limits, text};
use serde_json::Value;

use super::report::{Report, keep_tail};
use crate::worker::log::Line;

/// A longer line is truncated in the log, and not parsed. An edit of a 5 MB file makes an event of 10 MB.
const LONGEST_EVENT: usize = 16 * 1024 * 1024;
const LONGEST_TOOL_INPUT: usize = 2048;

/// Parses the events of one kind of agent. Each event is a line of JSON.
pub trait Format: Send {
    /// Returns whether `event` belongs to this format. If not, its line is logged as it is.
    fn read(&mut self, event: &Value, parsed: &mut ParsedOutput) -> bool;

    /// Flushes any buffered output when the stream has ended.
    fn finish(&mut self, _parsed: &mut ParsedOutput) {}

    /// Whether the agent's stdin stays open for `ParsedOutput::replies`, until its result.
    fn is_dialogue(&self) -> bool {
        false
    }

    /// The request that the agent must answer before it begins to work, if there is one.
    fn handshake(&self) -> Option<Handshake> {
        None
    }
}

#[derive(Clone, Copy, Default)]
pub struct Handshake {
    pub request: &'static str,
    /// The likeliest reason why the agent does not respond.
    pub hint: &'static str,
}

/// What has been parsed from an agent's output so far.
#[derive(Default)]
pub struct ParsedOutput {
    /// Entries for the job's log.
    pub entries: Vec<String>,
    /// Lines for the agent's stdin.
    pub replies: Vec<String>,
    pub report: Report,
    /// The worktree's path, ending in a slash. Paths under it are logged relative to it.
    tree: String,
}

impl ParsedOutput {
    pub fn log_text(&mut self, message: &str) {
        if !message.trim().is_empty() {
            self.report.last_words = text::cut(message.trim(), limits::MESSAGE).into_owned();
            self.entries.push(format!("[text] {}", message.trim()));
        }
    }

    pub fn tool(&mut self, name: &str, input: &str) {
        let input = text::cut(input.strip_prefix(&self.tree).unwrap_or(input), LONGEST_TOOL_INPUT);
        self.entries.push(format!("[tool:{name}] {input}").trim_end().to_owned());
    }

    pub fn warn(&mut self, message: &str) {
        self.entries.push(format!("Warning: {message}"));
    }
}

pub struct Reader {
    /// `None` for plain lines.
    pub format: Option<Box<dyn Format>>,
    pub parsed: ParsedOutput,
}

impl Reader {
    pub fn new(format: Option<Box<dyn Format>>, tree: &str) -> Self {
        Self { format, parsed: ParsedOutput { tree: format!("{tree}/"), ..ParsedOutput::default() } }
    }

    pub fn longest_line(&self) -> usize {
        if self.format.is_some() { LONGEST_EVENT } else { limits::LOG_LINE }
    }

    pub fn read(&mut self, line: &Line) {
        if let Some(format) = self.format.as_mut().filter(|_| line.dropped == 0)
            && let Ok(event) = serde_json::from_str(&String::from_utf8_lossy(&line.kept))
            && format.read(&event, &mut self.parsed)
        {
            return;
        }
        let (text, report) = (line.text(), &mut self.parsed.report);
        report.was_answered |= self.format.is_none();
        if report.result.is_none() {
            keep_tail(&mut report.last_words, &text);
        }
        self.parsed.entries.push(text);
    }

    pub fn finish(&mut self) {
        if let Some(format) = &mut self.format {
            format.finish(&mut self.parsed);
        }
    }
}

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Feeds each value to `format` as a line of JSON. A string is fed as it is, without quotes.
#[cfg(test)]
pub fn read_all(format: impl Format + 'static, lines: &[Value]) -> ParsedOutput {
    let mut reader = Reader::new(Some(Box::new(format)), "/t/tree");
    for line in lines {
        let kept = line.as_str().map_or_else(|| line.to_string(), str::to_owned).into_bytes();
        reader.read(&Line { kept, dropped: 0 });
    }
    reader.finish();
    reader.parsed
}
