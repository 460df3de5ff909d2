//! The jobs that a worker holds, from lease to acknowledgement, and the chores that wait their turn among them.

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

use super::turns::Turns;
use crate::worker::{
    failure::FailureKind,
    job::{self, Finished, Halt, Worker},
};

/// How long to wait for an acknowledgement before a result is sent again on the same stream.
const REPEAT: Duration = Duration::from_secs(5);

struct Held {
    id: JobRef,
    agent: Option<String>,
    halt: Halt,
    result: Option<JobResult>,
    sent: Option<Instant>,
}

/// What the benches need to know of a job that has ended.
pub struct Ended {
    pub agent: Option<String>,
    pub failure: Option<FailureKind>,
    pub message: String,
}

pub struct Jobs {
    worker: Arc<Worker>,
    held: Vec<Held>,
    turns: Turns,
    /// A chore gives no result.
    running: JoinSet<Option<Finished>>,
}

impl Jobs {
    pub fn new(worker: Arc<Worker>, turns: Turns) -> Self {
        Self { worker, held: Vec::new(), turns, running: JoinSet::new() }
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
        // A task has one live job, so this lease is news of the others' end.
        let earlier = self.held.iter().filter(|held| held.id.task_id == id.task_id && held.id.number < id.number);
        earlier.for_each(|held| held.halt.revoke());

        let agent = match &lease.action {
            Some(Action::RunAgent(run)) => run.agent.as_ref().map(Agent::key),
            _ => None,
        };
        let halt = Halt::default();
        self.held.push(Held { id: id.clone(), agent, halt: halt.clone(), result: None, sent: None });

        let span = tracing::info_span!("job", task = id.task_id, job = id.number, phase = lease.phase);
        drover::telemetry::join_trace(&span, &lease.traceparent);
        let (worker, turn) = (self.worker.clone(), self.turns.queue(&id.task_id));
        let run = async move {
            let _turn = turn.await;
            tracing::info!("started");
            // A bug must cost one job, and not leave it in the heartbeats for ever.
            let finished = AssertUnwindSafe(worker.run(&lease, halt)).catch_unwind().await;
            let mut finished =
                finished.unwrap_or_else(|_| Finished::failed(id, "the worker met a bug; see its own log"));
            tracing::info!(outcome = convert::word(finished.result.outcome().as_str_name()), "ended");
            finished.result.traceparent = drover::telemetry::traceparent(tracing::Span::current);
            Some(finished)
        };
        self.running.spawn(run.instrument(span));
    }

    /// Waits for a job or a chore to end, and answers `None` for a chore. Safe to cancel.
    pub async fn next_ended(&mut self) -> Option<Ended> {
        let Some(joined) = self.running.join_next().await else { return std::future::pending().await };
        let Finished { result, failure } = joined.ok()??;
        let held = self.find(result.job.as_ref()?)?;
        let ended = Ended { agent: held.agent.clone(), failure, message: result.message.clone() };
        held.result = Some(result);
        Some(ended)
    }

    /// The results to send now. They count as sent.
    pub fn due_results(&mut self) -> Vec<JobResult> {
        let due = self.held.iter_mut().filter(|held| held.sent.is_none_or(|sent| sent.elapsed() >= REPEAT));
        due.filter_map(|held| held.result.clone().inspect(|_| held.sent = Some(Instant::now()))).collect()
    }

    /// Makes every result due, for a new stream.
    pub fn forget_sends(&mut self) {
        self.held.iter_mut().for_each(|held| held.sent = None);
    }

    pub fn acknowledge(&mut self, id: &JobRef) {
        self.revoke(id);
        self.held.retain(|held| held.id != *id);
    }

    pub fn stop(&mut self, id: &JobRef) {
        if let Some(held) = self.find(id) {
            held.halt.stop();
        }
    }

    pub fn stop_all(&self) {
        self.held.iter().for_each(|held| held.halt.stop());
    }

    pub fn revoke(&mut self, id: &JobRef) {
        if let Some(held) = self.find(id) {
            held.halt.revoke();
        }
    }

    pub fn release(&mut self, task_id: &str) {
        if let Some(task) = self.worker.data.task(task_id) {
            self.chore(task_id, async move { job::release(&task).await });
        }
    }

    pub fn clear_artefacts(&mut self, task_id: &str) {
        if let Some(task) = self.worker.data.task(task_id) {
            self.chore(task_id, async move { job::clear_artefacts(&task) });
        }
    }

    fn chore(&mut self, task_id: &str, chore: impl Future<Output = ()> + Send + 'static) {
        let turn = self.turns.queue(task_id);
        self.running.spawn(async move {
            let _turn = turn.await;
            chore.await;
            None
        });
    }
}
