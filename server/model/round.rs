//! What one round of a task has produced. A replan or a restart begins a new round, which starts with none of it.

use drover::artefact::Evidence;
use serde::{Deserialize, Serialize};

use super::{CommitId, Delivery, Dependency, FileConflict, is_default};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct RoundState {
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
    pub approved_commit: Option<CommitId>,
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
    pub delivered_commit: Option<CommitId>,
    /// What went wrong as the last job stopped, which may have kept its newest work from the checkpoint.
    #[serde(skip_serializing_if = "is_default")]
    pub stop_error: String,
    /// Why the task is back at implement.
    #[serde(skip_serializing_if = "is_default")]
    pub feedback: Option<Feedback>,
    /// The next commit must merge the newest base.
    #[serde(skip_serializing_if = "is_default")]
    pub merge_base: bool,
    /// Those of the task's dependencies that are not yet complete.
    #[serde(skip_serializing_if = "is_default")]
    pub awaited: Vec<Dependency>,
    /// The one that it was last blocked on.
    #[serde(skip_serializing_if = "is_default")]
    pub blocking_dependency: Option<Dependency>,
    #[serde(skip_serializing_if = "is_default")]
    pub conflicts: Vec<FileConflict>,
    #[serde(skip_serializing_if = "is_default")]
    pub ignores_overlap: bool,
    /// The digest of the plan whose files it holds, or "".
    #[serde(skip_serializing_if = "is_default")]
    pub held_plan: String,
    #[serde(skip_serializing_if = "is_default")]
    pub builds_on: Vec<Delivery>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    pub base_commit: CommitId,
    pub commit: CommitId,
    pub files_changed: i32,
    pub insertions: i32,
    pub deletions: i32,
    pub unplanned_files: Vec<String>,
    pub edited_tests: Vec<String>,
    pub protected: Option<Protected>,
    #[serde(default, skip_serializing_if = "is_default")]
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

/// Bytes in the store.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    pub id: i64,
    pub size_bytes: i64,
    pub sha256: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    pub pack: Upload,
    pub base_commit: CommitId,
    pub commit: CommitId,
}

/// It lasts only as long as one try at one phase goes on, over however many jobs.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Conversation {
    pub transcript: Upload,
    pub agent: String,
    pub recap: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Protected {
    /// The first few.
    pub files: Vec<String>,
    pub count: i32,
    /// Of all their paths and contents.
    pub digest: String,
}
