//! Finds the login that Claude Code would use for the worker's user, in Claude Code's order of precedence, and removes
//! it from the agent's reach.

use std::{
    env,
    path::{Path, PathBuf},
};

use drover::{hosts::Host, limits, text};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::events::LOG_IN;
use crate::worker::{
    agent::{Brief, Login},
    environment::{Environment, is_withheld},
    sandbox::{
        AgentFiles,
        gateway::{AddressOverride, Key, Provider, Renewal, Route, Secret, Subscription},
    },
};

const ADDRESS: &str = "ANTHROPIC_BASE_URL";
const API_KEY: &str = "ANTHROPIC_API_KEY";
const BEARER: &str = "ANTHROPIC_AUTH_TOKEN";
const OAUTH_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
const BEDROCK_KEY: &str = "AWS_BEARER_TOKEN_BEDROCK";
const CLIENT_FILES: [&str; 2] = ["CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY"];
/// The variables from which the cloud SDKs take credentials. Only the worker reads them.
const CLOUD_VARIABLES: [&str; 4] = ["AWS_*", "GOOGLE_*", "GCLOUD_PROJECT", "CLOUDSDK_CONFIG"];
/// The settings that would give Claude Code a key, or run a command that renews one.
const HELPERS: [&str; 4] = ["apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"];
const MANAGED_SETTINGS: [&str; 2] =
    ["/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json"];
/// Claude Code's state file grows with each project that the user opens.
const LARGEST_STATE: usize = 64 * limits::BODY;

const TOKEN_URL: &str = "https://platform.claude.com/v1/oauth/token";
/// Claude Code's OAuth client id, to which its logins belong.
const CLIENT_ID: &str = "9d1c250a-e61b-44d9-88ed-5944d1962f5e";

/// Returns the files that may hold the user's secrets.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    vec![folder.join(".credentials.json"), folder.join("settings.json")]
}

/// `folder` holds the user's Claude Code settings.
pub fn take(folder: PathBuf, environment: &mut Environment, brief: &Brief) -> Login {
    let is_sandboxed = brief.sandboxed;
    let mut settings = read(&folder.join("settings.json"), limits::SETTINGS);
    let managed = MANAGED_SETTINGS.map(|file| read(file.as_ref(), limits::SETTINGS));
    // Claude Code's settings files override its variables. In a sandbox it gets a copy of the user's file, with the
    // overrides removed.
    let is_overridden = managed.iter().chain((!is_sandboxed).then_some(&settings)).any(sets_the_login);
    for (name, value) in [&settings].into_iter().chain(&managed).flat_map(variables_in) {
        environment.set(name, value);
    }
    let home = env::home_dir().unwrap_or_default();
    let state = [&folder, &home].map(|place| place.join(".claude.json")).into_iter().find(|file| file.exists());
    let mut account = state.map(|file| read(&file, LARGEST_STATE)).unwrap_or_default();
    let mut login = Login::default();
    if is_on(environment, "CLAUDE_CODE_USE_FOUNDRY") {
        let resource = environment.get("ANTHROPIC_FOUNDRY_RESOURCE");
        login.hosts.extend(resource.and_then(|name| Host::new(&format!("{name}.services.ai.azure.com"), None)));
    } else if (is_overridden && !is_sandboxed) || brief.logs_in_itself() {
        // Claude Code finds its login by itself, as in the user's terminal.
        let clouds = Environment::allowing(&CLOUD_VARIABLES).into_variables().into_iter();
        let uses_cloud = ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX"].iter().any(|it| is_on(environment, it));
        clouds.filter(|_| uses_cloud).for_each(|(name, value)| environment.set(&name, value));
    } else {
        let helper = managed.iter().chain([&settings]).find_map(|file| file.get("apiKeyHelper")?.as_str());
        let mut route = route(&folder, environment, helper, account.get("primaryApiKey").and_then(Value::as_str));
        // The gateway cannot present a client certificate.
        route.is_direct = is_overridden || environment.get(CLIENT_FILES[0]).is_some();
        login.route = Some(route).filter(|route| !route.keys.is_empty());
    }
    settings.retain(|key, _| key != "env" && !HELPERS.contains(&key.as_str()));
    // The rest of `.claude.json` holds the user's other projects, and the tokens of their MCP servers.
    account.retain(|key, _| key == "oauthAccount");
    let made =
        [("settings.json", settings), (".claude.json", account)].map(|(name, it)| (name, Value::from(it).to_string()));
    let shown = CLIENT_FILES.iter().filter_map(|name| Some(environment.get(name)?.into()));
    login.files = AgentFiles { made: made.into(), shown: shown.collect(), folder: Some(folder), cleared: &[] };
    login
}

fn route(folder: &Path, environment: &mut Environment, helper: Option<&str>, stored_key: Option<&str>) -> Route {
    let mut variables = Environment::allowing(&CLOUD_VARIABLES);
    environment.variables().iter().for_each(|(name, value)| variables.set(name, value));
    let get = |name: &str| variables.get(name).map(String::from);
    let in_variable = |name: &str| Key::in_variable(name, &variables);
    let (provider, keys, calls, address): (_, Vec<Key>, &[&str], _) = if is_on(&variables, "CLAUDE_CODE_USE_BEDROCK") {
        let (address, skips) = ("ANTHROPIC_BEDROCK_BASE_URL", is_on(&variables, "CLAUDE_CODE_SKIP_BEDROCK_AUTH"));
        let key = if skips {
            in_variable(BEARER)
        } else {
            in_variable(BEDROCK_KEY).or(Some(Key::new(BEDROCK_KEY, Secret::Aws)))
        };
        let calls = &["POST /model/*/{invoke,invoke-with-response-stream,count-tokens}", "GET /inference-profiles"];
        (Provider::Bedrock { address: get(address), region: String::new() }, key.into_iter().collect(), calls, address)
    } else if is_on(&variables, "CLAUDE_CODE_USE_VERTEX") {
        let (address, skip) = ("ANTHROPIC_VERTEX_BASE_URL", "CLAUDE_CODE_SKIP_VERTEX_AUTH");
        let key = if is_on(&variables, skip) { in_variable(BEARER) } else { Some(Key::new(BEARER, Secret::Google)) };
        environment.set(skip, "1");
        let project =
            ["ANTHROPIC_VERTEX_PROJECT_ID", "GCLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT"].into_iter().find_map(get);
        environment.set("ANTHROPIC_VERTEX_PROJECT_ID", project.unwrap_or_default());
        let usual = Provider::Vertex { region: get("CLOUD_ML_REGION").unwrap_or("us-east5".into()) };
        let calls = &["POST /projects/*/locations/*/publishers/anthropic/models/*:{rawPredict,streamRawPredict}"];
        (get(address).map_or(usual, Provider::At), key.into_iter().collect(), calls, address)
    } else {
        let mut keys: Vec<Key> = [API_KEY, BEARER].into_iter().filter_map(in_variable).collect();
        if keys.is_empty() {
            // Claude Code sends a helper's key in both headers.
            let helper = helper
                .map(|it| Key { variables: vec![API_KEY.into(), BEARER.into()], secret: Secret::Helper(it.into()) });
            let stored = || stored_key.map(|key| Key::new(API_KEY, Secret::Fixed(key.into())));
            keys.extend(helper.or_else(|| in_variable(OAUTH_TOKEN)).or_else(|| subscription(folder)).or_else(stored));
        }
        let calls = &["POST /v1/messages", "POST /v1/messages/count_tokens", "GET /v1/models", "GET /v1/models/*"];
        (Provider::At(get(ADDRESS).unwrap_or("https://api.anthropic.com".into())), keys, calls, ADDRESS)
    };
    [API_KEY, BEARER, OAUTH_TOKEN].into_iter().for_each(|name| environment.remove(name));
    if address != ADDRESS {
        environment.remove_all(&CLOUD_VARIABLES);
    }
    let address_override = AddressOverride::Variable(address);
    Route { provider, keys, calls, variables, ca_variable: "NODE_EXTRA_CA_CERTS", address_override, is_direct: false }
}

fn subscription(folder: &Path) -> Option<Key> {
    fn read(login: &Value) -> Option<(&str, Option<Timestamp>)> {
        let end = login["claudeAiOauth"]["expiresAt"].as_i64().and_then(|end| Timestamp::from_millisecond(end).ok());
        Some((login["claudeAiOauth"]["accessToken"].as_str()?, end))
    }
    fn request(login: &Value) -> Value {
        let login = &login["claudeAiOauth"];
        let scopes: Vec<&str> = login["scopes"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let (token, scope) = (&login["refreshToken"], scopes.join(" "));
        json!({"grant_type": "refresh_token", "refresh_token": token, "client_id": CLIENT_ID, "scope": scope})
    }
    fn store(login: &mut Value, response: &Value) {
        let (login, lasts) = (&mut login["claudeAiOauth"], response["expires_in"].as_i64().unwrap_or_default());
        login["accessToken"] = response["access_token"].clone();
        login["refreshToken"] = response.get("refresh_token").unwrap_or(&login["refreshToken"]).clone();
        login["expiresAt"] = Timestamp::now().as_millisecond().saturating_add(lasts.saturating_mul(1000)).into();
    }
    let renewal = Renewal::Call { url: TOKEN_URL, request, store };
    let login = Subscription { file: folder.join(".credentials.json"), read, renewal, remedy: LOG_IN };
    login.load().map(|_| Key::new(OAUTH_TOKEN, Secret::Subscription(login)))
}

fn read(file: &Path, limit: usize) -> Map<String, Value> {
    serde_json::from_str(&text::read_file(file, limit).unwrap_or_default()).unwrap_or_default()
}

/// Returns the `env` of a settings file. Like Claude Code, this accepts numbers and booleans as text.
fn variables_in(settings: &Map<String, Value>) -> impl Iterator<Item = (&String, String)> {
    let variables = settings.get("env").and_then(Value::as_object).into_iter().flatten();
    let usable = variables.filter(|(name, _)| !is_withheld(name) && !name.is_empty() && !name.contains(['=', '\0']));
    usable.map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), String::from)))
}

fn sets_the_login(settings: &Map<String, Value>) -> bool {
    let is_of_login = |name: &str| {
        [API_KEY, BEARER, OAUTH_TOKEN].contains(&name)
            || name.starts_with("AWS_")
            || name.starts_with("CLAUDE_CODE_USE_")
            || (name.starts_with("ANTHROPIC_") && name.ends_with("BASE_URL"))
    };
    settings.contains_key("apiKeyHelper") || variables_in(settings).any(|(name, _)| is_of_login(name))
}

fn is_on(environment: &Environment, switch: &str) -> bool {
    environment.get(switch).is_some_and(|value| !["0", "false"].contains(&value))
}
