//! What a forge tells the pipeline, and what the pipeline remembers of it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ForgeCall, Pull};

#[derive(Clone, Debug)]
pub enum News {
    /// The round's pull request is open, and describes `commit`.
    Published {
        round: i32,
        commit: String,
        pull: Pull,
    },
    /// The outbox has given up on a call.
    CallFailed {
        round: i32,
        call: ForgeCall,
        why: String,
    },
    /// The pull request is no draft now.
    MadeReady {
        number: i32,
    },
    /// The forge will not merge `commit` as things stand, as for want of an approval.
    MergeRefused {
        commit: String,
        why: String,
    },
    Pull(PullNews),
    PullEnded {
        number: i32,
        was_merged: bool,
    },
    IssueClosed {
        by: String,
        time: Timestamp,
    },
    /// An issue that the task depends on is closed.
    DependencyClosed(i32),
}

/// An open pull request as it stood at one look. The same news twice changes nothing.
#[derive(Clone, Debug, Default)]
pub struct PullNews {
    pub number: i32,
    /// The delivered commit that `ci` is about.
    pub commit: String,
    pub head_commit: String,
    pub base_commit: String,
    pub ci: CiNews,
    /// Absent if the forge cannot tell.
    pub has_conflict: Option<bool>,
    /// The reviews that the task had not seen.
    pub reviews: Vec<ReviewNews>,
    /// Someone with write access has asked for changes, and not approved since.
    pub is_objected_to: bool,
    /// Someone with write access has approved `commit`.
    pub is_approved: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum CiNews {
    #[default]
    NoChecks,
    /// There are checks, and none of them ran.
    Skipped,
    Pending,
    Passed,
    /// With the failed checks' names and the ends of their logs.
    Failed(String),
}

/// One that asks for nothing has no text and no thread.
#[derive(Clone, Debug, Default)]
pub struct ReviewNews {
    pub id: i64,
    pub author: String,
    pub text: String,
    pub threads: Vec<(ReviewThread, String)>,
}

/// Where an inline comment stands.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ReviewThread {
    /// Of the comment that opened it.
    pub id: i64,
    pub path: String,
    /// In the new file, or if negative in the old one. 0 for the file as a whole.
    pub line: i64,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Issue {
    pub number: i32,
    pub url: String,
}

/// A round's dealings with its pull request.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Watch {
    /// The commit that the pull request last described, and since when.
    pub commit: String,
    pub publish_time: Timestamp,
    pub ci: Ci,
    /// Once a commit has had checks, one without any is never taken for green.
    pub has_ci: bool,
    /// The pull request was marked ready for `commit`.
    pub is_ready: bool,
    /// When it first stopped being a draft, which may start checks that skip drafts.
    pub ready_time: Option<Timestamp>,
    /// What the forge last said as it refused to merge `commit`.
    pub merge_refusal: String,
    /// Why `auto_merge` does not ask for that.
    pub obstacle: Option<Obstacle>,
    /// The failure of CI on `commit` has been back to implement.
    pub ci_was_handled: bool,
    /// The base commit whose conflict with `commit` has been back to implement.
    pub conflict_handled: String,
    /// The next commit is to hold the newest base.
    pub merge_base: bool,
    pub reviews_seen: BTreeSet<i64>,
    /// Inline comments that are owed an answer.
    pub threads: Vec<OwedAnswer>,
    /// What implement has said since the pull request last changed.
    pub last_words: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    #[strum(to_string = "someone has pushed a commit that drover has not checked")]
    ForeignHead,
    #[strum(to_string = "it still conflicts with its base")]
    Conflict,
    #[strum(to_string = "neither CI nor a check of the project's has passed on it")]
    Unchecked,
    #[strum(
        to_string = "its tests may have been weakened; read the evidence, then approve the task or the pull request"
    )]
    TestsWeakened,
}

impl Watch {
    /// Why the pull request is not merged by itself, if that needs a person.
    pub fn why_unmerged(&self) -> Option<String> {
        match self.obstacle {
            Some(obstacle) => Some(format!("Drover does not merge the pull request, since {obstacle}.")),
            None if self.merge_refusal.is_empty() => None,
            None => Some(format!("The forge refuses the merge: {}", self.merge_refusal)),
        }
    }

    /// The last thing that drover did which may start a check.
    pub fn last_trigger(&self) -> Timestamp {
        self.publish_time.max(self.ready_time.unwrap_or_default())
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct OwedAnswer {
    pub thread: ReviewThread,
    pub answer: String,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Ci {
    #[default]
    Pending,
    Passed,
    Failed,
    Absent,
}
