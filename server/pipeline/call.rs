//! What the outbox holds. Each call is safe to repeat, and is stored as JSON.

use serde::{Deserialize, Serialize};

use super::{Notification, news::ReviewThread};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Call {
    Notify {
        notification: Box<Notification>,
    },
    #[serde(untagged)]
    Forge(ForgeCall),
}

impl Call {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Notify { .. } => "notify",
            Self::Forge(call) => call.into(),
        }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case", tag = "kind", deny_unknown_fields)]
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
}
