//! Connects the CLI and the worker to a server.

mod address;
mod servers;

pub use address::TlsArgs;
pub use servers::{ReplicaChoice, Route, Servers};
use tonic::{
    Code, Request, Status,
    metadata::{Ascii, MetadataValue},
    service::{Interceptor, interceptor::InterceptedService},
};
use tonic_types::StatusExt;

/// What the generated clients are built on: `TaskServiceClient::new(connection)`.
pub type Connection = InterceptedService<Route, Bearer>;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("'{0}' is not a server's address; write it like http://127.0.0.1:7433")]
    Address(String),
    #[error("the token is empty or holds characters that no token has; copy it again")]
    Token,
    #[error("cannot reach the server at {url}: {cause}; check the address, and that the server runs")]
    Unreachable { url: String, cause: String },
    #[error("cannot connect to the server at {url}: {cause}")]
    Handshake { url: String, cause: String },
    #[error("{0} is not encrypted, but a TLS flag is given; write https://, or drop the --tls flags")]
    Plain(String),
    #[error(transparent)]
    TlsFiles(#[from] std::io::Error),
    #[error("{}", .0.iter().map(Self::to_string).collect::<Vec<_>>().join(". And "))]
    Each(Vec<Self>),
}

impl ClientError {
    /// Whether reconnecting may succeed with nothing changed on the client's side.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Each(errors) => errors.iter().any(Self::is_transient),
            _ => matches!(self, Self::Unreachable { .. }),
        }
    }
}

/// Adds a token to every call.
#[derive(Clone)]
pub struct Bearer(MetadataValue<Ascii>);

impl Bearer {
    pub fn new(token: &str) -> Result<Self, ClientError> {
        let token = token.trim();
        let header = format!("Bearer {token}").parse().ok().filter(|_| !token.is_empty() && token.is_ascii());
        let mut header: MetadataValue<Ascii> = header.ok_or(ClientError::Token)?;
        header.set_sensitive(true);
        Ok(Self(header))
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
}

/// The stable reason that the server put in an error, or "" if it came from elsewhere.
pub fn reason(status: &Status) -> String {
    status.get_details_error_info().map(|info| info.reason).unwrap_or_default()
}

/// Whether a call failed because the server was away or busy, so that the same call may succeed later.
pub fn is_outage(status: &Status) -> bool {
    // A broken connection is reported with several codes, and never with one of the server's reasons.
    matches!(
        (reason(status).as_str(), status.code()),
        ("SERVER_BUSY", _) | (_, Code::Unavailable) | ("", Code::Unknown | Code::Internal | Code::Cancelled)
    )
}

/// The innermost message of an error, which is the one that names what is wrong.
pub fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
