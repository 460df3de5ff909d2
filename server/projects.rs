//! Projects with their settings parsed, kept in memory because every decision needs them.

use std::{
    collections::HashMap,
    sync::{Arc, RwLock},
};

use drover::{mask::Masker, settings::Settings};

use crate::server::store::{ProjectRecord, Store, StoreError};

pub struct Project {
    pub record: ProjectRecord,
    pub settings: Settings,
    /// Knows the secrets that the server holds for the project, which no worker is told to look for.
    pub masker: Masker,
}

impl Project {
    pub fn caps_jobs(&self) -> bool {
        self.settings.limits.running_jobs.or(self.settings.limits.jobs_per_worker).is_some()
    }
}

/// May lag the database by one poll. The engine checks the version under the task's lock.
#[derive(Clone, Default)]
pub struct Projects(Arc<RwLock<HashMap<String, Arc<Project>>>>);

impl Projects {
    pub fn get(&self, name: &str) -> Option<Arc<Project>> {
        self.0.read().expect("no holder panics").get(name).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Project>> {
        self.0.read().expect("no holder panics").values().cloned().collect()
    }

    /// For a caller that may have changed the project a moment ago, through another replica.
    pub async fn load(&self, store: &Store, name: &str) -> Result<Option<Arc<Project>>, StoreError> {
        store.project(name).await?.map(|record| self.learn(record)).transpose()
    }

    pub fn learn(&self, record: ProjectRecord) -> Result<Arc<Project>, StoreError> {
        let settings = Settings::parse(&record.settings).map_err(|error| {
            StoreError::Refused(format!("this release cannot read the settings of project {}: {error}", record.name))
        })?;
        let project = Arc::new(Project { masker: Masker::new(secrets(&settings)), record, settings });
        let mut known = self.0.write().expect("no holder panics");
        if known.get(&project.record.name).is_none_or(|known| known.record.version < project.record.version) {
            known.insert(project.record.name.clone(), project.clone());
        }
        Ok(project)
    }

    pub async fn refresh(&self, store: &Store) -> Result<(), StoreError> {
        for (name, version) in store.project_versions().await? {
            if self.get(&name).is_none_or(|known| known.record.version < version)
                && let Some(record) = store.project(&name).await?
                && let Err(error) = self.learn(record)
            {
                tracing::warn!("{error}");
            }
        }
        Ok(())
    }
}

fn secrets(settings: &Settings) -> impl Iterator<Item = String> {
    let names = settings
        .forge
        .iter()
        .flat_map(|forge| [Some(forge.token_env()), Some(&forge.app_key_env), forge.webhook_secret_env.as_deref()]);
    let notify = settings.notify.iter().flat_map(|notify| [Some(notify.url_env.as_str()), notify.secret_env()]);
    names
        .chain(notify)
        .flatten()
        .filter_map(|name| std::env::var(name).ok())
        .filter(|value| !std::path::Path::new(value).is_file())
}
