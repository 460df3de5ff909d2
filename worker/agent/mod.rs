//! Coding agents: how each is started, how its output is read, and what its ending means.

mod claude;
mod command;
mod progress;
mod report;
mod run;
mod stream;
pub mod transcript;

use std::{io, sync::Arc};

use drover::v1::{AgentKind, RunAgent};
pub use progress::Progress;
pub use report::Report;
pub use run::{Ending, Run};
pub use transcript::Transcripts;
use uuid::Uuid;

use crate::{
    data::TaskFolder,
    failure::Failure,
    process::{Exit, environment::Environment},
};

/// What differs between kinds of agent. Timers, logging and clean-up are the same for all: see `Run`.
pub trait Agent: Send + Sync {
    /// The worker's variables that it needs, its login among them.
    fn environment(&self) -> Environment;

    /// The program and its arguments. The prompt goes to its stdin. `resume` is a session that `transcripts` holds.
    fn command(&self, task: &TaskFolder, resume: Option<Uuid>) -> io::Result<Vec<String>>;

    /// Where the worker finds its conversations. `None` if it cannot resume one.
    fn transcripts(&self, task: &TaskFolder) -> Option<Arc<dyn Transcripts>>;

    /// Whether its stdout is Claude Code's stream-json, and not plain lines.
    fn prints_events(&self) -> bool;

    /// Whether it did its work, as far as it can say so itself.
    fn judge(&self, exit: &Exit, report: &Report) -> Result<(), Failure>;
}

/// `None` for a kind that this release does not know.
pub fn for_job(run: &RunAgent) -> Option<Box<dyn Agent>> {
    let settings = run.agent.clone()?;
    match settings.kind() {
        AgentKind::Claude => Some(Box::new(claude::Claude::new(settings, run))),
        AgentKind::Command => Some(Box::new(command::Command(settings))),
        AgentKind::Codex | AgentKind::Unspecified => None,
    }
}
