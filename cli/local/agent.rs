//! Whether this machine can run an agent, found out without running it or asking a model.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, anyhow, ensure};
use drover::v1::{Agent, AgentKind};

const LOGIN_VARIABLES: [&str; 6] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
];

/// Gives the agent's program. An agent starts in the worktree, so a relative path is looked for in `checkout`.
pub fn check(agent: &Agent, checkout: Option<&Path>) -> Result<PathBuf> {
    let is_claude = agent.kind() == AgentKind::Claude;
    let name = agent.command.first().map_or("claude", String::as_str);
    let found = match checkout {
        Some(checkout) => which::which_in(name, env::var_os("PATH"), checkout),
        None if name.contains('/') && !name.starts_with('/') => Ok(name.into()),
        None => which::which(name),
    };
    let program = found.map_err(|_| match agent.command.is_empty() {
        true => anyhow!(
            "the agent's program `claude` is not on the PATH; install Claude Code with \
             `npm install -g @anthropic-ai/claude-code`, or name another agent in drover.toml"
        ),
        false => anyhow!(
            "the agent's program `{name}` is missing or not executable; install it, or mend `command` in drover.toml"
        ),
    })?;
    ensure!(
        !is_claude || has_claude_login(),
        "Claude Code has no login here; run `claude` once and log in, or set ANTHROPIC_API_KEY"
    );
    Ok(program)
}

fn has_claude_login() -> bool {
    let own_folder = env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    let home = env::home_dir().unwrap_or_default();
    let folder = own_folder.clone().unwrap_or_else(|| home.join(".claude"));
    let mentions = |file: PathBuf, keys: &[&str]| {
        fs::read_to_string(file).is_ok_and(|json| keys.iter().any(|key| json.contains(&format!("\"{key}\""))))
    };
    let in_keychain = || {
        let found = Command::new("security").args(["find-generic-password", "-s", "Claude Code-credentials"]).output();
        found.is_ok_and(|found| found.status.success())
    };
    LOGIN_VARIABLES.iter().any(|name| env::var_os(name).is_some_and(|value| !value.is_empty()))
        || folder.join(".credentials.json").is_file()
        || mentions(folder.join("settings.json"), &[&LOGIN_VARIABLES[..], &["apiKeyHelper"]].concat())
        || mentions(own_folder.unwrap_or(home).join(".claude.json"), &["primaryApiKey"])
        || (cfg!(target_os = "macos") && in_keychain())
}
