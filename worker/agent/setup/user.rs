//! Finds the files of the worker's user that an agent loads by itself, so that a sandbox can show them.

use std::{
    env,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use drover::{agent_setup::user_folder, files::expand_home, limits, text, v1::AgentKind};
use serde_json::{Map, Value};

use super::{instructions::imports, scripts};
use crate::worker::{data, environment::Environment};

const CLAUDE_FOLDERS: [&str; 6] = ["rules", "skills", "agents", "commands", "hooks", "output-styles"];
const CODEX_FOLDERS: [&str; 4] = ["rules", "skills", "agents", "hooks"];
const CODEX_FILES: [&str; 3] = ["AGENTS.md", "AGENTS.override.md", "hooks.json"];

/// `hooks` is `None` if no hook is to run.
pub fn files(kind: AgentKind, hooks: Option<&Map<String, Value>>, servers: &Map<String, Value>) -> Vec<PathBuf> {
    let Some(home) = env::home_dir() else { return Vec::new() };
    let mut files =
        user_folder(kind).map_or(Vec::new(), |folder| settings_files(kind, &folder, &home, hooks.is_some()));

    // A file that is no script stays hidden, since it may hold a key.
    let is_script = |path: &PathBuf| {
        let found = path.metadata().ok().filter(|found| path.is_absolute() && found.is_file());
        found.is_some_and(|found| found.permissions().mode() & 0o100 != 0 || scripts::has_script_extension(path))
    };
    scripts::visit_strings(&mut vec![hooks.cloned().unwrap_or_default(), servers.clone()].into(), &mut |command| {
        let command = command.replace(['"', '\''], "").replace("${HOME}", "~").replace("$HOME", "~");
        files.extend(command.split(scripts::ends_word).map(|word| expand_home(word, &home)).filter(is_script));
    });
    files
}

/// Returns the instructions, rules, skills and the like that Claude Code or Codex finds in the user's `folder`.
fn settings_files(kind: AgentKind, folder: &Path, home: &Path, has_hooks: bool) -> Vec<PathBuf> {
    let (folders, mut files) = match kind {
        AgentKind::Claude => (CLAUDE_FOLDERS.map(|name| folder.join(name)).to_vec(), with_imports(folder, home)),
        _ => {
            let folders = CODEX_FOLDERS.map(|name| folder.join(name)).into_iter().chain([home.join(".agents/skills")]);
            (folders.collect(), CODEX_FILES.map(|name| folder.join(name)).into())
        }
    };
    // Each entry is shown by itself, since it may be a link, and since Codex adds hidden entries of its own.
    let is_hidden = |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    files.extend(folders.iter().flat_map(|folder| data::entries(folder)).filter(|path| !is_hidden(path)));
    files.retain(|path| has_hooks || !(path.starts_with(folder.join("hooks")) || path.ends_with("hooks.json")));
    files
}

/// Returns the user's CLAUDE.md, and the Markdown and text files in `folder` that it imports.
fn with_imports(folder: &Path, home: &Path) -> Vec<PathBuf> {
    let (mut files, mut next) = (vec![folder.join("CLAUDE.md")], 0);
    while let Some(file) = files.get(next).cloned() {
        for import in imports(&text::read_file(&file, limits::BODY).unwrap_or_default()) {
            let path: PathBuf = file.with_file_name("").join(expand_home(&import, home)).components().collect();
            // The folder also holds the user's login.
            let is_text = path.extension().is_some_and(|extension| extension == "md" || extension == "txt");
            let is_within = path.starts_with(folder) && path.iter().all(|part| part != "..");
            if is_text && is_within && path.is_file() && !files.contains(&path) {
                files.push(path);
            }
        }
        next += 1;
    }
    files
}

/// Returns the servers' variables, headers, flags and queries that are named like secrets, and their URLs' passwords.
pub fn secrets(servers: &Map<String, Value>) -> Vec<String> {
    let mut secrets = Vec::new();
    for server in servers.values() {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let tables = ["env", "headers", "http_headers"].into_iter().filter_map(|key| server[key].as_object());
        let mut named = Vec::from_iter(tables.flatten().map(|(name, value)| (name.clone(), text(value))));
        let words = Vec::from_iter(
            server["args"].as_array().into_iter().flatten().chain([&server["url"], &server["httpUrl"]]).map(text),
        );
        for (nth, word) in words.iter().enumerate() {
            let flag = nth
                .checked_sub(1)
                .map(|before| &words[before])
                .filter(|flag| flag.starts_with("--") && !flag.contains('='));
            named.push((flag.map_or(nth.to_string(), String::clone), word.clone()));
            named.extend(
                word.split(['?', '&'])
                    .filter_map(|pair| pair.split_once('='))
                    .map(|(name, value)| (name.into(), value.into())),
            );
        }
        let mut variables = Environment::default();
        for (nth, (name, value)) in named.into_iter().enumerate() {
            let name = name.to_uppercase().replace("AUTHORIZATION", "AUTH").replace("APIKEY", "KEY").replace('-', "_");
            variables.set(&format!("{nth}_{name}"), value.trim_start_matches("Bearer "));
        }
        // A value such as "${TOKEN}" only names a variable.
        secrets.extend(variables.secrets().filter(|value| !value.starts_with('$')));
    }
    secrets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_tokens_are_found_wherever_it_takes_them() {
        let servers = serde_json::json!({
            "local": {"env": {"API_TOKEN": "one", "MODE": "plain", "KEY": "${KEY}"},
                      "args": ["--api-key", "two", "--token=three", "plain", "postgres://ann:four@db.test/shop"]},
            "remote": {"headers": {"Authorization": "Bearer five"}, "url": "https://mcp.test/?apiKey=six&team=plain"},
        });
        assert_eq!(secrets(servers.as_object().unwrap()), ["one", "two", "three", "four", "five", "six"]);
    }
}
