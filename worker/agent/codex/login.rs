//! Finds the login that Codex would use for the worker's user, and removes it from the agent's reach.

use std::path::{Path, PathBuf};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use drover::{limits, text};
use jiff::Timestamp;
use serde_json::{Value as Json, json};
use toml::{Table, Value};

use super::events::LOG_IN;
use crate::worker::{
    agent::Login,
    data,
    environment::Environment,
    sandbox::{
        AgentFiles,
        gateway::{AddressOverride, Key, Provider, Renewal, Route, Secret, Subscription},
        network::named,
    },
};

pub const KEY: &str = "CODEX_API_KEY";
const SYSTEM_SETTINGS: &str = "/etc/codex/config.toml";
/// The settings in this file override the command line.
const MANAGED_SETTINGS: &str = "/etc/codex/managed_config.toml";
/// The setting that holds an API key directly in a provider's table.
const WRITTEN_KEY: &str = "experimental_bearer_token";
/// The providers that need no table, other than OpenAI.
const LOCAL_PROVIDERS: [(&str, &str); 2] =
    [("ollama", "http://localhost:11434"), ("lmstudio", "http://localhost:1234")];

const BACKEND: &str = "https://chatgpt.com/backend-api";
const TOKEN_URL: &str = "https://auth.openai.com/oauth/token";
/// Codex's OAuth client id, to which its logins belong.
const CLIENT_ID: &str = "app_EMoamEEZ73f0CkXaXp7hrann";

/// Codex's settings files, highest precedence first.
struct Settings(Vec<Table>);

impl Settings {
    fn get(&self, path: &[&str]) -> Option<&Value> {
        let (first, rest) = path.split_first()?;
        self.0.iter().find_map(|file| rest.iter().try_fold(file.get(*first)?, |value, key| value.get(key)))
    }

    fn text(&self, path: &[&str]) -> Option<&str> {
        self.get(path)?.as_str()
    }
}

/// `folder` holds the user's Codex settings. Extra settings are inserted into `command` at index `at`. `mcp`
/// names the MCP servers that a sandbox may see.
pub fn take(
    folder: PathBuf,
    environment: &mut Environment,
    command: &mut Vec<String>,
    at: usize,
    mcp: &[String],
) -> Login {
    let read = |file: &Path| text::read_file(file, limits::SETTINGS).unwrap_or_default();
    let own = read(&folder.join("config.toml"));
    let settings = Settings(
        [read(MANAGED_SETTINGS.as_ref()), own.clone(), read(SYSTEM_SETTINGS.as_ref())]
            .map(|it| it.parse().unwrap_or_default())
            .into(),
    );
    let of_profile = settings.text(&["profile"]).and_then(|name| settings.text(&["profiles", name, "model_provider"]));
    let name = of_profile.or(settings.text(&["model_provider"])).unwrap_or("openai");
    let of_provider = |key: &str| settings.text(&["model_providers", name, key]);
    let (mut address, mut address_override, mut more) =
        (of_provider("base_url"), format!("model_providers.{name}.base_url"), Vec::new());
    if name == "openai" {
        address = settings.text(&["openai_base_url"]).or(environment.get("OPENAI_BASE_URL"));
        address_override = "openai_base_url".into();
    }
    let local = LOCAL_PROVIDERS.into_iter().find(|(local, _)| *local == name).map(|(_, address)| address);
    let mut provider = Provider::At(address.or(local).unwrap_or("https://api.openai.com/v1").into());
    let uses_login =
        name == "openai" || settings.get(&["model_providers", name, "requires_openai_auth"]) == Some(&true.into());
    let key = match (of_provider("env_key"), of_provider(WRITTEN_KEY)) {
        (Some(variable), _) => Key::in_variable(variable, environment),
        (None, Some(key)) => Some(Key::new(KEY, Secret::Fixed(key.into()))),
        (None, None) if !uses_login || environment.get("CODEX_ACCESS_TOKEN").is_some() => None,
        (None, None) => Key::in_variable(KEY, environment).or_else(|| {
            let (secret, account) = stored(&folder)?;
            if let Some(account) = account {
                // With its own provider, Codex would ask ChatGPT for an address, and call that instead of the gateway.
                let table = format!(
                    "name='OpenAI',env_key='{KEY}',http_headers={{chatgpt-account-id={}}}",
                    Value::from(&*account)
                );
                more.extend(["model_provider='drover'".into(), format!("model_providers.drover={{{table}}}")]);
                address_override = "model_providers.drover.base_url".into();
                if address.is_none() {
                    let backend = settings.text(&["chatgpt_base_url"]).unwrap_or(BACKEND).into();
                    provider = Provider::ChatGpt { backend, account, residency: None };
                }
            }
            Some(Key::new(KEY, secret))
        }),
    };
    let mut login = Login::default();
    if let Some(key) = key {
        if name != "openai" && of_provider("env_key").is_none() {
            more.push(format!("model_providers.{name}.env_key='{KEY}'"));
        }
        // Outside a sandbox, Codex would still find the user's login, and might renew it alongside the gateway.
        more.push("cli_auth_credentials_store='ephemeral'".into());
        let is_managed =
            ["model_provider", "openai_base_url", "model_providers"].iter().any(|key| settings.0[0].contains_key(*key));
        // Codex would split a provider's name at a dot, so `--config` cannot address that provider.
        let is_direct = is_managed || name.contains('.');
        let address_override = AddressOverride::Setting { key: address_override, at: at + 2 * more.len() };
        command.splice(at..at, more.into_iter().flat_map(|setting| ["--config".into(), setting]));
        let (calls, variables) = (&["POST /responses", "POST /responses/compact", "GET /models"], environment.clone());
        let ca_variable = "CODEX_CA_CERTIFICATE";
        login.route =
            Some(Route { provider, keys: vec![key], calls, variables, ca_variable, address_override, is_direct });
    } else if let Provider::At(address) = &provider {
        let with_token = environment.get("CODEX_ACCESS_TOKEN").map(|_| [BACKEND, TOKEN_URL]).unwrap_or_default();
        login.hosts = with_token.into_iter().chain([address.as_str()]).flat_map(named::in_text).collect();
    }
    let made = vec![("config.toml", without_keys(own, mcp))];
    login.files = AgentFiles { made, shown: Vec::new(), folder: Some(folder), cleared: &[".agents"] };
    login
}

/// Removes API keys from `settings`, and the MCP servers other than `mcp`, which may hold tokens. Text that cannot be
/// parsed is kept, so that Codex reports what is wrong with it.
fn without_keys(settings: String, mcp: &[String]) -> String {
    let Ok(mut table) = settings.parse::<Table>() else { return settings };
    if let Some(servers) = table.get_mut("mcp_servers").and_then(Value::as_table_mut) {
        servers.retain(|name, _| mcp.iter().any(|named| named == name));
    }
    let providers =
        table.get_mut("model_providers").and_then(Value::as_table_mut).into_iter().flat_map(Table::iter_mut);
    providers
        .filter_map(|(_, provider)| provider.as_table_mut())
        .for_each(|provider| drop(provider.remove(WRITTEN_KEY)));
    table.to_string()
}

/// Returns the secret that `codex login` has stored, and the account's id if the login is to ChatGPT.
fn stored(folder: &Path) -> Option<(Secret, Option<String>)> {
    fn read(login: &Json) -> Option<(&str, Option<Timestamp>)> {
        let token = login["tokens"]["access_token"].as_str()?;
        let claims = token.split('.').nth(1).and_then(|claims| BASE64_URL_SAFE_NO_PAD.decode(claims).ok());
        let claims: Json = serde_json::from_slice(&claims.unwrap_or_default()).unwrap_or_default();
        Some((token, claims["exp"].as_i64().and_then(|end| Timestamp::from_second(end).ok())))
    }
    fn request(login: &Json) -> Json {
        json!({"client_id": CLIENT_ID, "grant_type": "refresh_token", "refresh_token": login["tokens"]["refresh_token"]})
    }
    fn store(login: &mut Json, response: &Json) {
        for name in ["id_token", "access_token", "refresh_token"].into_iter().filter(|name| response[name].is_string())
        {
            login["tokens"][name] = response[name].clone();
        }
        login["last_refresh"] = Timestamp::now().to_string().into();
    }
    let file = folder.join("auth.json");
    let login: Json = data::read_json(&file)?;
    if let Some(key) = login["OPENAI_API_KEY"].as_str().filter(|_| login["auth_mode"] != "chatgpt") {
        return Some((Secret::Fixed(key.into()), None));
    }
    let subscription =
        Subscription { file, read, renewal: Renewal::Call { url: TOKEN_URL, request, store }, remedy: LOG_IN };
    let account = subscription.load()?["tokens"]["account_id"].as_str().unwrap_or_default().to_owned();
    Some((Secret::Subscription(subscription), Some(account)))
}
