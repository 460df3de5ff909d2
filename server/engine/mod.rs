//! The one way a task changes: lock, load, decide, commit.
//!
//! Commands that arrive together share a transaction, and so do the claims that follow from them: a result and the
//! next lease cost one commit. Batches run in tasks of their own, so a caller that hangs up cancels nothing.

mod batch;
mod caps;
mod claiming;
mod committer;
mod secrets;

use std::{collections::HashSet, sync::Arc};

use committer::Committer;
use drover::v1;
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::server::{
    changes::Changes,
    fleet::Fleet,
    pipeline::{Input, Refusal, Submission, Task, TaskId},
    projects::Projects,
    store::{Store, StoreError},
};

const WAITING_COMMANDS: usize = 4096;
const BATCH: usize = 256;
/// More than one, so that a task which another replica has locked holds up only its own batch.
const BATCHES_AT_ONCE: usize = 3;

#[derive(Clone, Debug, thiserror::Error)]
pub enum EngineError {
    #[error("there is no task {0}; see `drover list`")]
    NoTask(TaskId),
    #[error("there is no project '{0}'; see `drover project list`, or add it with `drover project add`")]
    NoProject(String),
    #[error("this request id was used for {0}; give each directive its own")]
    RequestReused(String),
    /// Only a claim gives way so.
    #[error("another transaction is at work on the task or its project")]
    Contended,
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Store(#[from] StoreError),
}

enum Command {
    Create(Box<Submission>),
    Apply { task: TaskId, input: Input, request_id: String },
}

/// What a committed command did.
pub struct Applied {
    pub task: Arc<Task>,
    /// The job that a claim started.
    pub lease: Option<Box<v1::Lease>>,
    /// The first answer, if the command repeats a request.
    pub first_answer: Option<Box<v1::Task>>,
}

pub type EngineResult = Result<Applied, EngineError>;
type Order = (Command, oneshot::Sender<EngineResult>);

#[derive(Clone)]
pub struct Engine {
    orders: mpsc::Sender<Order>,
}

impl Engine {
    pub fn start(store: Store, projects: Projects, changes: Changes, fleet: Fleet) -> Self {
        let (orders, waiting) = mpsc::channel(WAITING_COMMANDS);
        tokio::spawn(gather(waiting, Committer { store, projects, changes, fleet }));
        Self { orders }
    }

    pub async fn create(&self, submission: Submission) -> EngineResult {
        self.run(Command::Create(Box::new(submission))).await
    }

    pub async fn apply(&self, task: TaskId, input: Input) -> EngineResult {
        self.apply_once(task, input, String::new()).await
    }

    /// A directive with a `request_id` that the task has seen changes nothing, and gets the first answer.
    pub async fn apply_once(&self, task: TaskId, input: Input, request_id: String) -> EngineResult {
        self.run(Command::Apply { task, input, request_id }).await
    }

    async fn run(&self, command: Command) -> EngineResult {
        let stopped = || StoreError::Unavailable("the transaction was cut short".into());
        let (answer, answered) = oneshot::channel();
        self.orders.send((command, answer)).await.map_err(|_| stopped())?;
        answered.await.map_err(|_| stopped())?
    }
}

/// Forms batches that hold at most one command per task. One with none only claims.
async fn gather(mut waiting: mpsc::Receiver<Order>, committer: Committer) {
    let turns = Arc::new(Semaphore::new(BATCHES_AT_ONCE));
    let mut orders: Vec<Order> = Vec::new();
    while let Ok(turn) = turns.clone().acquire_owned().await {
        while orders.is_empty() {
            tokio::select! {
                biased;
                count = waiting.recv_many(&mut orders, BATCH) => if count == 0 { return },
                () = committer.fleet.may_claim() => if committer.fleet.can_claim(&committer.projects) { break },
            }
        }
        let mut tasks = HashSet::new();
        let is_first_for_its_task = |(command, _): &mut Order| match command {
            Command::Create(_) => true,
            Command::Apply { task, .. } => tasks.insert(*task),
        };
        let batch: Vec<Order> = orders.extract_if(.., is_first_for_its_task).collect();
        let committer = committer.clone();
        tokio::spawn(async move {
            committer.run(batch).await;
            drop(turn);
        });
    }
}
