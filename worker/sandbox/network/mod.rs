//! The only exit from a closed network: a proxy in the worker, and the rules that it applies.

mod addresses;
mod dial;
pub mod listeners;
pub mod named;
mod proxy;
mod registries;
mod rules;

use std::{io, sync::Arc};

use drover::hosts::Host;
pub use proxy::{PORT_INSIDE, Proxy, WITHOUT_UPSTREAM};
pub use registries::Registries;
pub use rules::{HostRecord, Rules};

use super::launch::{Egress, Network};
use crate::worker::environment::Environment;

/// How much of the network a program gets.
pub enum Access {
    Offline,
    /// The hosts named by the program's variables and the package managers' settings are added to the rules.
    Listed(Rules),
    Open,
}

impl Access {
    /// Opens a proxy if the network is closed, and names it in `environment`.
    pub(super) fn set_up(
        self,
        environment: &mut Environment,
        registries: &Arc<Registries>,
    ) -> io::Result<(Network, Option<Proxy>)> {
        let mut rules = match self {
            Self::Offline => return Ok((Network::Offline, None)),
            Self::Open => return Ok((Network::Open, None)),
            Self::Listed(rules) => rules,
        };
        if rules.is_sealed {
            // The toolchains' variables name registries.
            rules.listed.extend(named::in_variables(environment.without_toolchains().variables()));
        } else {
            rules.listed.extend(named::in_variables(environment.variables()));
            rules.listed.extend(registries.configured.iter().cloned());
        }
        let all = rules.listed.iter().cloned().chain(registries.proxies());
        let (local, mut hosts): (Vec<_>, Vec<_>) = all.partition(Host::is_loopback);
        rules.local.listed.extend(local.iter().flat_map(Host::ports));
        hosts.extend(rules.learned());
        hosts.retain(|host| !host.is_pattern());
        hosts.sort();
        hosts.dedup();

        let inside = format!("http://127.0.0.1:{PORT_INSIDE}");
        for (name, value) in named::PROXY_VARIABLES.into_iter().zip([&inside, &inside, "", "localhost,127.0.0.1,::1"]) {
            for name in [name, &name.to_lowercase()] {
                if value.is_empty() { environment.remove(name) } else { environment.set(name, value) }
            }
        }
        let local = rules.local.clone();
        let proxy = Proxy::open(rules, registries.clone())?;
        Ok((Network::Closed(Egress { proxy: proxy.server.address, hosts, local }), Some(proxy)))
    }
}
