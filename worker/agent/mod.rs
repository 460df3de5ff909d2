//! Coding agents: how each is started, how its output is parsed, and how its outcome is decided.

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
mod setup;
mod stream;
pub mod transcript;

use std::{io, path::PathBuf, sync::Arc};

use brief::Brief;
pub use claude::prices::list_price as claude_list_price;
use drover::{
    hosts::Host,
    v1::{self, AgentKind, RunAgent},
};
pub use progress::Progress;
pub use report::Report;
pub use run::{Run, RunOutcome};
pub use setup::{Setup, Sources};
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
    /// Returns the worker's variables that the agent needs, including those of its login.
    fn environment(&self) -> Environment;

    /// Finds the user's login and removes it from `environment`. May add settings to `command`.
    fn take_login(&self, _environment: &mut Environment, _command: &mut Vec<String>) -> Login {
        Login::default()
    }

    /// Returns the JSON files that may hold the user's secrets.
    fn secret_files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Returns where the worker finds the agent's conversations, or `None` if the agent cannot resume one.
    fn transcripts(&self) -> Option<Arc<dyn Transcripts>> {
        None
    }

    /// Describes one run of the agent. `resume` is a session that `transcripts` holds.
    fn invocation(&self, prompt: &str, resume: Option<Uuid>) -> io::Result<Invocation>;

    /// Decides whether the agent succeeded, going only by its own exit and output.
    fn judge(&self, exit: &Exit, report: &Report) -> Result<(), Failure>;
}

/// What an agent gets instead of the user's login.
#[derive(Default)]
pub struct Login {
    pub files: AgentFiles,
    /// `None` if drover knows no key for the agent.
    pub route: Option<Route>,
    /// The hosts that the agent connects to when it has no route.
    pub hosts: Vec<Host>,
    /// Host names that the agent tries to reach, but works as well without.
    pub unneeded: &'static [&'static str],
}

pub struct Invocation {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// The text for the agent's stdin.
    pub input: String,
    /// The format of the agent's stdout, or `None` for plain lines.
    pub format: Option<Box<dyn Format>>,
}

/// Returns `None` for a kind that this release does not know. In a sandbox, an agent runs without its own permission
/// rules.
pub fn for_job(run: &RunAgent, task: &TaskFolder, sandbox: &Sandbox, setup: Setup) -> Option<Box<dyn Agent>> {
    let brief = Brief::new(run, task, sandbox.method.is_on().then(|| sandbox.tree_of(task)), setup);
    match brief.settings.kind() {
        AgentKind::Claude => Some(Box::new(claude::Claude(brief))),
        AgentKind::Codex => Some(Box::new(codex::Codex(brief))),
        AgentKind::Acp => Some(Box::new(acp::Acp(brief))),
        AgentKind::Command => Some(Box::new(command::Command(brief))),
        AgentKind::Unspecified => None,
    }
}

/// Returns the files of every login that this worker's agents may have, since work that one agent began may be
/// committed after another agent's job.
pub fn secret_files(task: &TaskFolder, sandbox: &Sandbox) -> Vec<PathBuf> {
    let known = [(AgentKind::Claude, "claude"), (AgentKind::Codex, "codex"), (AgentKind::Acp, acp::gemini::PROGRAM)];
    let agents = known.into_iter().filter_map(|(kind, program)| {
        let agent = v1::Agent { kind: kind.into(), command: vec![program.into()], ..v1::Agent::default() };
        for_job(&RunAgent { agent: Some(agent), ..RunAgent::default() }, task, sandbox, Setup::default())
    });
    agents.flat_map(|agent| agent.secret_files()).collect()
}
