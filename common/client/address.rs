//! One server's address: how to open a connection to it, and what to tell a person when that fails.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use http::Uri;
use hyper_util::rt::TokioIo;
use rustls::{CertificateError, ClientConfig, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint};

use super::ClientError;
use crate::tls;

/// HTTP/2's connection preface, followed by an empty SETTINGS frame.
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
/// The first byte of a TLS alert.
const ALERT: u8 = 0x15;

#[derive(Clone, Debug, Default, clap::Args, serde::Deserialize, serde::Serialize)]
pub struct TlsArgs {
    /// The PEM authorities that may vouch for the server [default: the system's]
    #[arg(long, global = true, env = "DROVER_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,

    /// A PEM certificate chain, for a server that demands one
    #[arg(long, global = true, env = "DROVER_TLS_CLIENT_CERT", value_name = "FILE")]
    tls_client_cert: Option<PathBuf>,

    /// The certificate's private key
    #[arg(long, global = true, env = "DROVER_TLS_CLIENT_KEY", value_name = "FILE")]
    tls_client_key: Option<PathBuf>,
}

impl TlsArgs {
    pub fn key_file(&self) -> Option<&PathBuf> {
        self.tls_client_key.as_ref()
    }

    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.tls_ca, &mut self.tls_client_cert, &mut self.tls_client_key].into_iter().flatten()
    }

    pub fn is_given(&self) -> bool {
        self.tls_ca.is_some() || self.tls_client_cert.is_some() || self.tls_client_key.is_some()
    }

    fn load(&self) -> io::Result<TlsConnector> {
        let builder = ClientConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions();
        let builder = builder.map_err(io::Error::other)?.with_root_certificates(tls::roots(self.tls_ca.as_deref())?);
        let mut config = match (&self.tls_client_cert, &self.tls_client_key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(chain), Some(key)) => builder
                .with_client_auth_cert(tls::certificates(chain)?, tls::private_key(key)?)
                .map_err(|error| {
                    format!("--tls-client-key must be the key of the first certificate in --tls-client-cert: {error}")
                })
                .map_err(io::Error::other)?,
            _ => return Err(io::Error::other("give both --tls-client-cert and --tls-client-key, or neither")),
        };
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Arc::new(config).into())
    }
}

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

#[derive(Clone)]
pub(super) struct Address {
    /// The address as the user wrote it.
    pub url: String,
    origin: Uri,
    host: ServerName<'static>,
    port: u16,
    tls: Option<TlsConnector>,
}

impl Address {
    pub fn parse(url: &str, tls: &TlsArgs) -> Result<Self, ClientError> {
        let invalid = || ClientError::Address(url.to_owned());
        let usual_scheme = if tls.is_given() { "https" } else { "http" };
        let full = if url.contains("://") { url.to_owned() } else { format!("{usual_scheme}://{url}") };
        let parsed = url::Url::parse(&full).map_err(|_| invalid())?;
        let host = parsed.host_str().ok_or_else(invalid)?.trim_matches(['[', ']']);
        Ok(Self {
            url: url.to_owned(),
            origin: parsed.origin().ascii_serialization().parse().map_err(|_| invalid())?,
            host: host.to_owned().try_into().map_err(|_| invalid())?,
            port: parsed.port_or_known_default().ok_or_else(invalid)?,
            tls: match parsed.scheme() {
                "https" => Some(tls.load()?),
                // The token would travel in the clear, although its owner asked for TLS.
                "http" if tls.is_given() => return Err(ClientError::Plain(url.to_owned())),
                "http" => None,
                _ => return Err(invalid()),
            },
        })
    }

    async fn open(&self) -> io::Result<Box<dyn Socket>> {
        let socket = TcpStream::connect((&*self.host.to_str(), self.port)).await?;
        socket.set_nodelay(true)?;
        Ok(match &self.tls {
            Some(tls) => Box::new(tls.connect(self.host.clone(), socket).await?),
            None => Box::new(socket),
        })
    }

    /// Returns a channel that connects at its first call. Pings detect a half-open connection within about twice
    /// `time_limit`.
    pub fn channel(&self, time_limit: Duration) -> Channel {
        let address = self.clone();
        let connector = tower::service_fn(move |_| {
            let address = address.clone();
            async move { address.open().await.map(TokioIo::new) }
        });
        // The connector ignores this address. An https one would have tonic add its own TLS.
        Endpoint::from_static("http://drover")
            .origin(self.origin.clone())
            .connect_timeout(time_limit)
            .http2_keep_alive_interval(time_limit)
            .keep_alive_timeout(time_limit)
            .connect_with_connector_lazy(connector)
    }

    /// Describes any mismatch between the two ends' TLS settings. It opens a new connection, because HTTP/2 hides the
    /// cause.
    pub async fn diagnose_tls(&self) -> Option<String> {
        let greeting = async {
            let mut socket = self.open().await?;
            // If the server has hung up already, its reason can still be read.
            let _ = socket.write_all(PREFACE).await;
            socket.read_u8().await
        };
        let error = match greeting.await {
            Ok(first) => return (first == ALERT).then(|| "it speaks TLS; write its address with https://".into()),
            Err(error) => error,
        };
        Some(match error.get_ref()?.downcast_ref()? {
            rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
                "its certificate is from an unknown authority; give that authority's certificate as --tls-ca".into()
            }
            rustls::Error::InvalidCertificate(problem) => {
                format!("{problem}; use a name that its certificate has, or give it a new one")
            }
            rustls::Error::InvalidMessage(_) => {
                "it does not speak TLS; write its address with http://, or give it --tls-cert".into()
            }
            rustls::Error::AlertReceived(alert) => {
                format!("it refused the handshake ({alert:?}); give a valid --tls-client-cert from its --tls-client-ca")
            }
            other => other.to_string(),
        })
    }
}
