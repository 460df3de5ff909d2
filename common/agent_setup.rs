//! The hooks and MCP servers that a user or a repository gives an agent, and which of them a project's
//! settings leave out. Workers log that, and `init` and `doctor` show it.

use std::{
    env,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};

use crate::{
    limits, text,
    v1::{Agent, AgentKind},
};

/// Claude Code's state file grows with each project that the user opens.
const LARGEST_FILE: usize = 64 * limits::BODY;
pub const REPOSITORY_FILES: [&str; 4] =
    [".claude/settings.json", ".mcp.json", ".codex/config.toml", ".codex/hooks.json"];
/// The keys with which a repository's settings would choose the model's address or its key.
const MODEL_KEYS: [&str; 5] = ["env", "apiKeyHelper", "model_provider", "model_providers", "openai_base_url"];

/// The parts of an agent's settings that run programs.
#[derive(Clone, Debug, Default)]
pub struct Extensions {
    /// The hooks by event, in the form that both programs share.
    pub hooks: Map<String, Value>,
    /// The MCP servers by name, in the form of the agent's own program.
    pub servers: Map<String, Value>,
    sets_model: bool,
    /// The repository's files that are not valid JSON or TOML.
    invalid: Vec<&'static str>,
}

/// The folder in which the user of this process keeps the settings of this kind of agent.
pub fn user_folder(kind: AgentKind) -> Option<PathBuf> {
    let (variable, usual) = match kind {
        AgentKind::Claude => ("CLAUDE_CONFIG_DIR", ".claude"),
        AgentKind::Codex => ("CODEX_HOME", ".codex"),
        _ => return None,
    };
    let own = env::var_os(variable).filter(|folder| !folder.is_empty());
    own.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(usual)))
}

/// The folder in which the user of this process keeps Gemini CLI's settings and login.
pub fn gemini_folder() -> Option<PathBuf> {
    Some(env::home_dir()?.join(".gemini"))
}

/// The user's settings for Gemini CLI. They are empty if the file is missing or is not JSON with comments.
pub fn gemini_settings() -> Map<String, Value> {
    let text = gemini_folder().and_then(|folder| text::read_file(&folder.join("settings.json"), LARGEST_FILE).ok());
    let plain = text.as_ref().map(|text| json_comments::StripComments::new(text.as_bytes()));
    plain.and_then(|plain| serde_json::from_reader(plain).ok()).unwrap_or_default()
}

impl Extensions {
    /// What the user of this process has set up for `agent`.
    pub fn of_agents_user(agent: &Agent, repo: &str) -> Self {
        if agent.is_gemini() { Self::of_gemini() } else { Self::of_user(agent.kind(), repo) }
    }

    pub fn of_gemini() -> Self {
        Self { servers: gemini_settings().get("mcpServers").map(table).unwrap_or_default(), ..Self::default() }
    }

    /// Claude Code also keeps MCP servers for one checkout, which count if that is the project's `repo`.
    pub fn of_user(kind: AgentKind, repo: &str) -> Self {
        let Some(folder) = user_folder(kind) else { return Self::default() };
        let read = |path: &Path| text::read_file(path, LARGEST_FILE).ok();
        let own = |name: &str| read(&folder.join(name));
        match kind {
            AgentKind::Claude => {
                let state = own(".claude.json").or_else(|| read(&env::home_dir()?.join(".claude.json")));
                let mut user = Self::of_claude(own("settings.json"), None);
                let state = json(state);
                user.servers = table(&state["mcpServers"]);
                user.servers.extend(table(&state["projects"][repo]["mcpServers"]));
                user
            }
            _ => Self::of_codex(own("config.toml"), own("hooks.json")),
        }
    }

    /// `read` returns the text of a file of the repository.
    pub fn of_repository(kind: AgentKind, read: impl Fn(&str) -> Option<String>) -> Self {
        let [claude, servers, codex, hooks] = REPOSITORY_FILES;
        let (found, files) = match kind {
            AgentKind::Claude => (Self::of_claude(read(claude), read(servers)), [claude, servers]),
            AgentKind::Codex => (Self::of_codex(read(codex), read(hooks)), [codex, hooks]),
            _ => return Self::default(),
        };
        let is_invalid = |name: &&str| {
            read(name).is_some_and(|text| {
                if *name == codex { text.parse::<toml::Table>().is_err() } else { json(Some(text)).is_null() }
            })
        };
        Self { invalid: files.into_iter().filter(is_invalid).collect(), ..found }
    }

    fn of_claude(settings: Option<String>, servers: Option<String>) -> Self {
        let settings = json(settings);
        let (hooks, servers) = (table(&settings["hooks"]), table(&json(servers)["mcpServers"]));
        Self { hooks, servers, sets_model: sets_model(&settings), invalid: Vec::new() }
    }

    fn of_codex(settings: Option<String>, hooks: Option<String>) -> Self {
        let settings = settings.and_then(|text| toml::from_str::<Value>(&text).ok()).unwrap_or_default();
        let mut all = Map::new();
        for (event, groups) in table(&settings["hooks"]).into_iter().chain(table(&json(hooks)["hooks"])) {
            // Beside its events, the table records which hooks the user has trusted.
            if let Value::Array(groups) = groups
                && let Value::Array(known) = all.entry(event).or_insert(Value::Array(Vec::new()))
            {
                known.extend(groups);
            }
        }
        Self {
            hooks: all,
            servers: table(&settings["mcp_servers"]),
            sets_model: sets_model(&settings),
            invalid: Vec::new(),
        }
    }
}

fn sets_model(settings: &Value) -> bool {
    MODEL_KEYS.iter().any(|key| settings.get(key).is_some())
}

fn json(text: Option<String>) -> Value {
    text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

fn table(value: &Value) -> Map<String, Value> {
    value.as_object().cloned().unwrap_or_default()
}

/// Says what the agent would load in a terminal and does not load under drover, each with the setting that loads it.
pub fn left_out(agent: &Agent, user: &Extensions, repository: &Extensions) -> Vec<String> {
    let unnamed = Vec::from_iter(user.servers.keys().filter(|name| !agent.mcp.contains(name)));
    let unknown = Vec::from_iter(agent.mcp.iter().filter(|name| !user.servers.contains_key(*name)));
    let (is_untrusted, trust) = (!agent.trusts_repository, "agent.trust_repository = true loads them");
    let theirs = Vec::from_iter(repository.servers.keys());
    let lines = [
        (!unnamed.is_empty()).then(|| format!("the user's MCP servers {unnamed:?}; name them in agent.mcp")),
        (!unknown.is_empty()).then(|| format!("{unknown:?} of agent.mcp, since the user has no such MCP server")),
        (agent.skips_hooks && !(user.hooks.is_empty() && repository.hooks.is_empty()))
            .then(|| "any hook; agent.hooks = true loads them".into()),
        (is_untrusted && !repository.hooks.is_empty()).then(|| format!("the repository's hooks; {trust}")),
        (is_untrusted && !theirs.is_empty()).then(|| format!("the repository's MCP servers {theirs:?}; {trust}")),
        repository
            .sets_model
            .then(|| "the repository's variables, model address and key helper, which no setting loads".into()),
    ];
    let invalid = repository.invalid.iter().map(|name| format!("{name}, which cannot be parsed; correct it"));
    lines.into_iter().flatten().chain(invalid).collect()
}
