//! Coding agents: how each is started, how its output is read, and what its ending means.

mod acp;
mod brief;
mod claude;
mod codex;
mod command;
mod progress;
#[cfg(test)]
mod properties;
mod report;
mod run;
mod stream;
pub mod transcript;

use std::{io, sync::Arc};

use brief::Brief;
use drover::v1::{self, AgentKind, RunAgent};
pub use progress::Progress;
pub use report::Report;
pub use run::{Ending, Run};
use stream::Format;
pub use transcript::Transcripts;
use uuid::Uuid;

use crate::{
    data::TaskFolder,
    failure::Failure,
    gateway::Route,
    process::{Exit, environment::Environment, sandbox::Login},
};

/// What differs between kinds of agent. Timers, logging and clean-up are the same for all: see `Run`.
pub trait Agent: Send + Sync {
    /// The worker's variables that it needs, its login among them.
    fn environment(&self) -> Environment;

    /// What it needs from its user's files in a sandbox.
    fn login(&self) -> Login {
        Login::default()
    }

    /// How it would reach its model with a key from `environment`. `None` if it logs in another way.
    fn route(&self, _environment: &Environment) -> Option<Route> {
        None
    }

    /// Where the worker finds its conversations. `None` if it cannot resume one.
    fn transcripts(&self) -> Option<Arc<dyn Transcripts>> {
        None
    }

    /// How to run it once. `resume` is a session that `transcripts` holds.
    fn invocation(&self, prompt: &str, resume: Option<Uuid>) -> io::Result<Invocation>;

    /// Whether it did its work, as far as it can say so itself.
    fn judge(&self, exit: &Exit, report: &Report) -> Result<(), Failure>;
}

pub struct Invocation {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// For its stdin.
    pub input: String,
    /// How to read its stdout. `None` for plain lines.
    pub format: Option<Box<dyn Format>>,
}

/// `None` for a kind that this release does not know. A `sandboxed` agent is run without permission rules of its own.
pub fn for_job(run: &RunAgent, task: &TaskFolder, sandboxed: bool) -> Option<Box<dyn Agent>> {
    let brief = Brief::new(run, task, sandboxed);
    match brief.settings.kind() {
        AgentKind::Claude => Some(Box::new(claude::Claude(brief))),
        AgentKind::Codex => Some(Box::new(codex::Codex(brief))),
        AgentKind::Acp => Some(Box::new(acp::Acp(brief))),
        AgentKind::Command => Some(Box::new(command::Command(brief))),
        AgentKind::Unspecified => None,
    }
}

/// Every login that this worker's agents may have. Work that one agent began may be committed after another's job.
pub fn logins(task: &TaskFolder) -> Vec<Login> {
    let known = [(AgentKind::Claude, "claude"), (AgentKind::Codex, "codex"), (AgentKind::Acp, acp::GEMINI)];
    let agents = known.into_iter().filter_map(|(kind, program)| {
        let agent = v1::Agent { kind: kind.into(), command: vec![program.into()], ..v1::Agent::default() };
        for_job(&RunAgent { agent: Some(agent), ..RunAgent::default() }, task, false)
    });
    agents.map(|agent| agent.login()).collect()
}
