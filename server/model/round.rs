//! What one round of a task has produced. A replan or a restart begins a new round, which starts with none of it.

use drover::{artefact::Evidence, settings::AgentChoice, v1};
use serde::{Deserialize, Serialize};

use super::{CommitId, Delivery, Dependency, FileConflict, Race, TaskId, is_default};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct RoundState {
    pub branch: String,
    pub base: String,
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint: Option<Checkpoint>,
    #[serde(skip_serializing_if = "is_default")]
    pub conversation: Option<Conversation>,
    /// The conversation of the last try at implement that has ended, which a person can open.
    #[serde(skip_serializing_if = "is_default")]
    pub last_conversation: Option<Conversation>,
    /// That try succeeded, so a revision goes on in its conversation.
    #[serde(skip_serializing_if = "is_default")]
    pub revises_in_conversation: bool,
    /// A person's work that no worker has examined yet. The task's next job does that, whatever its phase.
    #[serde(skip_serializing_if = "is_default")]
    pub hand_back: Option<HandBack>,
    #[serde(skip_serializing_if = "is_default")]
    pub handed_back: Option<HandedBack>,
    /// The implement agent's first and latest final messages.
    #[serde(skip_serializing_if = "is_default")]
    pub last_words: Vec<String>,
    /// Retention has removed the round's checkpoint.
    #[serde(skip_serializing_if = "is_default")]
    pub has_expired: bool,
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
    /// The digest of the protected files that a person approved.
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
    /// The task passes through its phases only to merge the newest base and check the result, so no agent runs.
    #[serde(skip_serializing_if = "is_default")]
    pub is_catching_up: bool,
    /// The task's dependencies that are not yet complete.
    #[serde(skip_serializing_if = "is_default")]
    pub awaited: Vec<Dependency>,
    /// The dependency that last blocked the task.
    #[serde(skip_serializing_if = "is_default")]
    pub blocking_dependency: Option<Dependency>,
    #[serde(skip_serializing_if = "is_default")]
    pub conflicts: Vec<FileConflict>,
    #[serde(skip_serializing_if = "is_default")]
    pub ignores_overlap: bool,
    /// The digest of the plan whose files the task holds, or "".
    #[serde(skip_serializing_if = "is_default")]
    pub held_plan: String,
    #[serde(skip_serializing_if = "is_default")]
    pub builds_on: Vec<Delivery>,
    /// The number of the newest reply when a restart began the round.
    #[serde(skip_serializing_if = "is_default")]
    pub replies_at_restart: u32,
    /// The version that the artefact `REVISION_DIFF` starts from.
    #[serde(skip_serializing_if = "is_default")]
    pub revision_start: Option<RevisionStart>,
    #[serde(skip_serializing_if = "is_default")]
    pub race: Option<Race>,
    /// The override of the agent that implements: a candidate's, the winner's, or that of a fresh try.
    #[serde(skip_serializing_if = "is_default")]
    pub agent_choice: Option<AgentChoice>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct RevisionStart {
    pub base_commit: CommitId,
    pub commit: CommitId,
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

/// Why a task returns to implement. Revisions are counted separately for each cause.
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

/// Refers to bytes that a worker has uploaded to the store.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    pub id: i64,
    pub size_bytes: i64,
    pub sha256: String,
    /// The candidate that stores the bytes, if the task has taken them over from one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub holder: Option<TaskId>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    pub pack: Upload,
    pub base_commit: CommitId,
    pub commit: CommitId,
}

/// An agent's saved conversation. It is kept for one try at one phase, which may span several jobs.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Conversation {
    pub transcript: Upload,
    pub agent: String,
    pub recap: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_of_implement: bool,
}

impl Checkpoint {
    pub fn to_proto(&self) -> v1::Checkpoint {
        let (size_bytes, sha256) = (self.pack.size_bytes, self.pack.sha256.clone());
        v1::Checkpoint {
            base_commit: self.base_commit.to_string(),
            commit: self.commit.to_string(),
            size_bytes,
            sha256,
        }
    }
}

impl Conversation {
    pub fn to_proto(&self) -> v1::Conversation {
        let Self { transcript: Upload { size_bytes, sha256, .. }, agent, recap, .. } = self.clone();
        v1::Conversation { agent, recap, size_bytes, sha256, has_finished: false }
    }
}

/// What is kept of a round that a replan or a restart has ended.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct EarlierRound {
    pub round: i32,
    pub branch: String,
    pub base: String,
    pub commit: Option<CommitId>,
    pub checkpoint: Option<Checkpoint>,
    /// The candidate whose work stands for the round's, since the round ended before its race was decided.
    #[serde(default, skip_serializing_if = "is_default")]
    pub candidate: Option<TaskId>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct HandBack {
    pub checkpoint: Checkpoint,
    pub author: String,
    /// The position of the phase that the task returns to if the work is refused.
    pub earlier_phase: usize,
}

/// The newest hand-back that became the round's work.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct HandedBack {
    pub author: String,
    pub commit: CommitId,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Protected {
    /// The paths of the first few protected files.
    pub files: Vec<String>,
    pub count: i32,
    /// A hash of the paths and contents of all the protected files that changed.
    pub digest: String,
}
