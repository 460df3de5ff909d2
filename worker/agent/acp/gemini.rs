//! Finds Gemini CLI's login and removes it from the agent's reach. Drover knows the login of no other ACP agent.

use std::path::PathBuf;

use drover::{agent_setup::gemini_settings, hosts::Host};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::worker::{
    agent::{Login, Setup},
    environment::Environment,
    sandbox::{
        AgentFiles,
        gateway::{AddressOverride, Key, Provider, Renewal, Route, Secret, Subscription},
    },
};

pub const PROGRAM: &str = "gemini";
pub const TOKENS: &str = "oauth_creds.json";
/// Gemini CLI asks these hosts for the user's name and sends them statistics, but works as well without them.
const UNNEEDED: [&str; 2] = ["www.googleapis.com", "play.googleapis.com"];

/// Returns the flag that keeps Gemini CLI from starting the user's other MCP servers, also without a sandbox.
pub fn server_flags(setup: &Setup) -> Vec<String> {
    if setup.servers.len() == setup.user.servers.len() {
        return Vec::new();
    }
    // An empty list would allow every server.
    let names = setup.servers.keys().map(String::as_str).chain(["drover-none"]);
    names.map(|name| format!("--allowed-mcp-server-names={name}")).collect()
}

/// `program` is Gemini CLI's name or path.
pub fn take(program: &str, folder: PathBuf, setup: &Setup, environment: &mut Environment) -> Login {
    let mut login = Login { unneeded: &UNNEEDED, ..Login::default() };
    let settings = sandboxed_settings(setup);
    let subscription = Subscription {
        file: folder.join(TOKENS),
        read,
        // Gemini CLI logs in before it does anything else. Google's refresh tokens can be reused.
        renewal: Renewal::Program(vec![program.into(), "--list-extensions".into()]),
        remedy: "run `gemini` there and log in, or give the worker a GEMINI_API_KEY",
    };
    let variables = environment.clone();
    let route = |address: &'static str, usual: &str, key: Key, calls: &'static [&'static str]| Route {
        provider: Provider::At(variables.get(address).unwrap_or(usual).into()),
        keys: vec![key],
        calls,
        variables: variables.clone(),
        ca_variable: "NODE_EXTRA_CA_CERTS",
        address_override: AddressOverride::Variable(address),
        is_direct: false,
    };
    if settings.contains("\"oauth-personal\"") && subscription.load().is_some() {
        environment.remove("GEMINI_API_KEY");
        environment.set("GOOGLE_GENAI_USE_GCA", "true");
        let calls =
            &["POST /v1internal:{generateContent,streamGenerateContent,countTokens,loadCodeAssist,listExperiments,\
                       retrieveUserQuota,fetchAdminControls}"];
        let key = Key::new("GOOGLE_CLOUD_ACCESS_TOKEN", Secret::Subscription(subscription));
        login.route = Some(route("CODE_ASSIST_ENDPOINT", "https://cloudcode-pa.googleapis.com", key, calls));
    } else if settings.contains("\"vertex-ai\"") || variables.get("GOOGLE_GENAI_USE_VERTEXAI") == Some("true") {
        let regional = format!("{}-aiplatform", variables.get("GOOGLE_CLOUD_LOCATION").unwrap_or("us-central1"));
        let hosts = ["aiplatform", "oauth2", &regional].map(|name| Host::new(&format!("{name}.googleapis.com"), None));
        login.hosts = hosts.into_iter().flatten().collect();
    } else if let Some(key) = Key::in_variable("GEMINI_API_KEY", &variables) {
        let calls = &["POST /v1*/models/*:{generateContent,streamGenerateContent,countTokens,batchEmbedContents}"];
        login.route = Some(route("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com", key, calls));
    }
    login.files = AgentFiles { made: vec![("settings.json", settings)], folder: Some(folder), ..AgentFiles::default() };
    login
}

/// Returns the user's settings without the MCP servers that the project does not name, since those hold tokens.
fn sandboxed_settings(setup: &Setup) -> String {
    let mut settings = gemini_settings();
    settings.insert("mcpServers".into(), setup.servers.clone().into());
    if setup.is_sealed
        && let Value::Object(tools) = settings.entry("tools").or_insert(json!({}))
        && let Value::Array(excluded) = tools.entry("exclude").or_insert(json!([]))
    {
        // The provider runs these tools, so the sandbox cannot stop them.
        excluded.extend(["google_web_search", "web_fetch"].map(Value::from));
    }
    Value::from(settings).to_string()
}

fn read(login: &Value) -> Option<(&str, Option<Timestamp>)> {
    let end = login["expiry_date"].as_i64().and_then(|end| Timestamp::from_millisecond(end).ok());
    Some((login["access_token"].as_str()?, end))
}
