//! Decides when to send a notification about a task, and what it says.

use drover::{settings::Occasion, text};

use super::Transition;
use crate::server::model::{Call, Effect, Notification, Pull, Status, Task, Wait};

const LONGEST_MESSAGE: usize = 8 * 1024;

/// Ignores the pause flag, so that resuming a task does not repeat its notification.
fn occasion(task: &Task) -> Option<Occasion> {
    match task.status {
        _ if task.candidacy.is_some() => None,
        Status::Blocked(_) => Some(Occasion::Blocked),
        Status::Waiting(Wait::Approval) => Some(Occasion::AwaitingApproval),
        // Until CI is green, the pull request is a draft and needs nobody's attention.
        Status::Waiting(Wait::Merge) if task.pull.as_ref().is_some_and(Pull::is_green) => Some(Occasion::AwaitingMerge),
        Status::Complete => Some(Occasion::Complete),
        Status::Cancelled => Some(Occasion::Cancelled),
        _ => None,
    }
}

impl Transition<'_> {
    /// Asks for a notification if the task has come to an occasion since `before`.
    pub(super) fn notify(&mut self, before: Option<&Task>) {
        let (Some(settings), task) = (&self.context.settings.notify, &self.task) else { return };
        let Some(now) = occasion(task).filter(|now| settings.on.contains(now)) else { return };
        if before.is_some_and(|before| occasion(before) == Some(now) && before.status == task.status) {
            return;
        }
        let plain = |words: &str| text::cut(&text::printable(words), LONGEST_MESSAGE).into_owned();
        let reason = task.reason();
        let notification = Box::new(Notification {
            occasion: now,
            time: self.context.now,
            task: task.id,
            title: plain(&task.title),
            author: plain(&task.author),
            round: task.round,
            phase: task.phase().name.clone(),
            code: reason.as_ref().map(|reason| reason.code.to_string()),
            message: reason.map(|reason| plain(&reason.message)),
            branch: task.work.branch.clone(),
            issue_url: task.issue.as_ref().map(|issue| issue.url.clone()),
            pr_url: task.pull.as_ref().map(|pull| pull.url.clone()),
            cost_usd: task.spend.cost_usd,
        });
        self.effects.push(Effect::Call { round: self.task.round, call: Call::Notify { notification } });
    }

    pub(super) fn note_failed_notification(&mut self, occasion: Occasion, why: &str) {
        let what = format!("The notification was not delivered: {why}");
        self.record("notification_failed", what).with("occasion", occasion);
    }
}
