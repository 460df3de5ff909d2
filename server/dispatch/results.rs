//! Stores one job's result, however long that takes, and then acknowledges it.

use std::time::Duration;

use drover::v1::{self, work_response::Message};

use super::session::Session;
use crate::server::{
    engine::EngineError,
    fleet::{ConnectedWorker, Stage},
    log_once,
    model::JobRef,
    pipeline::Input,
    store::StoreError,
};

const LOCK_WAIT: Duration = Duration::from_millis(250);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(4);

impl Session {
    pub(super) async fn take_result(self, job: v1::JobRef, result: v1::JobResult) {
        match JobRef::parse(&job) {
            Some(parsed) => {
                self.with_worker(|worker| {
                    let held = worker.jobs.get_mut(&parsed.task).filter(|held| held.job == job);
                    held.into_iter().for_each(|held| held.stage = Stage::Reported);
                });
                self.store_result(parsed, &job, result).await;
            }
            None => tracing::warn!("ignoring a result for a job that was never leased"),
        }
        self.with_worker(|worker| worker.send(Message::Acknowledge(job)));
    }

    fn with_worker(&self, act: impl FnOnce(&mut ConnectedWorker)) {
        self.services.fleet.lock().connected(&self.name, self.id).map(act);
    }

    /// Returns once the worker need not send the result again. Until then, the worker keeps the result and renews the
    /// job's lease.
    async fn store_result(&self, job: JobRef, as_sent: &v1::JobRef, result: v1::JobResult) {
        let mut pause = FIRST_RETRY;
        loop {
            let input = Input::Result { job: job.id, result: Box::new(result.clone()) };
            let stored = self.services.engine.apply_within(job.task, input.into(), LOCK_WAIT).await;
            self.with_worker(|worker| worker.release(job.task, as_sent));
            self.services.fleet.wake_claims();
            match stored {
                Ok(_) => return self.note_learned_hosts(job, &result.learned_hosts).await,
                Err(error @ (EngineError::Refused(_) | EngineError::NoTask(_))) => {
                    return tracing::info!("ignoring the result: {error}");
                }
                // These errors are logged where they arise.
                Err(
                    EngineError::Store(StoreError::Unavailable(_) | StoreError::Unreadable(_))
                    | EngineError::Settings(_),
                ) => {}
                Err(error) => log_once::warn(format_args!(
                    "the result of job {} of task {} is kept until it can be stored: {error}",
                    job.id.number, job.task
                )),
            }
            tokio::time::sleep(pause).await;
            pause = (2 * pause).min(LONGEST_RETRY);
        }
    }

    /// A failure here loses nothing: the hosts are only displayed, and the project's next job reports them again.
    async fn note_learned_hosts(&self, job: JobRef, learned: &[String]) {
        let hosts: Vec<String> = drover::hosts::entries(learned).take(drover::limits::HOSTS).collect();
        if !hosts.is_empty()
            && let Err(error) = self.services.store.add_learned_hosts(job.task, &hosts).await
        {
            tracing::debug!("cannot note the hosts that the base uses: {error}");
        }
    }
}
