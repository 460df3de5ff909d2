//! Why a task is not running, and what to do about it.

use serde::{Deserialize, Serialize};

use super::{Status, Task, TaskId, Wait};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Reason {
    pub code: Code,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize, strum::Display, strum::VariantNames)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    AwaitingApproval,
    AwaitingMerge,
    TooManyPulls,
    OpenQuestions,
    TriesSpent,
    NoChange,
    ChecksFailed,
    ReviewUnmet,
    CiFailed,
    RevisionsSpent,
    ForgeFailed,
    ProtectedPath,
    PushRejected,
    BranchMoved,
    BudgetSpent,
    ProjectBudgetSpent,
    RepositoryUnusable,
    BaseMissing,
    JobsSpent,
    NoProgress,
    SettingsInvalid,
    Paused,
    Cancelled,
}

impl Reason {
    /// `what` happened, followed by the remedy that goes with `code`.
    pub fn new(code: Code, what: &str, task: TaskId) -> Self {
        Self { code, message: format!("{}\n{}", what.trim_end(), code.remedy(task)) }
    }
}

impl Code {
    fn remedy(self, id: TaskId) -> String {
        let then_retry = |first: &str| format!("{first}, then `drover retry {id}`.");
        match self {
            Self::AwaitingApproval => format!(
                "Read it with `drover plan show {id}`; then `drover approve {id}`, or `drover reply {id} TEXT` for another."
            ),
            Self::AwaitingMerge => format!("Merge it, review it, or ask for more with `drover reply {id} TEXT`."),
            Self::TooManyPulls => "Merge or close one (see `drover list`), or raise `forge.max_open_pulls`.".into(),
            Self::ForgeFailed => then_retry("The work is kept. Mend what `drover doctor` finds"),
            Self::ProtectedPath => format!(
                "Nothing is pushed. Read `drover diff {id}`; then `drover approve {id}`, or `drover reply {id} TEXT`."
            ),
            Self::OpenQuestions => format!("Answer with `drover reply {id} TEXT`."),
            Self::NoChange => format!("Say what to change with `drover reply {id} TEXT`, or `drover cancel {id}`."),
            Self::TriesSpent | Self::JobsSpent | Self::NoProgress => then_retry(&format!("See `drover logs {id}`")),
            Self::ChecksFailed | Self::ReviewUnmet | Self::CiFailed | Self::RevisionsSpent => format!(
                "Guide the agent with `drover reply {id} TEXT`, give it more tries with `drover retry {id}`, \
                 or start over with `drover replan {id}`."
            ),
            Self::PushRejected => then_retry(
                "The work is kept. A token needs write access to the code: `contents` on GitHub, \
                 `write:repository` on Gitea. Let the remote accept the push",
            ),
            Self::BranchMoved => then_retry("Wait until the branch is left alone"),
            Self::BudgetSpent => then_retry("The work is kept. Raise `limits.task_usd`"),
            Self::ProjectBudgetSpent => then_retry("The work is kept. Raise the cap or wait for its period to end"),
            Self::RepositoryUnusable => then_retry("Mend the project's repository or the worker's access to it"),
            Self::BaseMissing => {
                format!("Restore it and `drover retry {id}`, or set another `base` and `drover restart {id}`.")
            }
            Self::SettingsInvalid => then_retry("Mend the project's settings"),
            Self::Paused => format!("Go on with `drover resume {id}`."),
            Self::Cancelled => format!("Begin again with `drover restart {id}`."),
        }
    }
}

impl Task {
    /// Absent for a queued task too: why that is not running depends on the fleet.
    pub fn reason(&self) -> Option<Reason> {
        let reason = |code, what: &str| Some(Reason::new(code, what, self.id));
        match &self.status {
            Status::Complete => None,
            Status::Cancelled => reason(Code::Cancelled, "The task was cancelled."),
            _ if self.paused => reason(Code::Paused, "The task is paused, and its work is kept."),
            Status::Queued { .. } | Status::Running(_) | Status::Opening => None,
            Status::Waiting(Wait::Merge) => reason(Code::AwaitingMerge, "The pull request awaits its merge."),
            Status::Waiting(Wait::Room) => {
                reason(Code::TooManyPulls, "The project is at its cap on open pull requests.")
            }
            Status::Waiting(Wait::Approval) => reason(Code::AwaitingApproval, "The plan awaits approval."),
            Status::Blocked(reason) => Some(reason.clone()),
        }
    }
}
