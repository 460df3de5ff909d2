//! TLS on the server's one port. tonic's own TLS offers only HTTP/2, but webhooks arrive over HTTP/1.1.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use drover::tls;
use futures_util::{Stream, StreamExt};
use rustls::{ServerConfig, server::WebPkiClientVerifier};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tonic::transport::server::TcpIncoming;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const HANDSHAKES_AT_ONCE: usize = 1024;

#[derive(clap::Args)]
pub struct TlsArgs {
    /// Serve TLS with this PEM certificate chain
    #[arg(long, env = "DROVER_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key
    #[arg(long, env = "DROVER_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Take a token only from callers with a certificate from one of these authorities
    #[arg(long, env = "DROVER_TLS_CLIENT_CA", value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
}

pub struct Tls {
    acceptor: TlsAcceptor,
    pub(super) is_mutual: bool,
}

impl TlsArgs {
    pub fn load(&self) -> anyhow::Result<Option<Tls>> {
        let Some((chain, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) else { return Ok(None) };
        let builder = ServerConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions()?;
        let builder = match &self.tls_client_ca {
            None => builder.with_no_client_auth(),
            Some(path) => {
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(tls::roots(Some(path))?.into(), tls::provider());
                // Webhooks and health probes have no certificate, so the auth layer demands one, not the handshake.
                builder.with_client_cert_verifier(verifier.allow_unauthenticated().build()?)
            }
        };
        let mut config = (builder.with_single_cert(tls::certificates(chain)?, tls::private_key(key)?))
            .context("--tls-key must be the key of the first certificate in --tls-cert")?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Some(Tls { acceptor: Arc::new(config).into(), is_mutual: self.tls_client_ca.is_some() }))
    }
}

impl Tls {
    /// Handshakes run side by side, so that one silent client holds up no other.
    pub(super) fn accept(self, incoming: TcpIncoming) -> impl Stream<Item = io::Result<TlsStream<TcpStream>>> {
        let handshakes = incoming.map(move |accepted| {
            let acceptor = self.acceptor.clone();
            async move { timeout(HANDSHAKE_TIMEOUT, acceptor.accept(accepted?)).await? }
        });
        handshakes.buffer_unordered(HANDSHAKES_AT_ONCE).filter(|handshake| {
            std::future::ready(
                handshake.as_ref().inspect_err(|error| tracing::debug!("no TLS handshake: {error}")).is_ok(),
            )
        })
    }
}
