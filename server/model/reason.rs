//! Why a task is not running, and what to do about it.

use serde::{Deserialize, Serialize};

use super::{Candidacy, Pull, Status, Task, TaskId, Wait};

pub struct Reason {
    pub code: Code,
    /// What happened, followed by the remedy that goes with `code`.
    pub message: String,
    /// What happened.
    pub summary: String,
}

/// Why a task is blocked. The remedy is not stored, so that a later release can give a better one.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Block {
    pub code: Code,
    pub what: String,
}

#[derive(
    Clone, Copy, Debug, Deserialize, PartialEq, Serialize, strum::Display, strum::VariantArray, strum::VariantNames,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    AwaitingApproval,
    AwaitingMerge,
    AwaitingDependency,
    AwaitingOverlap,
    AwaitingAllowance,
    TooManyPulls,
    DependencyCancelled,
    DependencyCycle,
    DeliveryUnusable,
    OpenQuestions,
    TriesSpent,
    NoChange,
    ChecksFailed,
    SetupFailed,
    CheckCannotStart,
    ReviewUnmet,
    CiFailed,
    RevisionsSpent,
    RaceFailed,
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
    HandBackRefused,
    Paused,
    Cancelled,
}

impl Code {
    /// Whether another task is in the way, which `proceed` overrides.
    pub fn concerns_others(self) -> bool {
        matches!(
            self,
            Self::AwaitingDependency
                | Self::AwaitingOverlap
                | Self::DependencyCancelled
                | Self::DependencyCycle
                | Self::DeliveryUnusable
        )
    }

    /// Whether the reason quotes what a program printed.
    pub fn shows_output(self) -> bool {
        matches!(self, Self::ChecksFailed | Self::SetupFailed | Self::CheckCannotStart)
    }

    fn remedy(self, id: TaskId) -> String {
        let then_retry = |first: &str| format!("{first}, then `drover retry {id}`.");
        match self {
            Self::AwaitingApproval => format!(
                "Read it with `drover plan show {id}`; then `drover approve {id}`, or `drover reply {id} TEXT` for another."
            ),
            Self::AwaitingMerge => format!("Merge it, review it, or ask for more with `drover reply {id} TEXT`."),
            Self::AwaitingDependency | Self::AwaitingOverlap => {
                format!("It goes on by itself. To start now, without that work, use `drover proceed {id}`.")
            }
            Self::DependencyCancelled => {
                format!("Restart that task and `drover retry {id}`, or go on without it with `drover proceed {id}`.")
            }
            Self::DependencyCycle => format!("Let this task go first with `drover proceed {id}`."),
            Self::DeliveryUnusable => format!(
                "Merge that work into the base and `drover retry {id}`. After a squash, or to start from the base alone, use `drover proceed {id}`."
            ),
            Self::AwaitingAllowance => {
                "It goes on by itself. To run more jobs at once, raise that cap or lower `limits.task_usd`.".into()
            }
            Self::TooManyPulls => {
                "End one of the tasks under way (see `drover list`), or raise `forge.max_open_pulls`.".into()
            }
            Self::ForgeFailed => then_retry("The work is kept. Fix what `drover doctor` finds"),
            Self::ProtectedPath => format!(
                "Nothing is pushed. Read `drover diff {id}`; then `drover approve {id}`, or `drover reply {id} TEXT`."
            ),
            Self::OpenQuestions => format!("Answer with `drover reply {id} TEXT`."),
            Self::NoChange => format!("Say what to change with `drover reply {id} TEXT`, or `drover cancel {id}`."),
            Self::TriesSpent | Self::JobsSpent | Self::NoProgress => then_retry(&format!("See `drover logs {id}`")),
            Self::ChecksFailed | Self::ReviewUnmet | Self::CiFailed | Self::RevisionsSpent => format!(
                "Guide the agent with `drover reply {id} TEXT`, give it more tries with `drover retry {id}`, \
                 finish it yourself with `drover takeover {id} DIR`, or start over with `drover replan {id}`."
            ),
            Self::RaceFailed => format!(
                "Their work is kept; see `drover show {id}`. Guide them with `drover reply {id} TEXT`, give them more \
                 tries with `drover retry {id}`, go on with one alone with `drover pick {id} N`, or `drover replan {id}`."
            ),
            Self::SetupFailed | Self::CheckCannotStart => then_retry(
                "Install what is missing on the worker, or fix `setup` or `checks` (`drover doctor` tries them)",
            ),
            Self::PushRejected => format!(
                "Any work is kept. Let the remote accept the push and `drover retry {id}`, or have the agent take out \
                 what the remote objects to with `drover reply {id} TEXT`."
            ),
            Self::BranchMoved => then_retry("Wait until the branch is left alone"),
            Self::BudgetSpent => then_retry("The work is kept. Raise that limit"),
            Self::ProjectBudgetSpent => then_retry("The work is kept. Raise the cap or wait for its period to end"),
            Self::RepositoryUnusable => then_retry("Fix the project's repository or the worker's access to it"),
            Self::BaseMissing => {
                format!("Restore it and `drover retry {id}`, or submit the task again with another `--base`.")
            }
            Self::SettingsInvalid => then_retry("Fix the project's settings"),
            Self::HandBackRefused => format!(
                "The task keeps its earlier work. Correct the folder and `drover handback {id} DIR` again, or go on \
                 without it with `drover retry {id}`."
            ),
            Self::Paused => format!("Go on with `drover resume {id}`."),
            Self::Cancelled => format!("Begin again with `drover restart {id}`."),
        }
    }
}

impl Task {
    /// Returns why the task is stopped. A queued task has no reason here, because its reason depends on the fleet.
    pub fn reason(&self) -> Option<Reason> {
        let reason = |code: Code, what: &str| {
            let aside = match self.work.set_aside.as_str() {
                "" => String::new(),
                place => format!("\nWork that no checkpoint holds is kept in {place}."),
            };
            let summary = format!("{}{aside}", what.trim_end());
            let remedy = self.candidate_notice().unwrap_or_else(|| code.remedy(self.id));
            Some(Reason { code, message: format!("{summary}\n{remedy}"), summary })
        };
        match &self.status {
            Status::Complete => None,
            Status::Cancelled if self.candidacy.is_some() => reason(Code::Cancelled, "Its race went on without it."),
            Status::Cancelled => reason(Code::Cancelled, "The task was cancelled."),
            _ if self.paused && !self.work.stop_error.is_empty() => {
                let what = "The task is paused. Its job did not stop cleanly, so it goes on from the last checkpoint";
                reason(Code::Paused, &format!("{what}: {}", self.work.stop_error))
            }
            _ if self.paused => reason(Code::Paused, "The task is paused, and its work is kept."),
            Status::Queued { .. } | Status::Running(_) | Status::Racing | Status::Opening => None,
            Status::Waiting(wait) => {
                let (code, what) = self.why_waiting(*wait);
                reason(code, &what)
            }
            Status::Blocked(block) => reason(block.code, &block.what),
        }
    }

    /// Sends people who want to steer a candidate to its parent.
    pub fn candidate_notice(&self) -> Option<String> {
        let Candidacy { parent, number, .. } = self.candidacy.as_ref()?;
        Some(format!(
            "It is candidate {number} of task {parent}, which takes the directives; see `drover show {parent}`."
        ))
    }

    pub fn why_waiting(&self, wait: Wait) -> (Code, String) {
        match wait {
            Wait::Merge => {
                let place = self.queue_entry().map(|entry| match (entry.place, entry.is_on_host) {
                    (0, _) => "The pull request is joining the merge queue.".into(),
                    (place, true) => format!("The pull request is number {place} in the forge's merge queue."),
                    (place, false) => format!("The pull request is number {place} in the merge queue."),
                });
                let why = place.or_else(|| self.pull.as_ref().and_then(Pull::why_unmerged));
                let why = why.unwrap_or_else(|| "The pull request awaits its merge.".into());
                let ci = self.pull.as_ref().and_then(Pull::awaited_ci);
                (Code::AwaitingMerge, ci.map_or(why.clone(), |ci| format!("{why} {ci}")))
            }
            Wait::PullCapacity => (Code::TooManyPulls, "The project is at its cap on open pull requests.".into()),
            Wait::Allowance => (
                Code::AwaitingAllowance,
                "Running jobs have reserved what is left of the project's cap on spend (`limits.day_usd` or `limits.month_usd`).".into(),
            ),
            Wait::Approval => (Code::AwaitingApproval, "The plan awaits approval.".into()),
            Wait::Dependencies => {
                let awaited: Vec<String> = self.work.awaited.iter().map(|it| self.name_of(*it)).collect();
                (Code::AwaitingDependency, format!("It waits for {}.", awaited.join(", ")))
            }
            Wait::Overlap => {
                let conflicts = self.work.conflicts.iter();
                let conflicts: Vec<String> =
                    conflicts.map(|conflict| format!("task {}, which also changes {}", conflict.task, conflict.path)).collect();
                (Code::AwaitingOverlap, format!("It waits for {}.", drover::text::printable(&conflicts.join("; "))))
            }
        }
    }
}
