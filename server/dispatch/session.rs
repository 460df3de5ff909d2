//! One worker's stream, from its hello to its end.

use std::{
    collections::{HashMap, hash_map::Entry},
    time::Instant,
};

use drover::{
    convert, text,
    v1::{self, work_request, work_response::Message},
};
use futures_util::{StreamExt, stream::BoxStream};
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc},
    task::{AbortHandle, JoinSet},
    time::timeout,
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Status, Streaming};
use tracing::Instrument;

use super::sync::sync;
use crate::server::{
    fleet::ConnectedWorker,
    model::{JobRef, TaskId},
    pipeline::Input,
    runtime::Topic,
    services::Services,
    store::{Heartbeat, Registration, StoreError},
};

const MOST_SLOTS: i32 = 1024;
/// How many of one worker's results may wait to be stored.
const MOST_RESULTS: usize = 4 * MOST_SLOTS as usize;
const MOST_HELD_JOBS: usize = MOST_SLOTS as usize + MOST_RESULTS;
/// A lease survives the loss of three heartbeats in a row.
const HEARTBEATS_PER_LEASE: u32 = 5;

#[derive(Clone)]
pub struct Sessions(pub Services);

/// What a worker's token allows its stream.
pub struct Admission {
    /// Empty means all projects.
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
}

impl Sessions {
    pub async fn open(
        &self,
        Admission { projects, ended: token_ended, permit }: Admission,
        mut incoming: Streaming<v1::WorkRequest>,
    ) -> Result<BoxStream<'static, Result<v1::WorkResponse, Status>>, SessionError> {
        let services = &self.0;
        let first = timeout(services.lease, incoming.message()).await.ok().and_then(Result::ok).flatten();
        let Some(work_request::Message::Hello(hello)) = first.and_then(|first| first.message) else {
            return Err(SessionError::BadHello("a worker's stream must open with Hello".into()));
        };
        let worker = v1::Worker { projects, ..describe(&hello)? };
        let registration = Registration { session: rand::random(), worker };
        if !services.store.register_worker(&registration, &hello, services.lease).await? {
            return Err(SessionError::NameTaken(hello.name));
        }
        let heartbeat = hello.heartbeat.unwrap_or_default();
        // Live jobs are read before the worker joins the fleet, so that a job leased on this stream is not mistaken for
        // a lost one.
        let live = services.store.live_jobs_of(&hello.name).await?;

        give_up_lost_jobs(services, &hello.name, &live, &heartbeat.jobs);

        let (outgoing, to_send) = mpsc::channel(64 + 8 * hello.slots as usize + 2 * hello.worktrees.len());
        let session = Session {
            services: services.clone(),
            name: hello.name,
            id: registration.session,
            ended: services.runtime.stopping.child_token(),
        };
        let mut connected = ConnectedWorker::new(registration, hello.tasks_dir, outgoing, session.ended.clone());
        connected
            .worktrees
            .extend(hello.worktrees.iter().filter_map(|id| Some((TaskId(id.parse().ok()?), Default::default()))));
        for job in &heartbeat.jobs {
            let Some(held) = JobRef::parse(job) else { continue };
            let project = live.iter().find(|(live, _)| *live == held).map(|(_, project)| project.clone());
            connected.hold(held.task, job.clone(), project.unwrap_or_default());
        }
        connected.send(Message::Welcome(v1::Welcome {
            lease_duration: Some(convert::duration(services.lease)),
            heartbeat_interval: Some(convert::duration(services.lease / HEARTBEATS_PER_LEASE)),
        }));
        let tasks: Vec<TaskId> = connected.worktrees.keys().copied().collect();
        services.fleet.lock().add_worker(connected);
        session.take_heartbeat(heartbeat);
        [Topic::Queues, Topic::Drains].into_iter().for_each(|topic| services.runtime.wakeups.wake(topic));

        let span = tracing::info_span!("session", worker = session.name);
        let ended = session.ended.clone();
        let end_with_token = async move {
            token_ended.cancelled().await;
            ended.cancel();
            std::future::pending().await
        };
        services.runtime.tasks.spawn(async move {
            tokio::select! { () = session.run(incoming, tasks).instrument(span) => drop(permit), () = end_with_token => {} }
        });
        Ok(ReceiverStream::new(to_send).map(|message| Ok(v1::WorkResponse { message: Some(*message) })).boxed())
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

/// Ends the worker's live jobs that it no longer holds. A job that cannot be ended now is not renewed, and expires.
fn give_up_lost_jobs(services: &Services, worker: &str, live: &[(JobRef, String)], held: &[v1::JobRef]) {
    let held: Vec<JobRef> = held.iter().filter_map(JobRef::parse).collect();
    let why = format!("worker {worker} came back without this job");
    let lost = live.iter().map(|(job, _)| job).filter(|job| !held.contains(job));
    let lost = lost.map(|job| (job.task, Input::Lost { job: job.id, why: why.clone() }.into())).collect();
    let owned = services.clone();
    services.runtime.spawn(async move { _ = owned.apply_each(lost).await });
}

#[derive(Clone)]
pub(super) struct Session {
    pub services: Services,
    pub name: String,
    pub id: i64,
    ended: CancellationToken,
}

impl Session {
    async fn run(self, mut incoming: Streaming<v1::WorkRequest>, tasks: Vec<TaskId>) {
        tracing::info!("connected");
        if let Err(error) = sync(&self.services, &tasks).await {
            tracing::debug!("cannot reconcile yet: {error}");
        }
        // Results are stored in separate tokio tasks, so that a slow commit never delays a heartbeat.
        let (mut results, mut storing) = (JoinSet::new(), HashMap::<_, AbortHandle>::new());
        while let Some(Ok(Ok(Some(request)))) =
            self.ended.run_until_cancelled(timeout(self.services.lease, incoming.message())).await
        {
            while results.try_join_next().is_some() {}
            storing.retain(|_, task| !task.is_finished());
            match request.message {
                Some(work_request::Message::Heartbeat(heartbeat)) => self.take_heartbeat(heartbeat),
                Some(work_request::Message::Result(_)) if results.len() > MOST_RESULTS => break,
                Some(work_request::Message::Result(result)) => {
                    let job = result.job.clone().unwrap_or_default();
                    // The worker repeats a result until it is acknowledged.
                    let Entry::Vacant(entry) = storing.entry(JobRef::parse(&job)) else { continue };
                    let span = tracing::info_span!("result", task = job.task_id, job = job.number);
                    drover::telemetry::join_trace(&span, &result.traceparent);
                    entry.insert(results.spawn(self.clone().take_result(job, result).instrument(span)));
                }
                Some(work_request::Message::Hello(_)) | None => {}
            }
        }
        self.leave().await;
    }

    async fn leave(&self) {
        tracing::info!("disconnected");
        let connected = {
            let mut state = self.services.fleet.lock();
            state.connected(&self.name, self.id).is_some().then(|| state.remove_worker(&self.name)).flatten()
        };
        let was_draining =
            connected.is_some_and(|connected| connected.description.state() == v1::WorkerState::Draining);
        if let Err(error) = self.services.store.unregister_worker(&self.name, self.id, was_draining).await {
            tracing::debug!("it will count as offline after a lease: {error}");
        }
    }

    fn take_heartbeat(&self, heartbeat: v1::Heartbeat) {
        let Services { fleet, runtime, lease, .. } = &self.services;
        let jobs: Vec<JobRef> = heartbeat.jobs.iter().filter_map(JobRef::parse).take(MOST_HELD_JOBS).collect();
        let mut state = fleet.lock();
        let Some(connected) = state.connected(&self.name, self.id) else { return };
        // A search for claims looks at every worker, so an ordinary heartbeat must not start one.
        let may_take_more = connected.trusted_until <= Instant::now()
            || connected.description.state() != v1::WorkerState::Online
            || connected.description.benches != heartbeat.benches;
        update(&mut connected.description, heartbeat);
        connected.renewed.clone_from(&jobs);
        connected.trusted_until = Instant::now() + *lease / 2;
        let from = connected.registration();
        state.heartbeats.insert(self.name.clone(), Heartbeat { from, jobs });
        runtime.wakeups.wake(Topic::Renewals);
        if may_take_more {
            fleet.wake_claims();
        }
    }
}
