//! What a decision asks for besides the task's new state.

use std::collections::BTreeMap;

use drover::v1;
use serde::{Deserialize, Serialize};

use super::{Dependency, news::ReviewThread};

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
    pub(super) fn by(&mut self, author: &str) -> &mut Self {
        author.clone_into(&mut self.author);
        self
    }

    pub(super) fn of_job(&mut self, number: i32, phase: &str) -> &mut Self {
        self.job = number;
        phase.clone_into(&mut self.phase);
        self
    }

    pub(super) fn with(&mut self, key: &'static str, value: impl ToString) -> &mut Self {
        self.details.insert(key, value.to_string());
        self
    }
}

#[derive(Clone, Debug)]
pub enum Effect {
    StartJob(JobStart),
    EndJob(JobEnd),
    /// The usage of a job that had already ended.
    SettleJob {
        number: i32,
        usage: v1::Usage,
    },
    PutArtefact {
        name: String,
        content: String,
    },
    RemoveArtefact(String),
    DropUpload(i64),
    /// All that the task now waits for.
    Await(Vec<Dependency>),
    /// All the files that it now holds.
    HoldFiles(Vec<String>),
    CallForge {
        round: i32,
        call: ForgeCall,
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

/// An entry of the outbox. Each is safe to repeat.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case", tag = "kind")]
#[strum(serialize_all = "snake_case")]
pub enum ForgeCall {
    /// If the branch has an open pull request: comment on it, then close it.
    ClosePull {
        branch: String,
        comment: String,
    },
    /// Opens the branch's pull request, or brings its body up to date.
    Publish {
        branch: String,
        base: String,
        commit: String,
        title: String,
        body: String,
    },
    MarkReady {
        number: i32,
    },
    RequestReviews {
        number: i32,
        reviewers: Vec<String>,
    },
    Merge {
        number: i32,
        commit: String,
    },
    Comment {
        thread: i32,
        body: String,
    },
    Answer {
        number: i32,
        thread: ReviewThread,
        body: String,
    },
    /// Brings the status comment up to date. An edit that is not urgent waits a little, to be merged with the next.
    Status {
        is_urgent: bool,
    },
    /// Reads an issue or pull request, and goes on doing so while it is a live task's pull request.
    Look {
        thread: i32,
    },
    /// Finds the threads of a project that have changed.
    Poll,
    /// Goes to the project's receiver of notifications, and not to its forge.
    Notify {
        notification: Box<super::Notification>,
    },
}
