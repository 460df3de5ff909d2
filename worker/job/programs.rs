//! What each of a job's programs is given: its variables, and what its sandbox shows.

use std::{fs, io, path::PathBuf};

use super::Job;
use crate::{
    agent::Agent,
    git::{Access, Oid},
    process::{
        Program,
        environment::{Environment, is_withheld},
        sandbox::Reach,
    },
};

/// On whose behalf a shell command runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Setup,
    Check,
    /// `fix` and `commit.check`.
    Commit,
    /// `before_job` and `after_job`, which are never in a sandbox.
    Hook,
}

/// What the job knows of its worktree.
#[derive(Default)]
pub struct TreeState {
    /// The commit that it was reset to, until a program runs.
    pub holds: Option<Oid>,
    pub access: Vec<Access>,
}

impl Job<'_> {
    pub(super) fn agent_program(&self, agent: &dyn Agent, command: Vec<String>) -> io::Result<Program> {
        let mut environment = agent.environment();
        environment.keep_back(self.lease.setup_env.iter().chain(&self.lease.checks_env));
        let login = Some(agent.login());
        let write = self.task.artefact_folders();
        self.enclosed(self.program(command, environment), Reach { write, login, ..Reach::default() })
    }

    pub(super) fn shell_program(&self, role: Role, command: &str) -> io::Result<Program> {
        let (setup, checks) = (&self.lease.setup_env, &self.lease.checks_env);
        let (own, others) = if role == Role::Setup { (setup, checks) } else { (checks, setup) };
        let mut environment = Environment::allowing(&own.iter().map(String::as_str).collect::<Vec<_>>());
        environment.keep_back(others.iter().filter(|name| !own.contains(name)));
        let mut read = self.task.artefact_folders();
        if role == Role::Commit {
            environment.set("DROVER_COMMIT_MESSAGE", self.message_file());
            read.push(self.message_file());
        }
        let command = ["sh", "-c", command].map(str::to_owned).into();
        let program = Program { one_stream: true, ..self.program(command, environment) };
        if role == Role::Hook {
            // Not in the worktree, where `make` or `docker compose` would read what an agent wrote.
            return Ok(Program { folder: self.task.root.clone(), ..program });
        }
        let is_offline = role != Role::Setup && self.lease.sandbox.as_ref().is_some_and(|it| !it.checks_network);
        self.enclosed(program, Reach { read, is_offline, ..Reach::default() })
    }

    pub(super) fn warn_of_withheld<'n>(&self, key: &str, names: impl IntoIterator<Item = &'n String>) {
        for name in names.into_iter().filter(|name| is_withheld(name)) {
            let remedy = "if it is meant for something else, give it another name";
            self.log
                .warn(&format!("{key} names {name}, but no program gets a git, forge or drover credential; {remedy}"));
        }
    }

    pub(super) fn message_file(&self) -> PathBuf {
        self.task.state.join("commit-message")
    }

    fn program(&self, command: Vec<String>, mut environment: Environment) -> Program {
        self.tree().holds = None;
        environment.set("PWD", self.task.tree());
        environment.set("DROVER_PHASE", &self.lease.phase);
        environment.set("DROVER_TASK_ID", &self.task.id);
        environment.set("DROVER_TASK_DIR", &self.task.root);
        for (name, value) in self.slot.iter().flat_map(|slot| slot.variables()) {
            environment.set(name, value.to_string());
        }
        let (folder, lock) = (self.task.tree(), self.task.process_lock());
        Program { command, folder, environment: environment.into_variables(), lock, ..Program::default() }
    }

    /// Adds the worktree and what the project lists to `reach`. Without a sandbox the program stays as it is.
    fn enclosed(&self, mut program: Program, mut reach: Reach) -> io::Result<Program> {
        let Some(sandbox) = &self.worker.sandbox else { return Ok(program) };
        let listed = self.lease.sandbox.clone().unwrap_or_default();
        reach.read.extend(listed.read.iter().map(|path| sandbox.expand(path)));
        for cache in listed.write.iter().map(|path| sandbox.expand(path)) {
            if !cache.exists()
                && let Err(cause) = fs::create_dir_all(&cache)
            {
                self.log.warn(&format!("cannot make {}, which sandbox.write lists: {cause}", cache.display()));
            }
            reach.write.push(cache);
        }
        reach.write.push(self.task.tree());
        for Access { read, empty, write } in self.tree().access.clone() {
            reach.read.extend(read);
            reach.empty.extend(empty);
            reach.write.push(write);
        }
        sandbox.enclose(&mut program, &self.task, reach)?;
        Ok(program)
    }
}
