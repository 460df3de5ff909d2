//! The forges' clients.

use std::sync::Arc;

use drover::settings::{ForgeKind, ForgeSettings};

use super::model::{Forge, ForgeError, Hint};

#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    #[error("the signature is missing or wrong; give the webhook the secret that the server has")]
    Signature,
    #[error("the payload cannot be read: {0}; set the webhook's content type to application/json")]
    Malformed(String),
}

/// `repo` is "owner/name". It makes no call yet.
pub fn connect(settings: &ForgeSettings, repo: &str) -> Result<Arc<dyn Forge>, ForgeError> {
    Err(ForgeError::Denied(format!("there is no client for {repo} on {:?}", settings.kind)))
}

/// Verifies a delivery, and says what it is about. An event that does not concern drover gives no hint.
pub fn read_webhook(_: ForgeKind, _: &str, _: &http::HeaderMap, _: &[u8]) -> Result<Vec<Hint>, WebhookError> {
    Err(WebhookError::Signature)
}
