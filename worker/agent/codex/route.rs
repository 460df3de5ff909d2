//! How Codex reaches its model with a key from a variable.

use std::path::Path;

use drover::{limits, text};
use toml::{Table, Value};

use crate::{
    gateway::{Pointer, Route},
    process::environment::Environment,
};

const SYSTEM_SETTINGS: [&str; 2] = ["/etc/codex/config.toml", "/etc/codex/managed_config.toml"];

/// `folder` holds its user's settings. A setting for Codex goes at place `at` in its command.
pub fn find(environment: &Environment, folder: &Path, at: usize) -> Option<Route> {
    let read = |file: &Path| text::read_file(file, limits::BODY).unwrap_or_default();
    // The key may then be meant for another provider than the one found below.
    let system = SYSTEM_SETTINGS.map(|file| read(file.as_ref())).concat();
    let is_set_elsewhere = ["model_provider", "base_url", "profile"].iter().any(|key| system.contains(key));
    if is_set_elsewhere || environment.get("OPENAI_BASE_URL").is_some() {
        return None;
    }
    let settings = read(&folder.join("config.toml"));
    // A profile may name any provider.
    let settings: Table = settings.parse().ok().filter(|settings: &Table| !settings.contains_key("profile"))?;
    let setting = |name: &str| settings.get(name).and_then(Value::as_str);
    let (provider, variable, key) = match setting("model_provider").unwrap_or("openai") {
        "openai" => {
            let provider = setting("openai_base_url").unwrap_or("https://api.openai.com/v1");
            (provider, "CODEX_API_KEY", "openai_base_url".to_owned())
        }
        // Codex would split the name at the dot.
        name if name.contains('.') => return None,
        name => {
            let own = |key: &str| settings.get("model_providers")?.get(name)?.get(key)?.as_str();
            (own("base_url")?, own("env_key")?, format!("model_providers.{name}.base_url"))
        }
    };
    environment.get(variable).map(|_| Route {
        provider: provider.into(),
        keys: vec![variable.into()],
        calls: &["POST /responses", "POST /responses/compact", "GET /models"],
        authorities: "CODEX_CA_CERTIFICATE",
        pointer: Pointer::Setting { key, at },
    })
}
