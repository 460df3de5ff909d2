//! Everything that talks to a forge. It runs beside dispatch, so a slow forge never delays a lease.
//!
//! The outbox runs the calls that are owed. `calls` writes to the forge; `poll` and `look` read it, and tell the
//! pipeline. A webhook only makes a look due sooner.

mod calls;
mod client;
mod comment;
mod dependencies;
mod hidden;
mod intake;
pub mod invariants;
mod look;
mod model;
mod poll;
#[cfg(test)]
mod properties;
mod steering;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

pub use client::{WebhookError, read_webhook};
use drover::settings::ForgeSettings;
pub use intake::{Intake, IssueAddress};
pub use model::{Forge, ForgeError, Hint};

use crate::server::{Services, engine::EngineError, projects::Project, store::StoreError};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Forge(#[from] ForgeError),
    #[error(transparent)]
    Engine(#[from] EngineError),
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Engine(error.into())
    }
}

type Result<T, E = Failure> = std::result::Result<T, E>;

/// A client, and the settings and repository that it was made for.
type Known = ((ForgeSettings, String), Arc<dyn Forge>);

/// The projects' clients. They are kept because they hold tokens, cached answers and rate limits.
#[derive(Clone, Default)]
pub struct Forges {
    clients: Arc<Mutex<HashMap<String, Known>>>,
}

/// One project on its forge.
pub struct Site {
    services: Services,
    project: Arc<Project>,
    settings: ForgeSettings,
    pub forge: Arc<dyn Forge>,
}

impl Site {
    pub fn of(services: &Services, project: Arc<Project>) -> Result<Self, ForgeError> {
        let name = &project.record.name;
        let unset = |what: &str| ForgeError::Denied(format!("project {name} has no {what}; set it in its drover.toml"));
        let settings = project.settings.forge.clone().ok_or_else(|| unset("[forge]"))?;
        let wanted = (settings.clone(), settings.repo(&project.record.repo).ok_or_else(|| unset("forge.repo"))?);
        let mut clients = services.forges.clients.lock().expect("no holder panics");
        let forge = match clients.get(name).filter(|(made_for, _)| *made_for == wanted) {
            Some((_, forge)) => forge.clone(),
            None => client::connect(&wanted.0, &wanted.1)?,
        };
        clients.insert(name.clone(), (wanted, forge.clone()));
        Ok(Self { services: services.clone(), project, settings, forge })
    }

    fn name(&self) -> &str {
        &self.project.record.name
    }

    pub async fn problems(&self) -> Vec<String> {
        let mut problems = self.forge.problems(&self.settings.label).await;
        if let Some(variable) = &self.settings.webhook_secret_env
            && webhook_secret(&self.settings).is_none()
        {
            problems.push(format!("the server has no variable {variable}, so it refuses webhooks; set it and restart"));
        }
        problems
    }
}

pub fn webhook_secret(settings: &ForgeSettings) -> Option<String> {
    std::env::var(settings.webhook_secret_env.as_ref()?).ok().filter(|secret| !secret.is_empty())
}
