//! The forges' clients.
//!
//! `http` sends requests, within the limits that `pace` keeps. `repo` adds a repository's credential and paging.
//! `common` holds the calls that both forges spell alike, and `gitea` and `github` the rest.

mod cache;
mod common;
mod gitea;
mod github;
mod http;
mod pace;
mod refusal;
mod repo;
mod webhook;
mod wire;

use std::sync::Arc;

use drover::settings::{ForgeKind, ForgeSettings};
pub use webhook::{WebhookError, read_webhook};

use super::model::{Forge, ForgeError};

/// `repo` is "owner/name". It makes no call yet.
pub fn connect(settings: &ForgeSettings, repo: &str) -> Result<Arc<dyn Forge>, ForgeError> {
    let repo = repo::Repo::new(settings, repo)?;
    Ok(match settings.kind {
        ForgeKind::Github => Arc::new(github::GitHub::new(repo)),
        ForgeKind::Gitea => Arc::new(gitea::Gitea::new(repo)),
    })
}

fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}
