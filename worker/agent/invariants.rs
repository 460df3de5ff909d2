//! Invariants that hold for any output of an agent. The fuzzer calls this module, and a violation panics.

use drover::limits;

use super::{Format, claude, codex, stream::Reader};
use crate::worker::log::Lines;

/// Reading never fails, and what is kept of the output stays bounded.
pub fn stream_reading(output: &[u8]) {
    let formats: [Option<Box<dyn Format>>; 3] =
        [None, Some(Box::<claude::Events>::default()), Some(Box::new(codex::Events))];
    for format in formats {
        let mut reader = Reader::new(format, "/tree");
        Lines::new(reader.longest_line()).finish(output).iter().for_each(|line| reader.read(line));
        reader.finish();
        let report = reader.parsed.report;
        assert!(report.last_words.len() <= limits::MESSAGE + 64);
        assert!(report.usage.cost_usd.is_none_or(|cost| cost >= 0.0));
        assert!(report.check().err().is_none_or(|failure| !failure.message.is_empty()));
    }
}
