//! Reads an agent's stdout, line by line, into log entries and a report. No line is an error.

use drover::{limits, text};
use serde_json::Value;

use super::report::{Report, keep_tail};
use crate::worker::log::Line;

/// A longer line is logged cut and not read. An edit of a 5 MB file makes an event of 10 MB.
const LONGEST_EVENT: usize = 16 * 1024 * 1024;
const LONGEST_TOOL_INPUT: usize = 2048;

/// The events of one kind of agent, each a line of JSON.
pub trait Format: Send {
    /// Answers whether `event` is one of them. If not, its line is logged as it is.
    fn read(&mut self, event: &Value, heard: &mut Heard) -> bool;

    /// Gives up what it has held back, since the stream has ended.
    fn finish(&mut self, _heard: &mut Heard) {}

    /// Whether the agent's stdin stays open for `Heard::replies`, until its result.
    fn is_dialogue(&self) -> bool {
        false
    }

    /// The request that the agent must answer before it begins to work, if there is one.
    fn greeting(&self) -> Option<Greeting> {
        None
    }
}

#[derive(Clone, Copy, Default)]
pub struct Greeting {
    pub request: &'static str,
    /// The likeliest reason for its silence.
    pub hint: &'static str,
}

/// What an agent's lines have amounted to.
#[derive(Default)]
pub struct Heard {
    /// For the log.
    pub entries: Vec<String>,
    /// Lines for the agent's stdin.
    pub replies: Vec<String>,
    pub report: Report,
    /// Paths under this are shown relative to it. It ends in a slash.
    tree: String,
}

impl Heard {
    pub fn say(&mut self, words: &str) {
        if !words.trim().is_empty() {
            self.report.last_words = text::cut(words.trim(), limits::MESSAGE).into_owned();
            self.entries.push(format!("[text] {}", words.trim()));
        }
    }

    pub fn tool(&mut self, name: &str, input: &str) {
        let input = text::cut(input.strip_prefix(&self.tree).unwrap_or(input), LONGEST_TOOL_INPUT);
        self.entries.push(format!("[tool:{name}] {input}").trim_end().to_owned());
    }

    pub fn warn(&mut self, words: &str) {
        self.entries.push(format!("Warning: {words}"));
    }
}

pub struct Reader {
    /// Absent for plain lines.
    pub format: Option<Box<dyn Format>>,
    pub heard: Heard,
}

impl Reader {
    pub fn new(format: Option<Box<dyn Format>>, tree: &str) -> Self {
        Self { format, heard: Heard { tree: format!("{tree}/"), ..Heard::default() } }
    }

    pub fn longest_line(&self) -> usize {
        if self.format.is_some() { LONGEST_EVENT } else { limits::LOG_LINE }
    }

    pub fn read(&mut self, line: &Line) {
        if let Some(format) = self.format.as_mut().filter(|_| line.dropped == 0)
            && let Ok(event) = serde_json::from_str(&String::from_utf8_lossy(&line.kept))
            && format.read(&event, &mut self.heard)
        {
            return;
        }
        let (text, report) = (line.text(), &mut self.heard.report);
        report.was_answered |= self.format.is_none();
        if report.result.is_none() {
            keep_tail(&mut report.last_words, &text);
        }
        self.heard.entries.push(text);
    }

    pub fn finish(&mut self) {
        if let Some(format) = &mut self.format {
            format.finish(&mut self.heard);
        }
    }
}

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Reads each value as a line, and a string as it is.
#[cfg(test)]
pub fn read_all(format: impl Format + 'static, lines: &[Value]) -> Heard {
    let mut reader = Reader::new(Some(Box::new(format)), "/t/tree");
    for line in lines {
        let kept = line.as_str().map_or_else(|| line.to_string(), str::to_owned).into_bytes();
        reader.read(&Line { kept, dropped: 0 });
    }
    reader.finish();
    reader.heard
}
