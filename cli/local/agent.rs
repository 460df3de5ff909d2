//! Checks whether this machine can run an agent, without running it or calling a model.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, anyhow, ensure};
use drover::{
    agent_setup::{self, Extensions, user_folder},
    settings::{PhaseKind, QUICK_PHASES, Settings},
    v1::{Agent, AgentKind},
};

const LOGIN_VARIABLES: [&str; 6] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
];

/// The distinct agents that a task will run.
pub fn agents_of(settings: &Settings, quick: bool, has_plan: bool) -> Vec<Agent> {
    let phases = if quick { QUICK_PHASES.map(String::from).into() } else { settings.phases.clone() };
    let runs_agent = |kind: PhaseKind| kind.runs_agent() && !(has_plan && kind.plans());
    let of_phases =
        phases.iter().filter(|phase| runs_agent(settings.phase_kind(phase))).map(|it| settings.agent_for(it));
    let raced = settings.candidates.iter().take(if settings.race > 1 { settings.race as usize } else { 0 });
    let overrides = raced.chain(&settings.fresh_try).filter_map(|it| Some(it.agent.as_ref()?.to_proto()));
    let mut agents: Vec<Agent> = Vec::new();
    for agent in of_phases.chain(overrides) {
        if agents.iter().all(|known| known.key() != agent.key()) {
            agents.push(agent);
        }
    }
    agents
}

/// Says what the agents would load in this user's terminal, and do not load under `settings`.
pub fn left_out(settings: &Settings, checkout: Option<&Path>) -> Vec<String> {
    let read = |name: &str| drover::text::read_file(&checkout?.join(name), drover::limits::SETTINGS).ok();
    let repo = checkout.and_then(Path::to_str).unwrap_or_default();
    let of_agent = |agent: &Agent| {
        let (user, repository) =
            (Extensions::of_agents_user(agent, repo), Extensions::of_repository(agent.kind(), read));
        agent_setup::left_out(agent, &user, &repository)
    };
    agents_of(settings, false, false).iter().flat_map(of_agent).collect()
}

/// Checks the agent's program and login, and returns the program's path. An agent starts in the worktree, so a relative
/// path is resolved against `checkout`.
pub fn check(agent: &Agent, checkout: Option<&Path>) -> Result<PathBuf> {
    let name = agent.program();
    let found = match checkout {
        Some(checkout) => which::which_in(name, env::var_os("PATH"), checkout),
        None if name.contains('/') && !name.starts_with('/') => Ok(name.into()),
        None => which::which(name),
    };
    let program = found.map_err(|_| {
        match agent.usual_program().map(|usual| usual.npm_package).filter(|_| agent.command.is_empty()) {
            Some(package) => anyhow!(
                "the agent's program `{name}` is not on the PATH; install it with `npm install -g {package}`, or name \
             another agent in drover.toml"
            ),
            None => anyhow!(
                "the agent's program `{name}` is missing or not executable; install it, or fix `command` in drover.toml"
            ),
        }
    })?;
    match agent.kind() {
        AgentKind::Claude => ensure!(
            has_claude_login(),
            "Claude Code has no login here; run `{}` once and log in, or set ANTHROPIC_API_KEY",
            program.display()
        ),
        AgentKind::Codex => {
            ensure!(has_codex_login(), "Codex has no login here; run `codex login`, or set CODEX_API_KEY");
        }
        // For these kinds, only the program itself can tell whether it is logged in.
        AgentKind::Acp | AgentKind::Command | AgentKind::Unspecified => {}
    }
    Ok(program)
}

fn is_set(variable: &str) -> bool {
    env::var(variable).is_ok_and(|value| !["", "0", "false"].contains(&value.as_str()))
}

/// Codex's settings may name a keyring, or a provider with its own login. Either counts as a login.
fn has_codex_login() -> bool {
    let folder = user_folder(AgentKind::Codex).unwrap_or_default();
    let settings: toml::Table =
        fs::read_to_string(folder.join("config.toml")).ok().and_then(|text| text.parse().ok()).unwrap_or_default();
    let differs = |key: &str, usual: &str| settings.get(key).is_some_and(|value| value.as_str() != Some(usual));
    ["CODEX_API_KEY", "CODEX_ACCESS_TOKEN"].into_iter().any(is_set)
        || folder.join("auth.json").is_file()
        || differs("model_provider", "openai")
        || differs("cli_auth_credentials_store", "file")
}

fn has_claude_login() -> bool {
    let folder = user_folder(AgentKind::Claude).unwrap_or_default();
    let state_folder = if is_set("CLAUDE_CONFIG_DIR") { folder.clone() } else { env::home_dir().unwrap_or_default() };
    let mentions = |file: PathBuf, keys: &[&str]| {
        fs::read_to_string(file).is_ok_and(|json| keys.iter().any(|key| json.contains(&format!("\"{key}\""))))
    };
    let in_keychain = || {
        let found = Command::new("security").args(["find-generic-password", "-s", "Claude Code-credentials"]).output();
        found.is_ok_and(|found| found.status.success())
    };
    LOGIN_VARIABLES.into_iter().any(is_set)
        || folder.join(".credentials.json").is_file()
        || mentions(folder.join("settings.json"), &[&LOGIN_VARIABLES[..], &["apiKeyHelper"]].concat())
        || mentions(state_folder.join(".claude.json"), &["primaryApiKey"])
        || (cfg!(target_os = "macos") && in_keychain())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_agents_of_phases_that_run_are_needed() {
        let settings = Settings::parse("agent.command = ['fix']\nphase.plan.agent.kind = 'claude'").unwrap();
        let keys = |quick, has_plan| agents_of(&settings, quick, has_plan).iter().map(Agent::key).collect::<Vec<_>>();
        assert_eq!(keys(false, false), ["command:fix", "claude"]);
        assert_eq!(keys(true, false), ["command:fix"]);
        assert_eq!(keys(false, true), ["command:fix"]);
    }
}
