//! The stream reader, for plain lines and for the events of Claude Code and Codex.

#[path = "../worker/agent/claude/events.rs"]
mod claude;
#[path = "../worker/agent/codex/events.rs"]
mod codex;
#[path = "../worker/agent/report.rs"]
mod report;
#[path = "../worker/agent/stream.rs"]
mod stream;

use stream::{Format, Reader};

use crate::{limits, log::Lines};

/// No output is an error, and what is kept of it stays bounded.
pub fn stream_reading(output: &[u8]) {
    let formats: [Option<Box<dyn Format>>; 3] =
        [None, Some(Box::<claude::Events>::default()), Some(Box::new(codex::Events))];
    for format in formats {
        let mut reader = Reader::new(format, "/tree");
        Lines::new(reader.longest_line()).finish(output).iter().for_each(|line| reader.read(line));
        reader.finish();
        let report = reader.heard.report;
        assert!(report.last_words.len() <= limits::MESSAGE + 64);
        assert!(report.usage.cost_usd.is_none_or(|cost| cost >= 0.0));
        assert!(report.check().err().is_none_or(|failure| !failure.message.is_empty()));
    }
}
