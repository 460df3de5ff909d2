//! Everything that talks to a forge. It runs beside dispatch, so a slow forge never delays a lease.
//!
//! The outbox runs the calls that are owed. `calls` writes to the forge; `poll` and `refresh` read it, and report to
//! the pipeline. A webhook only makes a refresh due sooner.

mod attachments;
mod calls;
mod comment;
mod dependencies;
mod hidden;
mod intake;
pub mod invariants;
mod poll;
#[cfg(test)]
mod properties;
mod publish;
mod refresh;
mod steering;

use std::sync::Arc;

use drover::settings::ForgeSettings;
pub use intake::{Intake, IssueAddress};

use crate::server::{
    engine::EngineError,
    integrations::{Forge, ForgeError},
    model::{Repository, Task, TaskId, ThreadNumber},
    pipeline::{ForgeEvent, Input},
    projects::Project,
    services::Services,
    store::{Store, StoreError},
};

#[derive(Debug, thiserror::Error)]
pub enum SyncError {
    #[error(transparent)]
    Forge(#[from] ForgeError),
    #[error(transparent)]
    Engine(#[from] EngineError),
}

impl From<StoreError> for SyncError {
    fn from(error: StoreError) -> Self {
        Self::Engine(error.into())
    }
}

type Result<T, E = SyncError> = std::result::Result<T, E>;

/// A project together with the client for its forge.
pub struct ProjectForge {
    services: Services,
    project: Arc<Project>,
    settings: ForgeSettings,
    repository: Repository,
    pub forge: Arc<dyn Forge>,
}

impl ProjectForge {
    pub fn of(services: &Services, project: Arc<Project>) -> Result<Self, ForgeError> {
        let name = &project.record.name;
        let unset = |what: &str| ForgeError::Denied(format!("project {name} has no {what}; set it in its drover.toml"));
        let settings = project.settings.forge.clone().ok_or_else(|| unset("[forge]"))?;
        let repository = project.repository().ok_or_else(|| unset("forge.repo"))?;
        let forge = services.forges.get(name, &settings, &repository.path)?;
        Ok(Self { services: services.clone(), project, settings, repository, forge })
    }

    async fn report(&self, task: TaskId, event: ForgeEvent) -> Result<()> {
        Ok(self.services.apply_if_current(task, Input::Forge { repository: self.repository.clone(), event }).await?)
    }

    /// Finds the thread's task in the project's repository: the live task, or else the newest.
    async fn task_of_thread(&self, thread: ThreadNumber) -> Result<Option<Task>> {
        for task in self.services.store.tasks_of_thread(self.name(), thread).await? {
            let task = task.map_err(StoreError::from)?;
            if !task.has_ended() {
                self.require_own(&task)?;
            }
            if task.belongs_in(&self.repository) {
                return Ok(Some(task));
            }
        }
        Ok(None)
    }

    /// Fails if the project has changed repository since the task began, so that no call reaches an unrelated thread.
    fn require_own(&self, task: &Task) -> Result<(), ForgeError> {
        match task.repository().filter(|own| !own.matches(&self.repository)) {
            None => Ok(()),
            Some(own) => Err(ForgeError::Denied(format!(
                "task {} works in {own}, but the project's repository is now {}; set it back, or cancel the task",
                task.id, self.repository
            ))),
        }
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

/// The project's live task whose pull request has this number.
pub async fn task_of_pull(store: &Store, project: &str, thread: ThreadNumber) -> Result<Option<Task>, StoreError> {
    let is_it = |task: &Task| !task.has_ended() && task.pull.as_ref().is_some_and(|pull| thread == pull.number.into());
    Ok(store.tasks_of_thread(project, thread).await?.into_iter().flatten().find(is_it))
}
