//! The progress of a running agent, for the code that stores its conversation while it runs.

use drover::limits;
use uuid::Uuid;

use super::{Report, report::keep_end};

/// The size limit of a recap, which leaves room for the marks that replace secrets.
const RECAP: usize = limits::MESSAGE * 3 / 4;
/// Only this many entries of one read are added to the recap, which keeps just its end anyway.
const RECAP_ENTRIES: usize = 100;

#[derive(Clone, Default, PartialEq)]
pub struct Progress {
    /// The agent's id for the conversation, once the agent has reported it.
    pub session: Option<Uuid>,
    /// The agent's last messages and tool calls, as they appear in the log.
    pub recap: String,
    /// How many entries were logged since the model first responded. Until then there is nothing new to store.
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
