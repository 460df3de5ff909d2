//! The clients of forges. They know nothing of tasks.
//!
//! `forge` is the interface. `http` sends requests within a forge's rate limits, and `repo` adds a repository's
//! credential and paging. `common` holds the calls that both forges share, and `gitea` and `github` the rest.

mod common;
pub mod forge;
mod gitea;
mod github;
mod http;
mod repo;
mod webhook;
mod wire;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use drover::{
    lock,
    settings::{ForgeKind, ForgeSettings},
};
pub use forge::{Forge, ForgeError, Hint};
pub use webhook::{WebhookError, read_webhook};

struct Client {
    settings: ForgeSettings,
    repo: String,
    forge: Arc<dyn Forge>,
}

/// The projects' clients. They are kept because they hold tokens, cached replies and rate limits.
#[derive(Clone, Default)]
pub struct Clients(Arc<Mutex<HashMap<String, Client>>>);

impl Clients {
    /// `repo` is "owner/name". Making a client sends no request.
    pub fn get(&self, project: &str, settings: &ForgeSettings, repo: &str) -> Result<Arc<dyn Forge>, ForgeError> {
        let mut clients = lock(&self.0);
        if let Some(client) = clients.get(project).filter(|client| client.settings == *settings && client.repo == repo)
        {
            return Ok(client.forge.clone());
        }
        let access = repo::Repo::new(settings, repo)?;
        let forge: Arc<dyn Forge> = match settings.kind {
            ForgeKind::Github => Arc::new(github::GitHub::new(access)),
            ForgeKind::Gitea => Arc::new(gitea::Gitea::new(access)),
        };
        clients.insert(project.into(), Client { settings: settings.clone(), repo: repo.into(), forge: forge.clone() });
        Ok(forge)
    }
}
