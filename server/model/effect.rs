//! What the rules decide: the task's new state, its events, and the other writes that go with it.

use std::collections::BTreeMap;

use drover::v1;

use super::{Call, Dependency, Task, TaskId};

/// What to commit, in one transaction.
#[derive(Debug)]
pub struct Decision {
    pub task: Task,
    pub events: Vec<Event>,
    pub effects: Vec<Effect>,
    /// What becomes of those of the task's candidates that are new or have changed.
    pub candidates: Vec<Decision>,
}

/// Why an input changed nothing.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, serde::Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    #[error("{0}")]
    NotAllowed(String),
    #[error("what was read is not what awaits approval now; see `drover show`, read it again, then approve")]
    ApprovalStale,
    #[error("the task has changed since you saw it, so nothing was done; look at it again, and then decide")]
    DecisionStale,
    #[error("the task holds too many replies that no agent has had yet; wait for its next job")]
    TooManyReplies,
    #[error("the dependencies form a cycle: {0}; take one of them out")]
    Cycle(String),
    #[error("the job is no longer live")]
    Superseded,
    #[error("the task awaits no such job")]
    NotClaimable,
    #[error("the task knew that already")]
    NothingNew,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub sequence: i32,
    pub kind: &'static str,
    pub message: String,
    pub author: String,
    pub round: i32,
    pub phase: String,
    pub job: i32,
    pub details: BTreeMap<&'static str, String>,
}

impl Event {
    pub fn by(&mut self, author: &str) -> &mut Self {
        author.clone_into(&mut self.author);
        self
    }

    pub fn of_job(&mut self, number: i32, phase: &str) -> &mut Self {
        self.job = number;
        phase.clone_into(&mut self.phase);
        self
    }

    pub fn with(&mut self, key: &'static str, value: impl ToString) -> &mut Self {
        self.details.insert(key, value.to_string());
        self
    }
}

#[derive(Clone, Debug)]
pub enum Effect {
    StartJob(JobStart),
    EndJob(JobEnd),
    /// Records usage that was reported after the job had ended.
    SettleJob {
        number: i32,
        usage: v1::Usage,
    },
    PutArtefact {
        name: String,
        content: Vec<u8>,
    },
    RemoveArtefact(String),
    /// Copies a candidate's artefact whose bytes the rules do not read.
    CopyArtefact {
        from: TaskId,
        name: String,
    },
    /// Notes that this candidate has changed since its parent last looked.
    TellParent(TaskId),
    /// Drops those notes, since the parent has looked.
    ClearRaceNews,
    DropUpload(i64),
    /// Protects an upload that is not the round's checkpoint or conversation from being removed as abandoned.
    KeepUpload(i64),
    /// Replaces the list of dependencies that the task waits for.
    Await(Vec<Dependency>),
    /// Replaces the list of files that the task holds.
    HoldFiles(Vec<String>),
    Call {
        round: i32,
        call: Call,
    },
}

#[derive(Clone, Debug)]
pub struct JobStart {
    pub worker: String,
    pub lease: Box<v1::Lease>,
}

#[derive(Clone, Debug)]
pub struct JobEnd {
    pub number: i32,
    pub outcome: v1::Outcome,
    pub message: String,
    pub usage: v1::Usage,
    /// The log's last line, when the worker could not write one.
    pub log_footer: String,
}
