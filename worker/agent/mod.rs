//! Coding agents: how each is started, how its output is read, and what its ending means.

mod acp;
mod brief;
mod claude;
mod codex;
mod command;
pub mod invariants;
mod progress;
#[cfg(test)]
mod properties;
mod report;
mod run;
mod stream;
pub mod transcript;

use std::{io, path::PathBuf, sync::Arc};

use brief::Brief;
use drover::{
    hosts::Host,
    v1::{self, AgentKind, RunAgent},
};
pub use progress::Progress;
pub use report::Report;
pub use run::{Ending, Run};
use stream::Format;
pub use transcript::Transcripts;
use uuid::Uuid;

use crate::worker::{
    data::TaskFolder,
    environment::Environment,
    failure::Failure,
    process::Exit,
    sandbox::{AgentFiles, Sandbox, gateway::Route},
};

/// What differs between kinds of agent. Timers, logging and clean-up are the same for all: see `Run`.
pub trait Agent: Send + Sync {
    /// The worker's variables that it needs, its login among them.
    fn environment(&self) -> Environment;

    /// Finds its user's login, and takes that out of its `environment`. It may add settings to its `command`.
    fn take_login(&self, _environment: &mut Environment, _command: &mut Vec<String>) -> Login {
        Login::default()
    }

    /// The files of JSON in which its user's secrets may be.
    fn secret_files(&self) -> Vec<PathBuf> {
        Vec::new()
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

/// What an agent gets in the place of its user's login.
#[derive(Default)]
pub struct Login {
    pub files: AgentFiles,
    /// Absent if drover knows of no key of its.
    pub route: Option<Route>,
    /// What it connects to without a route.
    pub hosts: Vec<Host>,
    /// The names that it tries to reach, and does as well without.
    pub unneeded: &'static [&'static str],
}

pub struct Invocation {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// For its stdin.
    pub input: String,
    /// How to read its stdout. `None` for plain lines.
    pub format: Option<Box<dyn Format>>,
}

/// `None` for a kind that this release does not know. In a sandbox an agent is run without permission rules of its own.
pub fn for_job(run: &RunAgent, task: &TaskFolder, sandbox: &Sandbox) -> Option<Box<dyn Agent>> {
    let brief = Brief::new(run, task, sandbox.method.is_on().then(|| sandbox.tree_of(task)));
    match brief.settings.kind() {
        AgentKind::Claude => Some(Box::new(claude::Claude(brief))),
        AgentKind::Codex => Some(Box::new(codex::Codex(brief))),
        AgentKind::Acp => Some(Box::new(acp::Acp(brief))),
        AgentKind::Command => Some(Box::new(command::Command(brief))),
        AgentKind::Unspecified => None,
    }
}

/// The files of every login that this worker's agents may have. Work that one agent began may be committed after
/// another's job.
pub fn secret_files(task: &TaskFolder, sandbox: &Sandbox) -> Vec<PathBuf> {
    let known = [(AgentKind::Claude, "claude"), (AgentKind::Codex, "codex"), (AgentKind::Acp, acp::gemini::PROGRAM)];
    let agents = known.into_iter().filter_map(|(kind, program)| {
        let agent = v1::Agent { kind: kind.into(), command: vec![program.into()], ..v1::Agent::default() };
        for_job(&RunAgent { agent: Some(agent), ..RunAgent::default() }, task, sandbox)
    });
    agents.flat_map(|agent| agent.secret_files()).collect()
}
