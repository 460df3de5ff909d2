//! Dials a server, for the CLI and the worker.

use std::time::Duration;

use tonic::{
    Request, Status,
    metadata::{Ascii, MetadataValue},
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};
use tonic_types::StatusExt;

/// What the generated clients are built on: `TaskServiceClient::new(connection)`.
pub type Connection = InterceptedService<Channel, Bearer>;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("'{0}' is not a server's address; write it like http://127.0.0.1:7433")]
    Address(String),
    #[error("the token is empty or holds characters that no token has; copy it again")]
    Token,
    #[error("cannot reach the server at {url}: {cause}; check the address, and that the server runs")]
    Unreachable { url: String, cause: String },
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

/// Opens one connection. Pings find a half-open link within about twice `patience`.
pub async fn connect(url: &str, bearer: Bearer, patience: Duration) -> Result<Connection, ClientError> {
    let full = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    let endpoint = Endpoint::from_shared(full).map_err(|_| ClientError::Address(url.to_owned()))?;
    let channel = endpoint
        .connect_timeout(patience)
        .http2_keep_alive_interval(patience)
        .keep_alive_timeout(patience)
        .connect()
        .await
        .map_err(|error| ClientError::Unreachable { url: url.to_owned(), cause: root_cause(&error) })?;
    Ok(InterceptedService::new(channel, bearer))
}

/// The stable reason that the server put in an error, or "" if it came from elsewhere.
pub fn reason(status: &Status) -> String {
    status.get_details_error_info().map(|info| info.reason).unwrap_or_default()
}

/// The innermost message of an error, which is the one that names what is wrong.
pub fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
