//! One worker's stream, from its hello to its end.

use std::time::{Duration, Instant};

use drover::{
    convert, text,
    v1::{self, work_request, work_response::Message},
};
use futures_util::future::try_join_all;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc},
    task::JoinSet,
    time::timeout,
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Status, Streaming};
use tracing::Instrument;

use super::upkeep;
use crate::server::{
    Services,
    engine::EngineError,
    fleet::{Seat, Stage},
    pipeline::{Input, JobId, TaskId},
    store::{JobRef, Registration, StoreError},
};

const MOST_SLOTS: i32 = 1024;
/// A lease survives the loss of three heartbeats in a row.
const HEARTBEATS_PER_LEASE: u32 = 5;
const STORE_RETRY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Sessions(pub Services);

/// What a worker's token allows its stream.
pub struct Admission {
    /// None means all.
    pub projects: Vec<String>,
    pub ended: CancellationToken,
    pub permit: OwnedSemaphorePermit,
}

#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    #[error("{0}")]
    BadHello(String),
    #[error("another worker named '{0}' is connected; give this one its own --name")]
    NameTaken(String),
    #[error(
        "this worker (release {worker}) speaks protocol {protocol}, but the server (release {}) speaks {}; upgrade the older one",
        drover::VERSION,
        drover::PROTOCOL
    )]
    ProtocolIncompatible { worker: String, protocol: i32 },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Engine(#[from] EngineError),
}

/// The job that a worker names, unless it could never have been leased.
pub fn parse_job(job: &v1::JobRef) -> Option<JobRef> {
    Some(JobRef {
        task: TaskId(job.task_id.parse().ok()?),
        id: JobId { number: job.number, key: job.key.cast_signed() },
    })
}

impl Sessions {
    pub async fn open(
        &self,
        Admission { projects, ended: token_ended, permit }: Admission,
        mut incoming: Streaming<v1::WorkRequest>,
    ) -> Result<ReceiverStream<Result<v1::WorkResponse, Status>>, SessionError> {
        let services = &self.0;
        let first = timeout(services.lease, incoming.message()).await.ok().and_then(Result::ok).flatten();
        let Some(work_request::Message::Hello(hello)) = first.and_then(|first| first.message) else {
            return Err(SessionError::BadHello("a worker's stream must open with Hello".into()));
        };
        let worker = v1::Worker { projects, ..describe(&hello)? };
        let registration = Registration { session: rand::random(), worker };
        if !services.store.register_worker(&registration, &hello.instance, services.lease).await? {
            return Err(SessionError::NameTaken(hello.name));
        }
        let heartbeat = hello.heartbeat.unwrap_or_default();
        // Before the worker is seated, so that a job leased on this stream cannot be taken for a lost one.
        let live = services.store.live_jobs_of(&hello.name).await?;
        give_up_lost_jobs(services, &hello.name, &live, &heartbeat.jobs).await?;

        let (outgoing, to_send) = mpsc::channel(64 + 8 * hello.slots as usize + 2 * hello.worktrees.len());
        let session = Session {
            services: services.clone(),
            name: hello.name,
            id: registration.session,
            ended: services.stopping.child_token(),
        };
        let mut seat = Seat::new(registration, hello.tasks_dir, outgoing, session.ended.clone());
        seat.worktrees
            .extend(hello.worktrees.iter().filter_map(|id| Some((TaskId(id.parse().ok()?), Default::default()))));
        for job in &heartbeat.jobs {
            let Some(held) = parse_job(job) else { continue };
            let project = live.iter().find(|(live, _)| *live == held).map(|(_, project)| project.clone());
            seat.hold(held.task, job.clone(), project.unwrap_or_default());
        }
        seat.send(Message::Welcome(v1::Welcome {
            lease_duration: Some(convert::duration(services.lease)),
            heartbeat_interval: Some(convert::duration(services.lease / HEARTBEATS_PER_LEASE)),
        }));
        let tasks: Vec<i64> = seat.worktrees.keys().map(|task| task.0).collect();
        services.fleet.lock().admit(seat);
        session.hear(heartbeat);

        let span = tracing::info_span!("session", worker = session.name);
        let ended = session.ended.clone();
        let end_with_token = async move {
            token_ended.cancelled().await;
            ended.cancel();
            std::future::pending().await
        };
        services.background.spawn(async move {
            tokio::select! { () = session.run(incoming, tasks).instrument(span) => drop(permit), () = end_with_token => {} }
        });
        Ok(ReceiverStream::new(to_send))
    }
}

fn describe(hello: &v1::Hello) -> Result<v1::Worker, SessionError> {
    if hello.protocol != drover::PROTOCOL {
        return Err(SessionError::ProtocolIncompatible {
            worker: text::printable(&hello.version).into(),
            protocol: hello.protocol,
        });
    }
    if !text::is_name(&hello.name) {
        return Err(SessionError::BadHello(format!("that is no name for a worker: {}", text::NAME_RULE)));
    }
    if !(1..=MOST_SLOTS).contains(&hello.slots) {
        return Err(SessionError::BadHello(format!("a worker has from 1 to {MOST_SLOTS} slots; change --slots")));
    }
    let mut worker = v1::Worker {
        name: hello.name.clone(),
        slots: hello.slots,
        labels: hello.labels.clone(),
        version: hello.version.clone(),
        sandboxed: hello.sandboxed,
        sandbox: text::cut(&hello.sandbox, drover::limits::NAME).into_owned(),
        ..v1::Worker::default()
    };
    update(&mut worker, hello.heartbeat.clone().unwrap_or_default());
    Ok(worker)
}

fn update(worker: &mut v1::Worker, heartbeat: v1::Heartbeat) {
    worker.set_state(if heartbeat.draining { v1::WorkerState::Draining } else { v1::WorkerState::Online });
    worker.benches = heartbeat.benches;
    worker.headroom = heartbeat.headroom.into_iter().take(drover::limits::QUOTAS).collect();
    worker.free_disk_bytes = heartbeat.free_disk_bytes;
}

async fn give_up_lost_jobs(
    services: &Services,
    worker: &str,
    live: &[(JobRef, String)],
    held: &[v1::JobRef],
) -> Result<(), EngineError> {
    let held: Vec<JobRef> = held.iter().filter_map(parse_job).collect();
    let lost = live.iter().map(|(job, _)| *job).filter(|job| !held.contains(job));
    try_join_all(lost.map(|job| services.lose(job, format!("worker {worker} came back without this job")))).await?;
    Ok(())
}

#[derive(Clone)]
struct Session {
    services: Services,
    name: String,
    id: i64,
    ended: CancellationToken,
}

impl Session {
    async fn run(self, mut incoming: Streaming<v1::WorkRequest>, tasks: Vec<i64>) {
        tracing::info!("connected");
        if let Err(error) = upkeep::reconcile(&self.services, &tasks).await {
            tracing::debug!("cannot reconcile yet: {error}");
        }
        // Results are stored beside the stream, so that a slow commit never holds up a heartbeat.
        let mut results = JoinSet::new();
        while let Some(Ok(Ok(Some(request)))) =
            self.ended.run_until_cancelled(timeout(self.services.lease, incoming.message())).await
        {
            while results.try_join_next().is_some() {}
            match request.message {
                Some(work_request::Message::Heartbeat(heartbeat)) => self.hear(heartbeat),
                Some(work_request::Message::Result(_)) if results.len() > 4 * MOST_SLOTS as usize => break,
                Some(work_request::Message::Result(result)) => {
                    let job = result.job.clone().unwrap_or_default();
                    let span = tracing::info_span!("result", task = job.task_id, job = job.number);
                    drover::telemetry::join_trace(&span, &result.traceparent);
                    results.spawn(self.clone().take_result(job, result).instrument(span));
                }
                Some(work_request::Message::Hello(_)) | None => {}
            }
        }
        self.leave().await;
    }

    async fn leave(&self) {
        tracing::info!("disconnected");
        let seat = {
            let mut state = self.services.fleet.lock();
            state.seat(&self.name, self.id).is_some().then(|| state.dismiss(&self.name)).flatten()
        };
        let was_draining = seat.is_some_and(|seat| seat.worker.state() == v1::WorkerState::Draining);
        if let Err(error) = self.services.store.unregister_worker(&self.name, self.id, was_draining).await {
            tracing::debug!("it will count as offline after a lease: {error}");
        }
    }

    fn hear(&self, heartbeat: v1::Heartbeat) {
        let fleet = &self.services.fleet;
        let mut state = fleet.lock();
        state.renewals.extend(heartbeat.jobs.iter().filter_map(parse_job));
        state.heard.insert(self.name.clone());
        if let Some(seat) = state.seat(&self.name, self.id) {
            update(&mut seat.worker, heartbeat);
            seat.trusted_until = Instant::now() + self.services.lease / 2;
        }
        fleet.wake_renewals();
        fleet.wake_claims();
    }

    async fn take_result(self, job: v1::JobRef, result: v1::JobResult) {
        let live = parse_job(&job);
        let set_stage = |stage: Option<Stage>| {
            let mut state = self.services.fleet.lock();
            let (Some(seat), Some(live)) = (state.seat(&self.name, self.id), live) else { return };
            match (seat.jobs.get_mut(&live.task).filter(|held| held.job == job), stage) {
                (Some(held), Some(stage)) => held.stage = stage,
                (Some(_), None) => drop(seat.jobs.remove(&live.task)),
                (None, _) => {}
            }
        };
        set_stage(Some(Stage::Reported));
        match live {
            Some(live) => self.store_result(live, result).await,
            None => tracing::warn!("ignoring a result for a job that was never leased"),
        }
        set_stage(None);
        if let Some(seat) = self.services.fleet.lock().seat(&self.name, self.id) {
            seat.send(Message::Acknowledge(job));
        }
        self.services.fleet.wake_claims();
    }

    /// The list is only shown, and the project's next job brings it again, so a failure loses nothing.
    async fn note_learned_hosts(&self, job: JobRef, learned: &[String]) {
        let hosts: Vec<String> = drover::hosts::entries(learned).take(drover::limits::HOSTS).collect();
        if !hosts.is_empty()
            && let Err(error) = self.services.store.add_learned_hosts(job.task.0, &hosts).await
        {
            tracing::debug!("cannot note the hosts that the base uses: {error}");
        }
    }

    /// Returns once the result needs no repeating.
    async fn store_result(&self, job: JobRef, result: v1::JobResult) {
        let store =
            |result| self.services.engine.apply(job.task, Input::Result { job: job.id, result: Box::new(result) });
        loop {
            let mut stored = store(result.clone()).await;
            if let Err(EngineError::Store(error @ StoreError::Refused(_))) = &stored {
                let (outcome, message) = (v1::Outcome::Failed.into(), format!("the result cannot be stored: {error}"));
                stored = store(v1::JobResult { outcome, message, usage: result.usage, ..Default::default() }).await;
            }
            match stored {
                Ok(_) => return self.note_learned_hosts(job, &result.learned_hosts).await,
                Err(EngineError::Store(StoreError::Unavailable(_))) => tokio::time::sleep(STORE_RETRY).await,
                // Refused twice, the fault is not the result's: a newer replica may have written the task.
                Err(EngineError::Store(error @ StoreError::Refused(_))) => {
                    tracing::warn!("keeping the result until it can be stored: {error}");
                    tokio::time::sleep(10 * STORE_RETRY).await;
                }
                Err(error) => return tracing::info!("ignoring the result: {error}"),
            }
        }
    }
}
