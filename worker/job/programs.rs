//! Builds the programs that a job runs: their environment variables, and what their sandbox shows.

use std::{fs, io, path::PathBuf};

use super::{Job, agent::AgentContext};
use crate::worker::{
    agent::Login,
    environment::{Environment, is_withheld},
    failure::Failure,
    process::Program,
    sandbox::{Permissions, gateway::Gateway, network::Access},
    workspace::Workspace,
};

/// On whose behalf a shell command runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Setup,
    Check,
    /// `fix` and `commit.check`.
    Commit,
    /// The worker's own command, which runs on files that an agent controls.
    Worker,
}

impl Job<'_> {
    /// Builds the agent's program. If a gateway is returned, the program can reach its model only until that is
    /// dropped.
    pub(super) async fn agent_program(
        &self,
        context: &AgentContext<'_>,
        mut command: Vec<String>,
    ) -> Result<(Program, Option<Gateway>), Failure> {
        let AgentContext { agent, workspace, settings, setup, meter, .. } = context;
        let (mut environment, mut gateway) = (agent.environment(), None);
        environment.withhold_credentials(self.lease.setup_env.iter().chain(&self.lease.checks_env));
        environment.withhold_registry_logins(&settings.env);
        let Login { mut files, route, mut hosts, unneeded } = agent.take_login(&mut environment, &mut command);
        files.shown.extend_from_slice(&setup.users_files);
        hosts.extend_from_slice(&setup.hosts);
        match route {
            Some(route) if route.is_direct || settings.holds_key => {
                hosts.extend(
                    self.unless_interrupted(route.give_real_keys(&self.secrets, &mut command, &mut environment))
                        .await?,
                );
            }
            Some(route) => {
                let opened = self
                    .unless_interrupted(Gateway::open(route, meter.clone(), &mut command, &mut environment))
                    .await?;
                hosts.push(gateway.insert(opened).host());
            }
            None => {}
        }
        let (write, network) = (self.task.artefact_folders(), self.network(workspace, false, hosts, unneeded));
        let program = self.program(workspace.worktree.tree.clone(), command, environment);
        Ok((
            self.confined_program(
                workspace,
                program,
                Permissions {
                    read: vec![self.task.agent_setup()],
                    write,
                    hide: Vec::new(),
                    agent: Some(files),
                    network,
                },
            )?,
            gateway,
        ))
    }

    pub(super) fn shell_program(&self, workspace: &Workspace, role: Role, command: &str) -> io::Result<Program> {
        let mut environment = self.environment(role);
        // What runs on the base serves other tasks too, so it must see nothing that this task's agents wrote.
        let mut read = if workspace.is_of_base { Vec::new() } else { self.task.artefact_folders() };
        if role == Role::Check {
            // Many test runners otherwise watch files, or wait for a key.
            environment.set("CI", "true");
        }
        if role == Role::Commit {
            environment.set("DROVER_COMMIT_MESSAGE", self.message_file());
            read.push(self.message_file());
        }
        let program = self.program(workspace.worktree.tree.clone(), in_shell(command), environment);
        let is_offline = role != Role::Setup && self.lease.sandbox.as_ref().is_some_and(|it| !it.checks_network);
        let network =
            if is_offline { Access::Offline } else { self.network(workspace, role == Role::Setup, Vec::new(), &[]) };
        let reach = Permissions { read, write: Vec::new(), hide: Vec::new(), agent: None, network };
        self.confined_program(workspace, Program { one_stream: true, ..program }, reach)
    }

    /// Builds a `before_job` or `after_job` command, which is never sandboxed. It does not run in the worktree, where
    /// `make` or `docker compose` would read what an agent wrote.
    pub(super) fn hook_program(&self, command: &str) -> Program {
        let program = self.program(self.task.root.clone(), in_shell(command), self.environment(Role::Check));
        Program { one_stream: true, ..program }
    }

    /// The worker's own variables that a command gets.
    pub(super) fn environment(&self, role: Role) -> Environment {
        let (setup, checks) = (&self.lease.setup_env, &self.lease.checks_env);
        let own: &[String] = match role {
            Role::Setup => setup,
            Role::Check | Role::Commit => checks,
            Role::Worker => &[],
        };
        let mut environment = Environment::allowing(&own.iter().map(String::as_str).collect::<Vec<_>>());
        environment.withhold_credentials(setup.iter().chain(checks).filter(|name| !own.contains(name)));
        environment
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

    fn program(&self, folder: PathBuf, command: Vec<String>, mut environment: Environment) -> Program {
        environment.set("PWD", &folder);
        environment.set("DROVER_PHASE", &self.lease.phase);
        environment.set("DROVER_TASK_ID", &self.task.id);
        if self.lease.candidate > 0 {
            environment.set("DROVER_CANDIDATE", self.lease.candidate.to_string());
        }
        environment.set("DROVER_TASK_DIR", &self.task.root);
        for (name, value) in self.slot.iter().flat_map(|slot| slot.variables()) {
            environment.set(name, value.to_string());
        }
        let lock = self.task.process_lock();
        Program { command, folder, environment, lock, ..Program::default() }
    }

    /// Puts the program in the sandbox, adding the workspace and the paths that the project lists to `reach`. Without a
    /// sandbox the program is returned unchanged.
    fn confined_program(
        &self,
        workspace: &Workspace,
        mut program: Program,
        mut reach: Permissions,
    ) -> io::Result<Program> {
        *workspace.clean_commit() = None;
        let sandbox = &self.worker.sandbox;
        if !sandbox.method.is_on() {
            return Ok(program);
        }
        let listed = self.lease.sandbox.clone().unwrap_or_default();
        reach.read.extend(listed.read.iter().map(|path| sandbox.expand(path)));
        reach.hide.extend(listed.hide.iter().map(|path| sandbox.expand(path)));
        reach.read.extend(workspace.worktree.object_folders());
        for cache in listed.write.iter().map(|path| sandbox.expand(path)) {
            if !cache.exists()
                && let Err(cause) = fs::create_dir_all(&cache)
            {
                self.log.warn(&format!("cannot make {}, which sandbox.write lists: {cause}", cache.display()));
            }
            reach.write.push(cache);
        }
        let (launch, proxy) =
            sandbox.confine(&program.command, &mut program.environment, &self.task, &workspace.folders(), reach)?;
        Ok(Program { sandbox: Some(launch), proxy, ..program })
    }
}

fn in_shell(command: &str) -> Vec<String> {
    ["sh", "-c", command].map(str::to_owned).into()
}
