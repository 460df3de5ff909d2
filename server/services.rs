//! The parts of a running server that every handler and background task shares.

use std::{sync::Arc, time::Duration};

use tokio::sync::Notify;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::server::{
    changes::Changes,
    dispatch,
    engine::{Engine, EngineError},
    fleet::Fleet,
    forge::Forges,
    metrics, outbox,
    pipeline::{Input, Submission, Task, TaskId, news::News},
    projects::Projects,
    store::{JobRef, Store},
    timers,
};

#[derive(Clone)]
pub struct Services {
    pub store: Store,
    pub projects: Projects,
    pub changes: Changes,
    pub fleet: Fleet,
    pub engine: Engine,
    pub forges: Forges,
    /// Wakes the outbox before its next tick.
    pub has_calls: Arc<Notify>,
    pub lease: Duration,
    /// Ends every stream and background task.
    pub stopping: CancellationToken,
    /// What shutdown waits for.
    pub background: TaskTracker,
}

impl Services {
    pub fn start(store: Store, lease: Duration, retention: timers::Retention) -> Self {
        let (projects, changes, fleet) = (Projects::default(), Changes::default(), Fleet::default());
        let engine = Engine::start(store.clone(), projects.clone(), changes.clone(), fleet.clone());
        let (stopping, background) = (CancellationToken::new(), TaskTracker::new());
        let (forges, has_calls) = Default::default();
        let services = Self { store, projects, changes, fleet, engine, forges, has_calls, lease, stopping, background };
        services.spawn(dispatch::stir_for_ever(services.clone()));
        services.spawn(dispatch::renew_for_ever(services.clone()));
        services.spawn(dispatch::reconcile_for_ever(services.clone()));
        services.spawn(outbox::run_for_ever(services.clone()));
        services.spawn(metrics::fold_for_ever(services.store.clone()));
        services.spawn(timers::make_room_for_ever(services.clone()));
        services.spawn(timers::end_waits_for_ever(services.clone()));
        services.spawn(timers::fire_for_ever(services.clone()));
        services.spawn(timers::expire_for_ever(services.clone()));
        services.spawn(timers::tidy_for_ever(services.clone(), retention));
        services
    }

    /// Runs `work` until it ends or the server stops.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.background.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// Makes the task, unless its request id has one already.
    pub async fn submit_once(&self, submission: Submission) -> Result<Arc<Task>, EngineError> {
        let (project, request_id) = (submission.project.clone(), submission.request_id.clone());
        if let Some(first) = self.store.task_of_request(&project, &request_id).await? {
            return Ok(Arc::new(first));
        }
        match self.engine.create(submission).await {
            Ok(applied) => Ok(applied.task),
            // A twin that arrived at the same moment may have taken the id.
            Err(error) => self.store.task_of_request(&project, &request_id).await?.map(Arc::new).ok_or(error),
        }
    }

    /// Ends `job` as lost, unless it has ended already.
    pub async fn lose(&self, job: JobRef, why: String) -> Result<(), EngineError> {
        self.offer(job.task, Input::Lost { job: job.id, why }).await
    }

    pub async fn tell(&self, task: TaskId, news: News) -> Result<(), EngineError> {
        self.offer(task, Input::Forge(news)).await
    }

    /// For an input that may be out of date, so that a refusal is no error.
    pub async fn offer(&self, task: TaskId, input: Input) -> Result<(), EngineError> {
        match self.engine.apply(task, input).await {
            Ok(_) | Err(EngineError::Refused(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
