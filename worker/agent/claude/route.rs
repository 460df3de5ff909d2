//! How Claude Code reaches its model with a key from a variable.

use std::path::Path;

use drover::{limits, text};
use serde_json::Value;

use super::login::is_on;
use crate::{
    gateway::{Pointer, Route},
    process::environment::Environment,
};

const ADDRESS: &str = "ANTHROPIC_BASE_URL";
const KEYS: [&str; 3] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];
/// With one of these it calls a cloud, or shows a certificate that the gateway lacks.
const OTHER_WAYS: [&str; 4] =
    ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY", "CLAUDE_CODE_CLIENT_CERT"];
const MANAGED_SETTINGS: [&str; 2] =
    ["/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json"];

/// `folder` holds its user's settings.
pub fn find(environment: &Environment, folder: &Path) -> Option<Route> {
    let mut files = MANAGED_SETTINGS.into_iter().map(Into::into).chain([folder.join("settings.json")]);
    let has_other_way = OTHER_WAYS.into_iter().any(is_on) || files.any(|file| sets_the_login(&file));
    (!has_other_way && KEYS.iter().any(|name| environment.get(name).is_some())).then(|| Route {
        provider: environment.get(ADDRESS).unwrap_or("https://api.anthropic.com").into(),
        keys: KEYS.map(String::from).into(),
        calls: &["POST /v1/messages", "POST /v1/messages/count_tokens", "GET /v1/models", "GET /v1/models/*"],
        authorities: "NODE_EXTRA_CA_CERTS",
        pointer: Pointer::Variable(ADDRESS),
    })
}

/// Its files of settings override its variables, and so would send the dummy key elsewhere, or another key here.
fn sets_the_login(file: &Path) -> bool {
    let settings: Value =
        serde_json::from_str(&text::read_file(file, limits::BODY).unwrap_or_default()).unwrap_or_default();
    let mut names = KEYS.into_iter().chain(OTHER_WAYS).chain([ADDRESS]);
    !settings["apiKeyHelper"].is_null() || names.any(|name| !settings["env"][name].is_null())
}
