//! What to do about each reason, in words for a client that has a button for each directive.

use crate::server::model::{Code, TaskId};

/// Returns Markdown. It names a command only for what no directive does.
pub fn advice(code: Code, id: TaskId) -> String {
    match code {
        Code::AwaitingApproval => "Read it, then approve it or reply to get another.",
        Code::AwaitingMerge => "Merge it, review it, or reply to ask for more.",
        Code::AwaitingDependency | Code::AwaitingOverlap => {
            "It goes on by itself. Proceed to start now, without that work."
        }
        Code::DependencyCancelled => "Restart that task and retry this one, or proceed without it.",
        Code::DependencyCycle => "Proceed to let this task go first.",
        Code::DeliveryUnusable => {
            "Merge that work into the base and retry. After a squash, or to start from the base alone, proceed."
        }
        Code::AwaitingAllowance => {
            "It goes on by itself. To run more jobs at once, raise that cap or lower `limits.task_usd`."
        }
        Code::TooManyPulls => "End one of the tasks under way, or raise `forge.max_open_pulls`.",
        Code::ForgeFailed => "The work is kept. Fix what the project's report finds, then retry.",
        Code::ProtectedPath => "Nothing is pushed. Read the diff, then approve or reply.",
        Code::OpenQuestions => "It goes on when you answer.",
        Code::NoChange => "Reply to say what to change, or cancel the task.",
        Code::TriesSpent | Code::JobsSpent | Code::NoProgress => "Read the log, then retry.",
        Code::ChecksFailed | Code::ReviewUnmet | Code::CiFailed | Code::RevisionsSpent => {
            return format!(
                "Reply to guide the agent, retry to give it more tries, or replan to start over. To finish it \
                 yourself, run `drover takeover {id} DIR`."
            );
        }
        Code::RaceFailed => {
            "Their work is kept. Reply to guide them, retry to give them more tries, pick one to go on with, or replan."
        }
        Code::SetupFailed | Code::CheckCannotStart => {
            "Install what is missing on the worker, or fix the project's `setup` or `checks`. Then retry."
        }
        Code::PushRejected => {
            "Any work is kept. Let the remote accept the push and retry, or reply to have the agent take out what the \
             remote objects to."
        }
        Code::BranchMoved => "Wait until the branch is left alone, then retry.",
        Code::BudgetSpent => "The work is kept. Raise that limit, then retry.",
        Code::ProjectBudgetSpent => "The work is kept. Raise the cap or wait for its period to end, then retry.",
        Code::RepositoryUnusable => "Fix the project's repository or the worker's access to it, then retry.",
        Code::BaseMissing => "Restore it and retry, or submit the task again with another base branch.",
        Code::SettingsInvalid => "Fix the project's settings, then retry.",
        Code::HandBackRefused => {
            return format!(
                "The task keeps its earlier work. Correct the folder and run `drover handback {id} DIR` again, or \
                 retry to go on without it."
            );
        }
        Code::Paused | Code::Cancelled => "",
    }
    .into()
}
