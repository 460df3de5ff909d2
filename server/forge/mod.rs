//! Everything that talks to a project's forge or tracker. It runs beside dispatch, so a slow service never delays a
//! lease.
//!
//! The outbox runs the calls that are owed. `calls` and `merge_queue` write; `poll` and `refresh` read, and report to
//! the pipeline. A webhook only makes a refresh due sooner.
//!
//! The larger futures are boxed, since they nest so deeply that an unoptimised build would overflow its stack.

mod attachments;
mod calls;
mod ci;
mod comment;
mod dependencies;
mod hidden;
mod intake;
pub mod invariants;
mod issue;
mod merge_queue;
pub mod named_issue;
mod poll;
#[cfg(test)]
mod properties;
mod publish;
mod refresh;
mod reviews;
mod smoke;
mod steering;
mod threads;

use std::sync::Arc;

use drover::settings::ForgeSettings;
pub use intake::Intake;

use crate::server::{
    engine::EngineError,
    integrations::{CodeHost, IntegrationError, Tracker},
    model::{Places, Task, TaskId, Thread},
    pipeline::{ForgeEvent, Input},
    projects::Project,
    services::Services,
    store::{Store, StoreError},
};

#[derive(Debug, thiserror::Error)]
pub enum SyncError {
    #[error(transparent)]
    Forge(#[from] IntegrationError),
    #[error(transparent)]
    Engine(#[from] EngineError),
}

impl From<StoreError> for SyncError {
    fn from(error: StoreError) -> Self {
        Self::Engine(error.into())
    }
}

type Result<T, E = SyncError> = std::result::Result<T, E>;

/// A project together with the clients for its code host and its tracker.
pub struct ProjectForge {
    services: Services,
    project: Arc<Project>,
    settings: ForgeSettings,
    places: Places,
    pub host: Arc<dyn CodeHost>,
    /// A tracker whose token is missing must not keep pull requests from being merged.
    tracker: Result<Arc<dyn Tracker>, IntegrationError>,
}

impl ProjectForge {
    pub fn of(services: &Services, project: Arc<Project>) -> Result<Self, IntegrationError> {
        let (name, clients) = (&project.record.name, &services.integrations);
        let unset =
            |what: &str| IntegrationError::Denied(format!("project {name} has no {what}; set it in its drover.toml"));
        let mut settings = project.settings.forge.clone().ok_or_else(|| unset("[forge]"))?;
        let places = Places::of_project(&project.settings, &project.record.repo).ok_or_else(|| unset("forge.repo"))?;
        if project.settings.tracker.is_some() {
            // A client without a label asks for no access to the forge's issues.
            settings.label.clear();
        }
        let forge = clients.forge(name, &settings, &places.pulls.path)?;
        let tracker = project.settings.tracker.as_ref().map_or(Ok(forge.tracker), |it| clients.tracker(name, it));
        Ok(Self { services: services.clone(), project, settings, places, host: forge.code_host, tracker })
    }

    pub fn tracker(&self) -> Result<&dyn Tracker, IntegrationError> {
        self.tracker.as_deref().map(|tracker| tracker as &dyn Tracker).map_err(Clone::clone)
    }

    fn has_separate_tracker(&self) -> bool {
        self.project.settings.tracker.is_some()
    }

    async fn report(&self, task: TaskId, event: ForgeEvent) -> Result<()> {
        Ok(Box::pin(self.services.apply_if_current(task, Input::Forge { places: self.places.clone(), event })).await?)
    }

    /// Finds the thread's task in the project's present places: the live task, or else the newest.
    async fn task_of_thread(&self, thread: Thread) -> Result<Option<Task>> {
        for task in self.services.store.tasks_of_thread(self.name(), thread).await? {
            let task = task.map_err(StoreError::from)?;
            if !task.has_ended() {
                self.require_own(&task)?;
            }
            let is_here = match thread {
                Thread::Issue(_) => task.issue.as_ref().is_some_and(|it| it.repository.matches(&self.places.issues)),
                Thread::Pull(_) => task.pull.as_ref().is_some_and(|it| it.repository.matches(&self.places.pulls)),
            };
            if is_here {
                return Ok(Some(task));
            }
        }
        Ok(None)
    }

    /// Fails if the project has moved since the task began, so that no call reaches an unrelated thread.
    fn require_own(&self, task: &Task) -> Result<(), IntegrationError> {
        match task.place_outside(&self.places) {
            None => Ok(()),
            Some((own, now)) => Err(IntegrationError::Denied(format!(
                "task {} works in {own}, but the project's repository is now {now}; set it back, or cancel the task",
                task.id
            ))),
        }
    }

    fn name(&self) -> &str {
        &self.project.record.name
    }

    pub async fn problems(&self) -> Vec<String> {
        let (mut problems, tracker) = (self.host.problems().await, self.project.settings.tracker.as_ref());
        match self.tracker() {
            Ok(client) if tracker.is_some() => problems.extend(client.problems().await),
            Ok(_) => {}
            Err(error) => problems.push(error.to_string()),
        }
        let variables =
            self.settings.webhook_secret_env.iter().chain(tracker.and_then(|it| it.webhook_secret_env.as_ref()));
        problems.extend(variables.filter(|variable| webhook_secret(variable).is_none()).map(|variable| {
            format!("the server has no variable {variable}, so it refuses webhooks; set it and restart")
        }));
        problems
    }
}

pub fn webhook_secret(variable: &str) -> Option<String> {
    std::env::var(variable).ok().filter(|secret| !secret.is_empty())
}

/// The project's live task whose pull request `thread` is.
pub async fn task_of_pull(store: &Store, project: &str, thread: Thread) -> Result<Option<Task>, StoreError> {
    let is_it = |task: &Task| matches!(thread, Thread::Pull(_)) && !task.has_ended();
    Ok(store.tasks_of_thread(project, thread).await?.into_iter().flatten().find(is_it))
}
