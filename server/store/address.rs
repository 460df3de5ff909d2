//! Parses the database's address and TLS options as libpq does. tokio-postgres knows only some of the options.

use std::{fmt, path::Path, sync::Arc, time::Duration};

use diesel::{ConnectionError, ConnectionResult};
use diesel_async::AsyncPgConnection;
use drover::{client::root_cause, tls};
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use tokio::time::timeout;
use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

const NETWORK_TIMEOUT: Duration = Duration::from_secs(5);
const TLS_KEYS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

/// The database's address. `Display` leaves out the password.
#[derive(Clone)]
pub struct DatabaseUrl {
    config: Config,
    tls: MakeRustlsConnect,
}

impl DatabaseUrl {
    /// Takes a URL, or `key=value` pairs.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let (rest, [mode, root, certificate, key]) = split_off_tls(text);
        let mut config: Config = rest.parse().map_err(|error| {
            let cause = root_cause(&error);
            anyhow::anyhow!("the database URL is invalid ({cause}); write it like postgres://user:password@host/name")
        })?;
        // Without these timeouts, a connection that is silently cut would hang its query for hours.
        config.connect_timeout(NETWORK_TIMEOUT).keepalives_idle(NETWORK_TIMEOUT).keepalives_interval(NETWORK_TIMEOUT);
        config.tcp_user_timeout(3 * NETWORK_TIMEOUT).application_name("drover");
        // A connection that is opened during a failover could otherwise stay read-only for good.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);

        let trusts_system = root.as_deref() == Some("system");
        let mode = mode.as_deref().unwrap_or(if trusts_system { "verify-full" } else { "prefer" });
        config.ssl_mode(match mode {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => anyhow::bail!(
                "the database URL has an unknown sslmode; use disable, prefer, require, verify-ca or verify-full"
            ),
        });
        let checks_issuer = mode.starts_with("verify-") || root.is_some();
        let verifier = Verifier {
            roots: checks_issuer
                .then(|| tls::roots(root.as_deref().filter(|_| !trusts_system).map(Path::new)))
                .transpose()?,
            checks_name: mode == "verify-full",
            algorithms: tls::provider().signature_verification_algorithms,
        };
        let client = ClientConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions()?;
        let client = client.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let client = match (certificate, key) {
            (None, None) => client.with_no_client_auth(),
            (Some(chain), Some(key)) => {
                client.with_client_auth_cert(tls::certificates(chain.as_ref())?, tls::private_key(key.as_ref())?)?
            }
            _ => anyhow::bail!("the database URL needs both sslcert and sslkey, or neither"),
        };
        Ok(Self { config, tls: MakeRustlsConnect::new(client) })
    }

    pub(super) async fn connect(&self) -> ConnectionResult<AsyncPgConnection> {
        let refused = |cause: String| ConnectionError::BadConnection(cause);
        let connecting = async {
            let connected = self.config.connect(self.tls.clone()).await;
            let (client, connection) = connected.map_err(|error| refused(root_cause(&error)))?;
            AsyncPgConnection::try_from_client_and_connection(client, connection).await
        };
        timeout(2 * NETWORK_TIMEOUT, connecting).await.map_err(|_| refused("it does not answer".into()))?
    }

    /// Asks Postgres to stop the query that runs on `connection`, and then closes that connection.
    pub(super) async fn cancel(&self, connection: AsyncPgConnection) {
        let token = connection.cancel_token();
        let _ = timeout(NETWORK_TIMEOUT, token.cancel_query(self.tls.clone())).await;
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => write!(f, "{name}:{}", self.config.get_ports().first().unwrap_or(&5432)),
            Some(Host::Unix(folder)) => write!(f, "{}", folder.display()),
            None => f.write_str("no host"),
        }
    }
}

/// The text without `TLS_KEYS`, and their values.
fn split_off_tls(text: &str) -> (String, [Option<String>; 4]) {
    let mut values = [const { None }; 4];
    let is_url = text.starts_with("postgres://") || text.starts_with("postgresql://");
    let (head, pairs) = if is_url { text.split_once('?').unwrap_or((text, "")) } else { ("", text) };
    let separator = if is_url { "&" } else { " " };
    let is_other = |pair: &&str| {
        let (key, value) = pair.split_once('=').unwrap_or_default();
        let Some(position) = TLS_KEYS.iter().position(|known| *known == key) else { return true };
        let decoded = url::form_urlencoded::parse(pair.as_bytes()).next().map(|(_, value)| value.into_owned());
        values[position] = if is_url { decoded } else { Some(value.trim_matches('\'').into()) };
        false
    };
    let others = pairs.split(separator).filter(is_other).collect::<Vec<_>>().join(separator);
    (if is_url && !others.is_empty() { format!("{head}?{others}") } else { format!("{head}{others}") }, values)
}

/// As libpq does, `prefer` and `require` only encrypt unless an authority is named.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all)?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::split_off_tls;

    #[test]
    fn the_tls_keys_are_taken_from_either_form() {
        let values = [Some("verify-full".to_owned()), Some("/etc/ca.pem".to_owned()), None, None];
        let url = "postgres://u@h/d?sslmode=verify-full&port=1&sslrootcert=%2Fetc%2Fca.pem";
        assert_eq!(split_off_tls(url), ("postgres://u@h/d?port=1".into(), values.clone()));
        let pairs = "host='/a  b' sslmode=verify-full sslrootcert='/etc/ca.pem'";
        assert_eq!(split_off_tls(pairs), ("host='/a  b'".into(), values));
    }
}
