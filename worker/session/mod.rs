//! The worker's life with its server: one stream, redialled for as long as it takes, and the jobs that it holds.
//!
//! Jobs do not depend on the stream. Each stays in the heartbeats, and its result is repeated, until it is acknowledged.

mod benches;
mod jobs;
mod link;
mod turns;
mod upkeep;

use std::{convert::Infallible, io::Write, sync::Arc, time::Duration};

use benches::Benches;
use drover::{
    convert,
    shutdown::{StopSignal, StopSignals},
    v1::{Heartbeat, Hello, work_request::Message as Request, work_response::Message as Response},
};
use jiff::Timestamp;
use jobs::{Ended, Jobs};
pub use link::Dialler;
use link::{Link, LinkError, LinkEvent};
use tokio::{sync::watch, time::Instant};
use tokio_util::task::AbortOnDropHandle;
use turns::Turns;
use upkeep::Upkeep;

use crate::worker::{args::Args, job::Worker, process::at};

/// How long a server may be away before that is worth a warning. At a first start it may only be starting too.
const QUIET: Duration = Duration::from_secs(2);
/// How long an exiting worker waits for its stopped jobs to be stored: with a server, and without one.
const LAST_WAIT: Duration = Duration::from_secs(60);
const LAST_WAIT_CUT_OFF: Duration = Duration::from_secs(8);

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
    benches: Benches,
    /// Why the disk allows no job.
    shortage: watch::Receiver<Option<String>>,
    _upkeep: AbortOnDropHandle<Infallible>,
    stage: Stage,
    was_welcomed: bool,
    /// Absent while connected.
    cut_off_since: Option<Instant>,
    has_warned: bool,
    heartbeat_interval: Duration,
    heartbeat_at: Instant,
}

impl Session {
    pub fn new(worker: Arc<Worker>, dialler: Dialler, args: Args) -> Self {
        let turns = Turns::default();
        let upkeep = Upkeep::new(worker.clone(), turns.clone(), &args);
        Self {
            shortage: upkeep.shortage.subscribe(),
            _upkeep: AbortOnDropHandle::new(tokio::spawn(upkeep.run())),
            jobs: Jobs::new(worker.clone(), turns),
            worker,
            args,
            link: Link::new(dialler),
            benches: Benches::default(),
            stage: Stage::Serving,
            was_welcomed: false,
            cut_off_since: Some(Instant::now()),
            has_warned: false,
            heartbeat_interval: Duration::from_secs(1),
            heartbeat_at: Instant::now(),
        }
    }

    /// Returns when the worker has drained or stopped. Fails only if the server turns it away at first contact.
    pub async fn run(mut self, mut signals: StopSignals) -> Result<(), LinkError> {
        while self.stage == Stage::Serving || !self.jobs.is_idle() {
            if self.link.is_down() {
                self.link.dial(self.hello());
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

    /// When to stop the jobs, and when to exit without them.
    fn deadlines(&self) -> (Option<Instant>, Option<Instant>) {
        match (self.stage, self.cut_off_since) {
            (Stage::Serving, _) => (None, None),
            (Stage::Draining { stop_at }, _) => (stop_at, None),
            (Stage::Stopping { since }, None) => (None, Some(since + LAST_WAIT)),
            (Stage::Stopping { since }, Some(cut_off)) => (None, Some(since.max(cut_off) + LAST_WAIT_CUT_OFF)),
        }
    }

    fn on_link(&mut self, event: LinkEvent) -> Result<(), LinkError> {
        match event {
            LinkEvent::Message(message) => self.on_message(message),
            LinkEvent::Down(error) if error.is_refusal() && !self.was_welcomed => return Err(error),
            LinkEvent::Down(error) => {
                let since = *self.cut_off_since.get_or_insert_with(Instant::now);
                if !self.has_warned && (since.elapsed() >= QUIET || error.is_refusal()) {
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
                (self.was_welcomed, self.cut_off_since, self.has_warned) = (true, None, false);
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
        // The server must hear of the bench first, or it would lease the job here again.
        if self.benches.record(agent.as_deref(), failure, &message, Timestamp::now()) {
            self.send_heartbeat();
        }
        self.send_results();
    }

    fn on_tick(&mut self) {
        if self.cut_off_since.is_some_and(|since| since.elapsed() >= self.args.grace) {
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
        let lifted_in = self.benches.next_lift(Timestamp::now()).unwrap_or(Duration::MAX);
        self.heartbeat_at = Instant::now() + self.heartbeat_interval.min(lifted_in);
    }

    fn send_results(&mut self) {
        for result in self.jobs.due_results() {
            self.link.send(Request::Result(result));
        }
    }

    fn heartbeat(&self) -> Heartbeat {
        let mut benches = self.benches.current(Timestamp::now());
        let shortage = self.shortage.borrow().clone();
        benches.extend(shortage.map(|reason| benches::of_whole_worker(reason, 3 * self.heartbeat_interval)));
        Heartbeat {
            jobs: self.jobs.held(),
            benches,
            draining: self.stage != Stage::Serving,
            free_disk_bytes: self.worker.data.free_bytes(),
            headroom: self.worker.headroom.all(),
        }
    }

    fn hello(&self) -> Hello {
        let data = &self.worker.data;
        Hello {
            protocol: drover::PROTOCOL,
            version: drover::VERSION.to_owned(),
            name: self.args.name.clone(),
            instance: data.instance.clone(),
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
