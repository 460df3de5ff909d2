//! The jobs that a worker holds, from lease to acknowledgement, and the cleanups of task folders that queue with them.

use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use drover::{
    convert,
    v1::{Agent, JobRef, JobResult, Lease, lease::Action},
};
use futures_util::FutureExt;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::task_locks::TaskLocks;
use crate::worker::{
    failure::FailureKind,
    job::{self, Cancellation, Finished, Worker},
};

/// How long to wait for an acknowledgement before a result is sent again on the same stream.
const RESEND_AFTER: Duration = Duration::from_secs(5);

struct Held {
    id: JobRef,
    agent: Option<String>,
    cancellation: Cancellation,
    result: Option<JobResult>,
    sent: Option<Instant>,
}

/// What `AgentCooldowns` needs to know of a job that has ended.
pub struct Ended {
    pub agent: Option<String>,
    pub failure: Option<FailureKind>,
    pub message: String,
}

pub struct Jobs {
    worker: Arc<Worker>,
    held: Vec<Held>,
    task_locks: TaskLocks,
    /// The running jobs and cleanups. A cleanup returns `None`.
    running: JoinSet<Option<Finished>>,
}

impl Jobs {
    pub fn new(worker: Arc<Worker>, task_locks: TaskLocks) -> Self {
        Self { worker, held: Vec::new(), task_locks, running: JoinSet::new() }
    }

    pub fn is_idle(&self) -> bool {
        self.held.is_empty() && self.running.is_empty()
    }

    pub fn held(&self) -> Vec<JobRef> {
        self.held.iter().map(|held| held.id.clone()).collect()
    }

    fn find(&mut self, id: &JobRef) -> Option<&mut Held> {
        self.held.iter_mut().find(|held| held.id == *id)
    }

    pub fn start(&mut self, lease: Lease) {
        let Some(id) = lease.job.clone().filter(|id| self.find(id).is_none()) else { return };
        // A task has only one live job, so this lease means that its earlier jobs have ended.
        let earlier = self.held.iter().filter(|held| held.id.task_id == id.task_id && held.id.number < id.number);
        earlier.for_each(|held| held.cancellation.revoke());

        let agent = match &lease.action {
            Some(Action::RunAgent(run)) => run.agent.as_ref().map(Agent::key),
            _ => None,
        };
        let cancellation = Cancellation::default();
        self.held.push(Held { id: id.clone(), agent, cancellation: cancellation.clone(), result: None, sent: None });

        let span = tracing::info_span!("job", task = id.task_id, job = id.number, phase = lease.phase);
        drover::telemetry::join_trace(&span, &lease.traceparent);
        let (worker, lock) = (self.worker.clone(), self.task_locks.queue(&id.task_id));
        let run = async move {
            let _lock = lock.await;
            tracing::info!("started");
            // A panic must fail only this job, and must not leave it in the heartbeats for ever.
            let finished = AssertUnwindSafe(worker.run(&lease, cancellation)).catch_unwind().await;
            let mut finished =
                finished.unwrap_or_else(|_| Finished::failed(id, "the worker hit a bug; see its own log"));
            tracing::info!(outcome = convert::word(finished.result.outcome().as_str_name()), "ended");
            finished.result.traceparent = drover::telemetry::traceparent(tracing::Span::current);
            Some(finished)
        };
        self.running.spawn(run.instrument(span));
    }

    /// Waits for a job or a cleanup to end, and returns `None` for a cleanup. Safe to cancel.
    pub async fn next_ended(&mut self) -> Option<Ended> {
        let Some(joined) = self.running.join_next().await else { return std::future::pending().await };
        let Finished { result, failure } = joined.ok()??;
        let held = self.find(result.job.as_ref()?)?;
        let ended = Ended { agent: held.agent.clone(), failure, message: result.message.clone() };
        held.result = Some(result);
        Some(ended)
    }

    /// Returns the results to send now, and marks them as sent.
    pub fn due_results(&mut self) -> Vec<JobResult> {
        let due = self.held.iter_mut().filter(|held| held.sent.is_none_or(|sent| sent.elapsed() >= RESEND_AFTER));
        due.filter_map(|held| held.result.clone().inspect(|_| held.sent = Some(Instant::now()))).collect()
    }

    /// Marks every result as unsent, so that a new stream sends it again.
    pub fn forget_sends(&mut self) {
        self.held.iter_mut().for_each(|held| held.sent = None);
    }

    pub fn acknowledge(&mut self, id: &JobRef) {
        self.revoke(id);
        self.held.retain(|held| held.id != *id);
    }

    pub fn stop(&mut self, id: &JobRef) {
        if let Some(held) = self.find(id) {
            held.cancellation.stop();
        }
    }

    pub fn stop_all(&self) {
        self.held.iter().for_each(|held| held.cancellation.stop());
    }

    pub fn revoke(&mut self, id: &JobRef) {
        if let Some(held) = self.find(id) {
            held.cancellation.revoke();
        }
    }

    pub fn release(&mut self, task_id: &str) {
        if let Some(task) = self.worker.data.task(task_id) {
            self.spawn_cleanup(task_id, async move { job::release(&task).await });
        }
    }

    pub fn clear_artefacts(&mut self, task_id: &str) {
        if let Some(task) = self.worker.data.task(task_id) {
            self.spawn_cleanup(task_id, async move { job::clear_artefacts(&task) });
        }
    }

    fn spawn_cleanup(&mut self, task_id: &str, cleanup: impl Future<Output = ()> + Send + 'static) {
        let lock = self.task_locks.queue(task_id);
        self.running.spawn(async move {
            let _lock = lock.await;
            cleanup.await;
            None
        });
    }
}
