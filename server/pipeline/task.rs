//! A task's state. It is stored as JSON, so a new field needs a default and an old one keeps its name.
//!
//! Unknown fields are refused, or in a rolling upgrade an older replica would write the task back without them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use drover::{
    artefact::Evidence,
    settings::PhaseKind,
    v1::{PhaseState, TaskState},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Checkpoint, Conversation, Delivery, Dependency, ForgeCall, Rival,
    news::{Issue, Watch},
    protection::Protected,
    reason::Block,
};

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct TaskId(pub i64);

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The fencing token, within one task.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct JobId {
    pub number: i32,
    /// Known only to the lease's holder.
    pub key: i64,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Task {
    #[serde(skip)]
    pub id: TaskId,
    pub project: String,
    pub title: String,
    pub author: String,
    #[serde(skip_serializing_if = "is_default")]
    pub request_id: String,
    #[serde(skip_serializing_if = "is_default")]
    pub issue: Option<Issue>,
    #[serde(skip_serializing_if = "is_default")]
    pub campaign: String,
    #[serde(skip_serializing_if = "is_default")]
    pub after: Vec<Dependency>,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub options: Options,
    pub create_time: Timestamp,
    pub update_time: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub end_time: Option<Timestamp>,

    pub round: i32,
    pub round_time: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub replan_attempt: i32,
    /// How many jobs there had been at the last replan. Workers whose last job is among them hold a stale plan.
    #[serde(skip_serializing_if = "is_default")]
    pub jobs_at_replan: i32,
    /// Never empty.
    pub phases: Vec<Phase>,
    pub current: usize,
    pub status: Status,
    /// Lies over `status`, so that resuming restores whatever the task was at.
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
    pub work: Work,
    /// Kept in columns of its own.
    #[serde(skip)]
    pub pull: Option<Pull>,
    /// Calls that the outbox gave up on, and that are made again before the next pull request is opened.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_calls: Vec<ForgeCall>,

    pub artefacts: BTreeSet<String>,
    /// The plan came with the task, and no agent has made another.
    #[serde(skip_serializing_if = "is_default")]
    pub plan_given: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub plan_digest: String,
    #[serde(skip_serializing_if = "is_default")]
    pub open_questions: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub replies: Vec<Reply>,
    /// The number of the newest reply that a job has acted on.
    #[serde(skip_serializing_if = "is_default")]
    pub replies_heard: u32,

    pub counts: Counts,
    #[serde(skip_serializing_if = "is_default")]
    pub spend: Spend,
    pub jobs: i32,
    pub worker: String,
    pub last_event: i32,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub quick: bool,
    pub base: String,
    pub model: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Phase {
    pub name: String,
    pub kind: PhaseKind,
    /// Its artefacts were kept, so its job runs no agent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reuse: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skipped: bool,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Status {
    Queued {
        not_before: Timestamp,
    },
    Running(LiveJob),
    /// The outbox is opening or updating the pull request.
    Opening,
    Waiting(Wait),
    Blocked(Block),
    Complete,
    #[default]
    Cancelled,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    Approval,
    Merge,
    /// For the project to have fewer open pull requests.
    Room,
    /// For running jobs to give back what they have reserved of the project's cap on spend.
    Allowance,
    Dependencies,
    /// For tasks whose plans change the same files.
    Overlap,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct LiveJob {
    pub id: JobId,
    pub phase: String,
    pub runs_agent: bool,
    /// The number of the newest reply in its prompt.
    pub replies_given: u32,
    /// It was asked to checkpoint and stop.
    pub stopping: bool,
    /// The task has gone back since, so only its checkpoint and its spend count.
    pub overtaken: bool,
}

/// What a round has made. A new round starts with none.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Work {
    pub branch: String,
    pub base: String,
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint: Option<Checkpoint>,
    #[serde(skip_serializing_if = "is_default")]
    pub conversation: Option<Conversation>,
    #[serde(skip_serializing_if = "is_default")]
    pub change: Option<Change>,
    #[serde(skip_serializing_if = "is_default")]
    pub verification: Verification,
    /// What the checks said about the tests of the newest commit.
    #[serde(skip_serializing_if = "is_default")]
    pub evidence: Option<Evidence>,
    /// The commit whose merge a person approved in spite of the evidence.
    #[serde(skip_serializing_if = "is_default")]
    pub approved_commit: String,
    /// The remote rejected the round's unpushed commits, so the next commit replaces them.
    #[serde(skip_serializing_if = "is_default")]
    pub push_was_rejected: bool,
    /// Where a worker last moved work that no checkpoint holds.
    #[serde(skip_serializing_if = "is_default")]
    pub set_aside: String,
    #[serde(skip_serializing_if = "is_default")]
    pub refused_hosts: Vec<String>,
    /// Names the protected files that a person approved.
    #[serde(skip_serializing_if = "is_default")]
    pub approved_digest: String,
    #[serde(skip_serializing_if = "is_default")]
    pub delivered_commit: String,
    /// What went wrong as the last job stopped, which may have kept its newest work from the checkpoint.
    #[serde(skip_serializing_if = "is_default")]
    pub stop_fault: String,
    /// Why the task is back at implement.
    #[serde(skip_serializing_if = "is_default")]
    pub feedback: Option<Feedback>,
    #[serde(skip_serializing_if = "is_default")]
    pub watch: Watch,
    /// Those of the task's dependencies that are not yet complete.
    #[serde(skip_serializing_if = "is_default")]
    pub awaited: Vec<Dependency>,
    /// The one that it was last blocked on.
    #[serde(skip_serializing_if = "is_default")]
    pub hindrance: Option<Dependency>,
    #[serde(skip_serializing_if = "is_default")]
    pub rivals: Vec<Rival>,
    #[serde(skip_serializing_if = "is_default")]
    pub ignores_overlap: bool,
    /// The digest of the plan whose files it holds, or "".
    #[serde(skip_serializing_if = "is_default")]
    pub held_plan: String,
    #[serde(skip_serializing_if = "is_default")]
    pub builds_on: Vec<Delivery>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Change {
    pub base_commit: String,
    pub commit: String,
    pub files_changed: i32,
    pub insertions: i32,
    pub deletions: i32,
    pub unplanned_files: Vec<String>,
    pub edited_tests: Vec<String>,
    pub protected: Option<Protected>,
    #[serde(skip_serializing_if = "is_default")]
    pub ignored_files: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verification {
    #[default]
    Pending,
    Passed,
    Failed,
    Unverified,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Feedback {
    pub cause: Cause,
    pub text: String,
}

/// Why a task returns to implement. Each kind has its own count.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Verify,
    Review,
    Ci,
    Conflict,
    Comment,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pull {
    pub number: i32,
    pub branch: String,
    pub url: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    pub number: u32,
    pub author: String,
    pub text: String,
    /// The open questions that it answers.
    pub questions: Vec<String>,
}

/// The stored budget of every loop.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Counts {
    /// Failures of the current phase.
    #[serde(skip_serializing_if = "is_default")]
    pub tries: u32,
    /// Failures and transient faults of the current phase, which the backoff grows with.
    #[serde(skip_serializing_if = "is_default")]
    pub setbacks: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub revisions: BTreeMap<Cause, u32>,
    /// Jobs since a person's last directive.
    pub jobs: u32,
    /// When the first of an unbroken run of unsuccessful jobs ended.
    #[serde(skip_serializing_if = "is_default")]
    pub stuck_since: Option<Timestamp>,
    /// What the current phase's last failure said, for the next try's prompt.
    #[serde(skip_serializing_if = "is_default")]
    pub failure: String,
    /// The current phase's last job was cut short, and may have left work.
    #[serde(skip_serializing_if = "is_default")]
    pub interrupted: bool,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spend {
    pub cost_usd: Option<f64>,
    pub jobs_without_cost: i32,
    /// What those jobs have read and written.
    #[serde(skip_serializing_if = "is_default")]
    pub tokens_without_cost: i64,
    /// Agent jobs that ended without their worker, whose usage may yet arrive.
    #[serde(skip_serializing_if = "is_default")]
    pub unsettled: Vec<JobId>,
    /// The caps that a warning was given for.
    #[serde(skip_serializing_if = "is_default")]
    pub warned: BTreeSet<String>,
}

/// Leaving out what is mostly empty keeps a row small enough for Postgres to store it uncompressed.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Task {
    pub fn phase(&self) -> &Phase {
        &self.phases[self.current]
    }

    pub fn position(&self, kind: PhaseKind) -> Option<usize> {
        self.phases.iter().position(|phase| phase.kind == kind)
    }

    pub fn state(&self) -> TaskState {
        match self.status {
            Status::Complete => TaskState::Complete,
            Status::Cancelled => TaskState::Cancelled,
            _ if self.paused => TaskState::Paused,
            Status::Queued { .. } => TaskState::Queued,
            Status::Running(_) | Status::Opening => TaskState::Running,
            Status::Waiting(_) => TaskState::Waiting,
            Status::Blocked(_) => TaskState::Blocked,
        }
    }

    pub fn phase_state(&self, position: usize) -> PhaseState {
        let phase = &self.phases[position];
        match &self.status {
            Status::Running(job) if job.phase == phase.name => PhaseState::Running,
            _ if phase.skipped => PhaseState::Skipped,
            _ if position < self.current => PhaseState::Complete,
            _ if position > self.current => PhaseState::Pending,
            Status::Complete | Status::Waiting(Wait::Approval | Wait::Merge) => PhaseState::Complete,
            Status::Opening => PhaseState::Running,
            Status::Blocked(_) => PhaseState::Blocked,
            _ => PhaseState::Pending,
        }
    }

    pub fn verification(&self) -> Verification {
        self.position(PhaseKind::Checks).map_or(Verification::Unverified, |_| self.work.verification)
    }

    /// Where the status comment goes: on the issue, or failing that on the pull request.
    pub fn status_thread(&self) -> Option<i32> {
        self.issue.as_ref().map(|issue| issue.number).or(self.pull.as_ref().map(|pull| pull.number))
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status, Status::Complete | Status::Cancelled)
    }

    pub fn live_job(&self) -> Option<&LiveJob> {
        match &self.status {
            Status::Running(job) => Some(job),
            _ => None,
        }
    }

    /// The round's newest accepted commit, or "".
    pub fn commit(&self) -> &str {
        self.work.change.as_ref().map_or("", |change| &change.commit)
    }

    pub fn last_reply(&self) -> u32 {
        self.replies.last().map_or(self.replies_heard, |reply| reply.number)
    }

    pub fn pending_replies(&self) -> u32 {
        self.last_reply() - self.replies_heard
    }

    pub fn revisions(&self, cause: Cause) -> u32 {
        self.counts.revisions.get(&cause).copied().unwrap_or_default()
    }

    pub fn needs_agent(&self) -> bool {
        self.phase().kind.runs_agent() && !self.phase().reuse
    }
}
