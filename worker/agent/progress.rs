//! How far a running agent has come, for those who store its conversation meanwhile.

use drover::limits;
use uuid::Uuid;

use super::{Report, report::keep_end};

/// Leaves room for the marks of masking.
const RECAP: usize = limits::MESSAGE * 3 / 4;
/// More entries than this from one read say no more than their end does.
const RECAP_ENTRIES: usize = 100;

#[derive(Clone, Default, PartialEq)]
pub struct Progress {
    /// The agent's own name for the conversation, once it has said it.
    pub session: Option<Uuid>,
    /// Its last words and tool calls, as the log has them.
    pub recap: String,
    /// How many entries it has logged since the model first answered. Until then it has nothing new to keep.
    pub entries: usize,
}

impl Progress {
    pub(super) fn note(&mut self, report: &Report, entries: &[String]) {
        if !report.was_answered {
            return;
        }
        self.session = report.session;
        self.entries += entries.len();
        for entry in &entries[entries.len().saturating_sub(RECAP_ENTRIES)..] {
            keep_end(&mut self.recap, entry, RECAP);
        }
    }
}
