//! The client for every request that the server sends: to forges, and to receivers of notifications.

use std::{sync::LazyLock, time::Duration};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(30);

/// The client follows no redirect, so that a secret goes only to the address that the caller chose.
pub fn shared() -> Result<reqwest::Client, String> {
    static CLIENT: LazyLock<Result<reqwest::Client, String>> =
        LazyLock::new(|| build().map_err(|error| format!("cannot set up TLS: {error}")));
    CLIENT.clone()
}

fn build() -> anyhow::Result<reqwest::Client> {
    let tls = rustls::ClientConfig::builder_with_provider(drover::tls::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(drover::tls::roots(None)?)
        .with_no_client_auth();
    Ok(reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("drover/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(TIMEOUT)
        .build()?)
}
