//! The one way a task changes: lock, load, decide, commit.
//!
//! Commands that arrive together share a transaction, and so do the claims that follow from them: a result and the
//! next lease cost one commit. A shared transaction never waits for a task's row. A command whose task is locked is
//! tried again by its caller, so only that task waits. Batches run in tasks of their own, so a caller that hangs up
//! cancels no transaction.

mod batch;
mod claiming;
mod committer;
mod facts;
mod races;
mod secrets;

use std::{collections::HashSet, sync::Arc, time::Duration};

use committer::Committer;
use drover::{directive::Directive, v1};
use tokio::{
    sync::{Semaphore, mpsc, oneshot},
    time::{Instant, sleep, timeout_at},
};

use crate::server::{
    fleet::Fleet,
    model::{Refusal, Task, TaskId},
    pipeline::{Claim, Input, Submission},
    projects::{Projects, UnreadableSettings},
    runtime::Runtime,
    store::{LockWait, Store, StoreError},
};

const WAITING_COMMANDS: usize = 4096;
const BATCH: usize = 256;
/// With several batches in flight, one can decide while another waits for its commit.
const BATCHES_AT_ONCE: usize = 3;
/// How many commands may wait for a lock, each in a transaction of its own.
const ALONE_AT_ONCE: usize = 2;
/// How long a caller waits for a task that another transaction holds.
const LOCK_WAIT: Duration = Duration::from_secs(10);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, thiserror::Error)]
pub enum EngineError {
    #[error("there is no task {0}; see `drover list`")]
    NoTask(TaskId),
    #[error("there is no project '{0}'; see `drover project list`, or add it with `drover project add`")]
    NoProject(String),
    #[error("this request id was used for {0}; give each directive its own")]
    RequestReused(String),
    #[error("another transaction holds the row of task {0}; try again, or end that transaction")]
    TaskLocked(TaskId),
    /// Only claims take a project's lock, so only they return this error.
    #[error("another transaction is leasing the project's jobs")]
    ProjectLocked,
    #[error(transparent)]
    Settings(#[from] UnreadableSettings),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What a caller wants of a task. The engine reads the facts that the request needs, and makes an `Input` of both.
pub enum Request {
    /// A directive with a `request_id` that the task has seen changes nothing, and gets the first response.
    Directive {
        directive: Directive,
        author: String,
        request_id: String,
    },
    Claim(Claim),
    CheckDependencies,
    CheckAllowance,
    /// An input that needs no facts from the store.
    Input(Box<Input>),
}

impl From<Input> for Request {
    fn from(input: Input) -> Self {
        Self::Input(Box::new(input))
    }
}

enum Command {
    Create(Box<Submission>),
    Apply(TaskId, Request),
}

impl Command {
    fn task(&self) -> Option<TaskId> {
        if let Self::Apply(task, _) = self { Some(*task) } else { None }
    }
}

/// What a committed command did.
pub struct Applied {
    pub task: Arc<Task>,
    /// The job that a claim started.
    pub lease: Option<Box<v1::Lease>>,
    /// The first response, if the command repeats a request.
    pub first_response: Option<Box<v1::Task>>,
    /// What the decision did to the task's candidates.
    candidates: Vec<Applied>,
    /// Whether the decision has put a call into the outbox.
    has_calls: bool,
    /// Whether the decision may end a wait, of this task or of another.
    affects_waits: bool,
}

pub type EngineResult = Result<Applied, EngineError>;
type PendingCommand = (Arc<Command>, oneshot::Sender<EngineResult>);

#[derive(Clone)]
pub struct Engine {
    commands: mpsc::Sender<PendingCommand>,
    committer: Committer,
    alone: Arc<Semaphore>,
}

impl Engine {
    pub fn start(store: Store, projects: Projects, fleet: Fleet, runtime: &Runtime) -> Self {
        let (commands, waiting) = mpsc::channel(WAITING_COMMANDS);
        let committer = Committer { store, projects, fleet, wakeups: runtime.wakeups.clone() };
        runtime.spawn_essential("engine", form_batches(waiting, committer.clone()));
        Self { commands, committer, alone: Arc::new(Semaphore::new(ALONE_AT_ONCE)) }
    }

    pub async fn create(&self, submission: Submission) -> EngineResult {
        self.run(Command::Create(Box::new(submission)), LOCK_WAIT).await
    }

    pub async fn apply(&self, task: TaskId, request: impl Into<Request>) -> EngineResult {
        self.apply_within(task, request.into(), LOCK_WAIT).await
    }

    /// Gives up if the task is still locked after `lock_wait`.
    pub async fn apply_within(&self, task: TaskId, request: Request, lock_wait: Duration) -> EngineResult {
        self.run(Command::Apply(task, request), lock_wait).await
    }

    async fn run(&self, command: Command, lock_wait: Duration) -> EngineResult {
        let (command, deadline) = (Arc::new(command), Instant::now() + lock_wait);
        let (mut pause, mut runs_alone) = (Duration::from_millis(1), false);
        loop {
            let (respond, response) = oneshot::channel();
            if runs_alone {
                let turn = timeout_at(deadline, self.alone.clone().acquire_owned()).await;
                let turn = turn.map_err(|_| StoreError::Locked)?;
                self.committer.spawn(vec![(command.clone(), respond)], LockWait::Long, turn);
            } else {
                let _ = self.commands.send((command.clone(), respond)).await;
            }
            let outcome =
                response.await.map_err(|_| StoreError::Unavailable("the transaction was cut short".into()))?;
            match outcome {
                // The command needs some other locked row, and would hold up every batch that it joined.
                Err(EngineError::Store(StoreError::Locked)) if Instant::now() < deadline => runs_alone = true,
                Err(EngineError::TaskLocked(_)) if Instant::now() < deadline => sleep(pause).await,
                outcome => return outcome,
            }
            pause = (2 * pause).min(LONGEST_RETRY_PAUSE);
        }
    }
}

/// Forms batches that hold at most one command per task. A batch without commands only makes claims.
async fn form_batches(mut waiting: mpsc::Receiver<PendingCommand>, committer: Committer) {
    let turns = Arc::new(Semaphore::new(BATCHES_AT_ONCE));
    let mut pending: Vec<PendingCommand> = Vec::new();
    while let Ok(turn) = turns.clone().acquire_owned().await {
        while pending.is_empty() {
            tokio::select! {
                biased;
                count = waiting.recv_many(&mut pending, BATCH) => if count == 0 { return },
                () = committer.fleet.may_claim() => if committer.fleet.can_claim(&committer.projects) { break },
            }
        }
        let mut tasks = HashSet::new();
        let batch = pending.extract_if(.., |(command, _)| command.task().is_none_or(|task| tasks.insert(task)));
        committer.spawn(batch.collect(), LockWait::Short, turn);
    }
}
