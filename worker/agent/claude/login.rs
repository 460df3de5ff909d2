//! The files of Claude Code's login, for a sandbox.

use std::{env, fs, path::PathBuf};

use serde_json::{Map, Value};

use crate::process::sandbox::Login;

/// The rest of `.claude.json` holds the user's other projects, and the tokens of their MCP servers.
const ACCOUNT: [&str; 3] = ["primaryApiKey", "oauthAccount", "customApiKeyResponses"];

/// By its switch: a cloud's folder in the user's home, and the variables that name other places.
const CLOUD_FILES: [(&str, &str, &[&str]); 2] = [
    (
        "CLAUDE_CODE_USE_BEDROCK",
        ".aws",
        &["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"],
    ),
    ("CLAUDE_CODE_USE_VERTEX", ".config/gcloud", &["GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"]),
];

pub fn is_on(switch: &str) -> bool {
    env::var(switch).is_ok_and(|value| !["", "0", "false"].contains(&value.as_str()))
}

pub fn in_folder(folder: PathBuf) -> Login {
    let home = env::home_dir().unwrap_or_default();
    let state = [&folder, &home].into_iter().find_map(|place| fs::read(place.join(".claude.json")).ok());
    let mut account: Map<String, Value> = state.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    account.retain(|key, _| ACCOUNT.contains(&key.as_str()));

    let mut settings = vec![folder.join("settings.json"), folder.join("CLAUDE.md")];
    let mut variables = vec!["CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY"];
    for (_, usual, others) in CLOUD_FILES.into_iter().filter(|(switch, ..)| is_on(switch)) {
        settings.push(home.join(usual));
        variables.extend(others);
    }
    settings.extend(variables.into_iter().filter_map(env::var_os).map(PathBuf::from));
    let made = vec![(".claude.json", Value::from(account).to_string())];
    Login { tokens: vec![folder.join(".credentials.json")], folder: Some(folder), made, settings }
}
