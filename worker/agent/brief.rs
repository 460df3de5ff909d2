//! A job's settings and permissions for its agent, common to all kinds of agent.

use std::path::PathBuf;

use drover::{
    agent_setup::user_folder,
    v1::{self, RunAgent},
};

use super::Setup;
use crate::worker::{data::TaskFolder, environment::Environment};

/// The git commands that any agent may run. `grep` is left out, since it can start a program.
pub const READING_GIT: [&str; 9] =
    ["status", "diff", "log", "show", "blame", "ls-files", "ls-tree", "rev-parse", "merge-base"];
/// The options that make the `READING_GIT` commands write a file, or compare files outside the worktree.
pub const DENIED_GIT_OPTIONS: [&str; 2] = ["--output", "--no-index"];

#[derive(Clone)]
pub struct Brief {
    pub settings: v1::Agent,
    pub task: TaskFolder,
    pub setup: Setup,
    pub sandboxed: bool,
    tree: PathBuf,
    pub may_edit: bool,
    pub max_cost_usd: Option<f64>,
    checks: Vec<String>,
}

impl Brief {
    /// `in_sandbox` is the worktree's path inside the sandbox, or `None` without a sandbox.
    pub fn new(run: &RunAgent, task: &TaskFolder, in_sandbox: Option<PathBuf>, setup: Setup) -> Self {
        Self {
            settings: run.agent.clone().unwrap_or_default(),
            task: task.clone(),
            setup,
            sandboxed: in_sandbox.is_some(),
            tree: in_sandbox.unwrap_or(task.tree()),
            may_edit: run.commit.is_some(),
            max_cost_usd: run.max_cost_usd,
            checks: run.allowed_commands.clone(),
        }
    }

    /// The project's `agent.command`, or else the kind's usual program.
    pub fn command(&self) -> Vec<String> {
        match self.settings.command.as_slice() {
            [] => vec![self.settings.program().to_owned()],
            command => command.to_vec(),
        }
    }

    /// Returns the agent's environment, including the variables that `login` and the project name.
    pub fn environment(&self, login: &[&str]) -> Environment {
        let names = login.iter().copied().chain(self.settings.env.iter().map(String::as_str));
        Environment::allowing(&names.collect::<Vec<_>>())
    }

    /// The worktree, at the path that the agent sees.
    pub fn tree(&self) -> PathBuf {
        self.tree.clone()
    }

    /// Whether the agent finds the user's login by itself, as it does in a terminal.
    pub fn logs_in_itself(&self) -> bool {
        self.settings.holds_key && !self.sandboxed
    }

    pub fn writable_folders(&self) -> Vec<PathBuf> {
        self.task.artefact_folders().into_iter().chain(self.may_edit.then(|| self.task.tree())).collect()
    }

    /// The project's checks, and each part of a compound one.
    pub fn allowed_commands(&self) -> impl Iterator<Item = &str> {
        self.checks.iter().flat_map(|check| [check.as_str()].into_iter().chain(check.split("&&"))).map(str::trim)
    }

    /// The folder of the user's settings for this agent. The agent would resolve a relative path against the worktree.
    pub fn home(&self) -> Option<PathBuf> {
        Some(self.tree.join(user_folder(self.settings.kind())?))
    }

    /// Returns where the worker finds the files that the agent keeps in its `home`.
    pub fn kept_in(&self, home: PathBuf) -> PathBuf {
        if self.sandboxed { self.task.agent_folder() } else { home }
    }
}

#[cfg(test)]
impl Brief {
    /// Makes a brief for a task whose folders are in `root`.
    pub fn example(root: &std::path::Path, run: &RunAgent) -> Self {
        Self::new(
            run,
            &TaskFolder { id: "1".into(), root: root.into(), state: root.join("state") },
            None,
            Setup::default(),
        )
    }
}
