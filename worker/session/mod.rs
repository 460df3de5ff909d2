//! The worker's session with its server: one stream, which reconnects for as long as it takes, and the jobs that the
//! worker holds.
//!
//! Jobs keep running when the stream breaks. Until the server acknowledges a job's result, the heartbeats list the job
//! and the result is sent repeatedly.

mod cooldowns;
mod jobs;
mod link;
mod task_locks;
mod upkeep;

use std::{convert::Infallible, io::Write, sync::Arc, time::Duration};

use cooldowns::AgentCooldowns;
use drover::{
    convert,
    shutdown::{StopSignal, StopSignals},
    v1::{Heartbeat, Hello, work_request::Message as Request, work_response::Message as Response},
};
use jiff::Timestamp;
use jobs::{Ended, Jobs};
pub use link::Connector;
use link::{Link, LinkError, LinkEvent};
use task_locks::TaskLocks;
use tokio::{sync::watch, time::Instant};
use tokio_util::task::AbortOnDropHandle;
use upkeep::Upkeep;

use crate::worker::{args::Args, job::Worker, process::at};

/// How long a server may be unreachable before the worker warns. When the worker first starts, the server may still be
/// starting too.
const OUTAGE_WARNING_DELAY: Duration = Duration::from_secs(2);
/// How long an exiting worker waits for its stopped jobs to be stored: with a server, and without one.
const EXIT_WAIT: Duration = Duration::from_secs(60);
const EXIT_WAIT_DISCONNECTED: Duration = Duration::from_secs(8);

/// How far the worker has come in exiting.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Serving,
    Draining { stop_at: Option<Instant> },
    Stopping { since: Instant },
}

pub struct Session {
    worker: Arc<Worker>,
    args: Args,
    link: Link,
    jobs: Jobs,
    cooldowns: AgentCooldowns,
    /// Why the worker takes no job, while its disk is short of space.
    shortage: watch::Receiver<Option<String>>,
    _upkeep: AbortOnDropHandle<Infallible>,
    stage: Stage,
    was_welcomed: bool,
    /// `None` while the worker is connected.
    disconnected_since: Option<Instant>,
    has_warned: bool,
    heartbeat_interval: Duration,
    heartbeat_at: Instant,
}

impl Session {
    pub fn new(worker: Arc<Worker>, connector: Connector, args: Args) -> Self {
        let task_locks = TaskLocks::default();
        let upkeep = Upkeep::new(worker.clone(), task_locks.clone(), &args);
        Self {
            shortage: upkeep.shortage.subscribe(),
            _upkeep: AbortOnDropHandle::new(tokio::spawn(upkeep.run())),
            jobs: Jobs::new(worker.clone(), task_locks),
            worker,
            args,
            link: Link::new(connector),
            cooldowns: AgentCooldowns::default(),
            stage: Stage::Serving,
            was_welcomed: false,
            disconnected_since: Some(Instant::now()),
            has_warned: false,
            heartbeat_interval: Duration::from_secs(1),
            heartbeat_at: Instant::now(),
        }
    }

    /// Returns when the worker has drained or stopped. Fails only if the server refuses the worker's first connection.
    pub async fn run(mut self, mut signals: StopSignals) -> Result<(), LinkError> {
        while self.stage == Stage::Serving || !self.jobs.is_idle() {
            if self.link.is_down() {
                self.link.connect(self.hello());
            }
            let (stop_at, give_up_at) = self.deadlines();
            tokio::select! {
                event = self.link.next() => self.on_link(event)?,
                ended = self.jobs.next_ended() => self.on_ended(ended),
                signal = signals.next() => match (signal, self.stage) {
                    (StopSignal::Terminate, Stage::Serving) => self.drain(self.args.drain_timeout),
                    _ => self.stop(),
                },
                () = at(Some(self.heartbeat_at)) => self.on_tick(),
                Ok(()) = self.shortage.changed() => self.send_heartbeat(),
                () = at(stop_at) => self.stop(),
                () = at(give_up_at) => {
                    tracing::warn!("exiting before the server has all results; those jobs go on from their checkpoints");
                    break;
                }
            }
        }
        self.link.close().await;
        Ok(())
    }

    /// Returns when to stop the jobs, and when to exit without waiting for them any longer.
    fn deadlines(&self) -> (Option<Instant>, Option<Instant>) {
        match (self.stage, self.disconnected_since) {
            (Stage::Serving, _) => (None, None),
            (Stage::Draining { stop_at }, _) => (stop_at, None),
            (Stage::Stopping { since }, None) => (None, Some(since + EXIT_WAIT)),
            (Stage::Stopping { since }, Some(disconnected)) => {
                (None, Some(since.max(disconnected) + EXIT_WAIT_DISCONNECTED))
            }
        }
    }

    fn on_link(&mut self, event: LinkEvent) -> Result<(), LinkError> {
        match event {
            LinkEvent::Message(message) => self.on_message(message),
            LinkEvent::Down(error) if error.is_refusal() && !self.was_welcomed => return Err(error),
            LinkEvent::Down(error) => {
                let since = *self.disconnected_since.get_or_insert_with(Instant::now);
                if !self.has_warned && (since.elapsed() >= OUTAGE_WARNING_DELAY || error.is_refusal()) {
                    tracing::warn!("{error}. The worker keeps dialling");
                    self.has_warned = true;
                }
            }
        }
        Ok(())
    }

    fn on_message(&mut self, message: Response) {
        match message {
            Response::Welcome(welcome) => {
                if self.was_welcomed {
                    tracing::info!("connected again");
                } else {
                    // A closed stdout is no reason to stop.
                    let _ = writeln!(std::io::stdout(), "connected to {} as {}", self.link.url(), self.args.name);
                }
                (self.was_welcomed, self.disconnected_since, self.has_warned) = (true, None, false);
                let interval = welcome.heartbeat_interval.map(convert::from_duration).unwrap_or_default();
                self.heartbeat_interval = interval.clamp(Duration::from_millis(20), Duration::from_secs(60));
                self.jobs.forget_sends();
                self.on_tick();
            }
            Response::Lease(lease) => {
                self.jobs.start(lease);
                if matches!(self.stage, Stage::Stopping { .. }) {
                    self.jobs.stop_all();
                }
            }
            Response::Acknowledge(job) => self.jobs.acknowledge(&job),
            Response::Stop(job) => self.jobs.stop(&job),
            Response::Revoke(job) => self.jobs.revoke(&job),
            Response::Release(task) => self.jobs.release(&task),
            Response::ClearArtefacts(task) => self.jobs.clear_artefacts(&task),
            Response::Drain(drain) => self.drain(drain.timeout.map_or(self.args.drain_timeout, convert::from_duration)),
        }
    }

    fn on_ended(&mut self, ended: Option<Ended>) {
        let Some(Ended { agent, failure, message }) = ended else { return };
        // The server must learn of the cooldown before it gets the result, or it would lease the job here again.
        if self.cooldowns.record(agent.as_deref(), failure, &message, Timestamp::now()) {
            self.send_heartbeat();
        }
        self.send_results();
    }

    fn on_tick(&mut self) {
        if self.disconnected_since.is_some_and(|since| since.elapsed() >= self.args.grace) {
            self.jobs.stop_all();
        }
        self.send_heartbeat();
        self.send_results();
    }

    fn drain(&mut self, timeout: Duration) {
        let asked = Instant::now().checked_add(timeout);
        let stop_at = match self.stage {
            Stage::Serving => asked,
            Stage::Draining { stop_at } => stop_at.into_iter().chain(asked).min(),
            Stage::Stopping { .. } => return,
        };
        tracing::info!("draining: no new job is taken");
        self.stage = Stage::Draining { stop_at };
        self.send_heartbeat();
    }

    fn stop(&mut self) {
        if !matches!(self.stage, Stage::Stopping { .. }) {
            self.stage = Stage::Stopping { since: Instant::now() };
            self.send_heartbeat();
            self.jobs.stop_all();
        }
    }

    fn send_heartbeat(&mut self) {
        self.link.send(Request::Heartbeat(self.heartbeat()));
        let expires_in = self.cooldowns.next_expiry(Timestamp::now()).unwrap_or(Duration::MAX);
        self.heartbeat_at = Instant::now() + self.heartbeat_interval.min(expires_in);
    }

    fn send_results(&mut self) {
        for result in self.jobs.due_results() {
            self.link.send(Request::Result(result));
        }
    }

    fn heartbeat(&self) -> Heartbeat {
        let mut benches = self.cooldowns.current(Timestamp::now());
        let shortage = self.shortage.borrow().clone();
        benches.extend(shortage.map(|reason| cooldowns::of_whole_worker(reason, 3 * self.heartbeat_interval)));
        Heartbeat {
            jobs: self.jobs.held(),
            benches,
            draining: self.stage != Stage::Serving,
            free_disk_bytes: self.worker.data.free_bytes(),
            headroom: self.worker.headroom.all(),
        }
    }

    fn hello(&self) -> Hello {
        static PROCESS: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| uuid::Uuid::new_v4().to_string());
        let data = &self.worker.data;
        Hello {
            protocol: drover::PROTOCOL,
            version: drover::VERSION.to_owned(),
            name: self.args.name.clone(),
            instance: data.instance.clone(),
            process: PROCESS.clone(),
            slots: self.args.slots.into(),
            labels: self.args.labels.iter().cloned().collect(),
            tasks_dir: data.tasks().to_string_lossy().into_owned(),
            sandboxed: self.worker.sandbox.method.is_on(),
            sandbox: self.worker.sandbox.method.to_string(),
            worktrees: data.held_tasks(),
            heartbeat: Some(self.heartbeat()),
        }
    }
}
