//! Keeps a model's key in the worker. The agent gets a loopback address and a dummy key, which last for one run of its
//! program. The gateway passes its calls on with the real key, and counts their tokens.

mod clouds;
mod headroom;
mod keys;
mod meter;
mod provider;
mod relay;
mod reply;
mod subscription;

use std::{io, sync::Arc, time::Duration};

use drover::hosts::Host;
pub use headroom::Headroom;
use keys::Keyring;
pub use keys::{Key, Secret};
pub use meter::{Budget, Counted, Meter, Pricing, Tokens};
pub use provider::Provider;
use relay::Relay;
pub use subscription::{Renewal, Subscription};

use super::{
    http::{Server, tls_settings},
    network::named,
};
use crate::worker::{environment::Environment, failure::Failure, log::Secrets};

const MOST_CONNECTIONS: usize = 64;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// How an agent reaches its model.
pub struct Route {
    pub provider: Provider,
    pub keys: Vec<Key>,
    /// The allowed model calls, each a method and a glob of the path below the provider's address.
    pub calls: &'static [&'static str],
    /// The agent's variables, still including its login, for key helpers and cloud credentials.
    pub variables: Environment,
    /// The variable that names a file of extra certificate authorities for the agent to trust.
    pub ca_variable: &'static str,
    pub address_override: AddressOverride,
    /// Whether something that drover cannot override would keep the agent from calling the gateway.
    pub is_direct: bool,
}

/// How an agent is told to call another address than its provider's.
pub enum AddressOverride {
    Variable(&'static str),
    /// `--config KEY="ADDRESS"`, inserted into the agent's command at index `at`.
    Setting {
        key: String,
        at: usize,
    },
}

/// Dropping a gateway closes its port and its connections.
pub struct Gateway(Server);

impl Gateway {
    /// Changes `command` and `environment` so that the agent calls the gateway, and holds none of the route's keys.
    pub async fn open(
        mut route: Route,
        meter: Arc<Meter>,
        command: &mut Vec<String>,
        environment: &mut Environment,
    ) -> Result<Self, Failure> {
        let keyring = route.log_in(environment).await?;
        keyring.give_dummies(environment);
        let relay = Arc::new(Relay::new(keyring, route.provider, route.calls, meter)?);
        let server =
            Server::start(MOST_CONNECTIONS, move |request, connection| relay.clone().answer(request, connection))?;
        route.address_override.set(&format!("http://{}", server.address), command, environment);
        // An HTTP proxy that the worker uses could not reach this loopback address.
        let direct = environment.get("no_proxy").or(environment.get("NO_PROXY"));
        let direct = direct
            .map_or("127.0.0.1".into(), |hosts| if hosts == "*" { hosts.into() } else { format!("{hosts},127.0.0.1") });
        ["no_proxy", "NO_PROXY"].into_iter().for_each(|name| environment.set(name, &direct));
        Ok(Self(server))
    }

    pub fn host(&self) -> Host {
        Host { name: self.0.address.ip().to_string(), port: Some(self.0.address.port()) }
    }
}

impl Route {
    /// Gives the agent its real keys, or the short-lived token of a login that has one. Returns the hosts that the
    /// agent will call.
    pub async fn give_real_keys(
        mut self,
        secrets: &Secrets,
        command: &mut Vec<String>,
        environment: &mut Environment,
    ) -> Result<Vec<Host>, Failure> {
        secrets.add(self.log_in(environment).await?.give_real_keys(environment).await?);
        if matches!(self.provider, Provider::ChatGpt { .. }) {
            self.address_override.set(&self.provider.address(""), command, environment);
        }
        Ok(self.provider.addresses().iter().flat_map(|address| named::in_text(address)).collect())
    }

    /// Tries every key, so that a broken login is reported before the agent starts.
    async fn log_in(&mut self, environment: &mut Environment) -> Result<Keyring, Failure> {
        let client = client(&self.variables, self.ca_variable)?;
        let keyring = Keyring::new(std::mem::take(&mut self.keys), client, self.variables.clone());
        keyring.try_all().await?;
        self.provider.settle(&keyring, environment).await?;
        Ok(keyring)
    }
}

impl AddressOverride {
    fn set(&self, address: &str, command: &mut Vec<String>, environment: &mut Environment) {
        match self {
            Self::Variable(name) => environment.set(name, address),
            Self::Setting { key, at } => {
                drop(command.splice(*at..*at, ["--config".into(), format!("{key}={}", toml::Value::from(address))]))
            }
        }
    }
}

/// Builds a client that uses the same proxy as the agent would. Requests have no time limit, since the job has its own.
fn client(variables: &Environment, ca_variable: &str) -> io::Result<reqwest::Client> {
    let either = |name: &str| variables.get(name).or(variables.get(&name.to_lowercase()));
    let mut client = reqwest::Client::builder().tls_backend_preconfigured(tls_settings(variables.get(ca_variable))?);
    // Without an explicit proxy, reqwest reads the worker's proxy variables by itself.
    if let Some(proxy) = either("HTTPS_PROXY").filter(|_| either("NO_PROXY") != Some("*")) {
        let direct = format!("localhost,127.0.0.0/8,::1,{}", either("NO_PROXY").unwrap_or_default());
        let proxy =
            reqwest::Proxy::all(proxy).map_err(|_| io::Error::other("HTTPS_PROXY is not the URL of a proxy"))?;
        client = client.proxy(proxy.no_proxy(reqwest::NoProxy::from_string(&direct)));
    }
    // A redirect would take the key to another host.
    client
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .map_err(io::Error::other)
}

/// Formats an error with all its causes, and without its URL, which may hold a secret.
fn describe_error(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::from(error.without_url()))
}
