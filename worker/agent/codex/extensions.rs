//! Turns an agent's `Setup` into Codex's arguments: skills, subagents, hooks and MCP servers.

use std::io;

use drover::{agent_setup::user_folder, limits, text, v1::AgentKind};
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::worker::agent::{Brief, setup::CODEX_SKILLS};

/// Codex looks no deeper for skills.
const DEEPEST_SKILL: usize = 7;
/// Bounds the search, which follows an agent's links.
const MOST_ENTRIES: usize = 200_000;

pub fn arguments(brief: &Brief) -> io::Result<Vec<String>> {
    let (setup, mut arguments) = (&brief.setup, Vec::new());
    // The user's servers are in the user's settings already. A sandbox has a copy that lacks the unnamed ones.
    let mut servers = setup.servers.clone();
    servers.retain(|name, server| setup.user.servers.get(name) != Some(server));
    let unnamed = setup.user.servers.keys().filter(|name| !brief.sandboxed && !setup.servers.contains_key(*name));
    servers.extend(unnamed.map(|name| (name.clone(), json!({ "enabled": false }))));
    let tables = [("mcp_servers", &servers), ("hooks", &setup.repository_hooks), ("agents", &setup.subagents)];
    let mut settings =
        Vec::from_iter(tables.into_iter().filter(|(_, it)| !it.is_empty()).map(|(key, it)| (key, json!(it))));
    settings.extend(skill_switches(brief)?.map(|switches| ("skills.config", switches)));
    if brief.settings.skips_hooks {
        settings.push(("features.hooks", false.into()));
    } else if !setup.repository_hooks.is_empty() || (brief.sandboxed && !setup.user.hooks.is_empty()) {
        // Codex trusts a hook by the path of its file, which differs here, and has nobody to ask.
        arguments.push("--dangerously-bypass-hook-trust".to_owned());
    }
    for (key, value) in settings {
        let value = toml::Value::try_from(value).map_err(io::Error::other)?;
        arguments.extend(["--config".to_owned(), format!("{key}={value}")]);
    }
    Ok(arguments)
}

/// Turns the worktree's skills off, which Codex would load even from a folder that it does not trust.
fn skill_switches(brief: &Brief) -> io::Result<Option<Value>> {
    let tree = brief.task.tree();
    let walk = |folder| WalkDir::new(tree.join(folder)).follow_links(true).max_depth(DEEPEST_SKILL).into_iter();
    let mut entries = CODEX_SKILLS.into_iter().flat_map(walk);
    let switch = |skill: walkdir::DirEntry| {
        Some(json!({ "path": brief.tree().join(skill.path().strip_prefix(&tree).ok()?).to_str()?, "enabled": false }))
    };
    let found = entries.by_ref().take(MOST_ENTRIES).flatten().filter(|entry| entry.file_name() == "SKILL.md");
    let off = Vec::from_iter(found.filter_map(switch));
    if entries.next().is_some() {
        return Err(io::Error::other(format!("{CODEX_SKILLS:?} hold over {MOST_ENTRIES} files; remove some")));
    }
    // The list replaces the user's own.
    let users = || {
        let settings = text::read_file(&user_folder(AgentKind::Codex)?.join("config.toml"), limits::SETTINGS).ok()?;
        toml::from_str::<Value>(&settings).ok()?["skills"]["config"].as_array().cloned()
    };
    Ok((!off.is_empty()).then(|| [users().unwrap_or_default(), off].concat().into()))
}
