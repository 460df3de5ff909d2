//! Gathers what an agent would know in its user's terminal: instructions, skills, subagents, commands, hooks and MCP
//! servers. The repository's part is read from the base commit, and never from the worktree.

mod instructions;
mod scripts;
mod skills;
mod user;

use std::{
    fs,
    path::{Path, PathBuf},
};

use drover::{
    agent_setup::{self, Extensions},
    hosts::Host,
    v1,
};
use serde_json::{Map, Value};
pub use skills::CODEX_SKILLS;

use crate::worker::{
    data,
    git::{self, ChangedPath, CommitFiles, CredentialProvider},
    sandbox::network::named,
};

pub struct Sources<'a, C> {
    pub base: &'a CommitFiles<'a, C>,
    /// The paths in which the task's work differs from the base.
    pub changed: &'a [ChangedPath],
    /// The name of each private file that `copy` brings, and where it is.
    pub copies: Vec<(String, PathBuf)>,
    /// The project's repository, as its settings name it.
    pub repo: &'a str,
}

#[derive(Clone, Default)]
pub struct Setup {
    /// The repository's instructions, with their imports.
    pub instructions: String,
    /// The folder of a plugin for Claude Code, with the repository's skills, subagents and commands.
    pub plugin: Option<PathBuf>,
    /// The repository's subagents, as Codex's `agents` setting.
    pub subagents: Map<String, Value>,
    /// Empty unless the project trusts its repository.
    pub repository_hooks: Map<String, Value>,
    /// The MCP servers to load, both the user's and the repository's.
    pub servers: Map<String, Value>,
    pub user: Extensions,
    /// What a sandbox must show and allow for all this to work.
    pub users_files: Vec<PathBuf>,
    pub hosts: Vec<Host>,
    /// The tokens of the user's MCP servers among `servers`.
    pub secrets: Vec<String>,
    /// What was found and is not loaded, each with the cause.
    pub left_out: Vec<String>,
    /// Whether the network is sealed, so that the agent must not have its provider search the web.
    pub is_sealed: bool,
}

impl Setup {
    /// Returns the tokens of all the MCP servers that the worker's user has.
    pub fn users_secrets(repo: &str) -> Vec<String> {
        let of_kind = |kind| user::secrets(&Extensions::of_user(kind, repo).servers);
        let of_gemini = user::secrets(&Extensions::of_gemini().servers);
        [of_kind(v1::AgentKind::Claude), of_kind(v1::AgentKind::Codex), of_gemini].concat()
    }

    /// Replaces `folder` with copies of the files that the agent must be able to open.
    pub async fn gather(
        agent: &v1::Agent,
        sources: Sources<'_, impl CredentialProvider>,
        folder: &Path,
    ) -> git::Result<Self> {
        let (kind, base, copy) = (agent.kind(), sources.base, folder.join("base"));
        data::remove(folder)?;
        fs::create_dir_all(folder)?;
        let settings = base.texts(&agent_setup::REPOSITORY_FILES.map(String::from)).await?;
        let repository = Extensions::of_repository(kind, |name| settings.get(name).cloned());
        let user = Extensions::of_agents_user(agent, sources.repo);
        let left_out = agent_setup::left_out(agent, &user, &repository);
        let mut servers = user.servers.clone();
        servers.retain(|name, _| agent.mcp.contains(name));
        let (users_files, secrets) =
            (user::files(kind, Some(&user.hooks).filter(|_| !agent.skips_hooks), &servers), user::secrets(&servers));
        let mut setup = Self { servers, user, users_files, secrets, left_out, ..Self::default() };

        if agent.trusts_repository {
            setup.repository_hooks = scripts::of_base(repository.hooks, &sources, &copy).await?;
            for (name, server) in scripts::of_base(repository.servers, &sources, &copy).await? {
                setup.servers.entry(name).or_insert(server);
            }
        }
        let addresses = setup.servers.values().filter_map(|it| it["url"].as_str().or(it["httpUrl"].as_str()));
        setup.hosts = addresses.flat_map(named::in_text).collect();
        setup.add_instructions(&sources, &copy).await?;
        match kind {
            v1::AgentKind::Claude => setup.add_plugin(base, &folder.join("plugin"), agent.trusts_repository).await?,
            v1::AgentKind::Codex => setup.add_codex_skills_and_subagents(base, &copy).await?,
            _ => {}
        }
        Ok(setup)
    }
}
