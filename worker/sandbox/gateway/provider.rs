//! The addresses of model providers. For some providers, the address depends on the call or on the account.

use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use serde_json::Value;

use super::{describe_error, keys::Keyring};
use crate::worker::{
    environment::Environment,
    failure::{Failure, FailureKind},
};

/// The value that ChatGPT reports for an account whose data may be stored anywhere.
const ANYWHERE: &str = "NO_CONSTRAINT";
const DISCOVERY_LIMIT: Duration = Duration::from_secs(30);

pub enum Provider {
    At(String),
    /// `settle` finds the region.
    Bedrock {
        address: Option<String>,
        region: String,
    },
    /// Each call names its own region. `region` is the default.
    Vertex {
        region: String,
    },
    /// `settle` finds where the account's data must stay, and may change `backend` and set `residency`.
    ChatGpt {
        backend: String,
        account: String,
        residency: Option<String>,
    },
}

impl Provider {
    /// The address to which `path` is added.
    pub(super) fn address(&self, path: &str) -> String {
        let address = match self {
            Self::At(address) | Self::Bedrock { address: Some(address), .. } => address.clone(),
            Self::Bedrock { region, .. } if path == "/inference-profiles" => {
                format!("https://bedrock.{region}.amazonaws.com")
            }
            Self::Bedrock { region, .. } => format!("https://bedrock-runtime.{region}.amazonaws.com"),
            Self::Vertex { region } => {
                // The agent writes the path, so it must not be able to name another host.
                let is_region = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
                match path.split('/').nth(4).filter(is_region).unwrap_or(region) {
                    "global" => "https://aiplatform.googleapis.com/v1".into(),
                    region @ ("us" | "eu") => format!("https://aiplatform.{region}.rep.googleapis.com/v1"),
                    region => format!("https://{region}-aiplatform.googleapis.com/v1"),
                }
            }
            Self::ChatGpt { backend, .. } => format!("{}/codex", backend.trim_end_matches('/')),
        };
        address.trim_end_matches('/').to_owned()
    }

    /// Returns the addresses that an agent calls when it has no gateway.
    pub(super) fn addresses(&self) -> [String; 2] {
        ["", "/inference-profiles"].map(|path| self.address(path))
    }

    pub(super) fn add_headers(&self, headers: &mut HeaderMap) {
        if let Self::ChatGpt { residency: Some(residency), .. } = self
            && let Ok(residency) = HeaderValue::from_str(residency)
        {
            headers.insert("x-openai-account-routing-override", residency);
        }
    }

    pub(super) async fn settle(&mut self, keyring: &Keyring, environment: &mut Environment) -> Result<(), Failure> {
        match self {
            Self::Bedrock { region, .. } => {
                *region = keyring.clouds.aws_region().await;
                environment.set("AWS_REGION", &*region);
            }
            Self::ChatGpt { backend, account, residency } => {
                let accounts = list_accounts(keyring, backend, account).await?;
                let mut accounts = accounts["accounts"].as_array().into_iter().flatten();
                let own = accounts.find(|listed| listed["id"] == **account).unwrap_or_default();
                let limit = |key: &str| own[key].as_str().filter(|value| *value != ANYWHERE);
                *residency = limit("account_routing_override").map(String::from);
                if let Some(origin) = limit("workspace_backend_origin").filter(|origin| origin.starts_with("https://"))
                {
                    let path = url::Url::parse(backend).map(|url| url.path().to_owned()).unwrap_or_default();
                    *backend = format!("{}{path}", origin.trim_end_matches('/'));
                }
            }
            Self::At(_) | Self::Vertex { .. } => {}
        }
        Ok(())
    }
}

/// Codex makes this request before its first call, and would then call the returned address, bypassing the gateway.
async fn list_accounts(keyring: &Keyring, backend: &str, account: &str) -> Result<Value, Failure> {
    let Some(entry) = keyring.first() else { return Ok(Value::Null) };
    let unanswered =
        |error| FailureKind::Transient.because(format!("ChatGPT did not answer: {}", describe_error(error)));
    for _ in 0..2 {
        let token = keyring.token(entry).await?;
        let call = keyring.client.get(format!("{}/wham/accounts/check", backend.trim_end_matches('/')));
        let call = call.bearer_auth(&token).header("chatgpt-account-id", account).timeout(DISCOVERY_LIMIT);
        let response = call.send().await.map_err(unanswered)?;
        if response.status() != http::StatusCode::UNAUTHORIZED {
            return response.error_for_status().map_err(unanswered)?.json().await.map_err(unanswered);
        }
        if !keyring.has_newer(entry, &token).await {
            break;
        }
    }
    Err(FailureKind::AgentUnfit.because("ChatGPT rejects the agent's login on this worker; run `codex login` there"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_to_vertex_picks_its_region_and_no_other_host() {
        let vertex = Provider::Vertex { region: "global".into() };
        let address = |region: &str| vertex.address(&format!("/projects/p/locations/{region}/publishers/anthropic"));
        assert_eq!(address("us-east5"), "https://us-east5-aiplatform.googleapis.com/v1");
        assert_eq!(address("eu"), "https://aiplatform.eu.rep.googleapis.com/v1");
        assert_eq!(address("other.test#"), "https://aiplatform.googleapis.com/v1");
    }
}
