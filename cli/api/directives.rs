//! Sends each directive to the server through the RPC for its verb.

use drover::{
    directive::{Directive, Verb},
    v1,
};

use super::{Api, ApiError, call, new_request_id};

impl Api {
    /// Resumes a paused task, and retries a blocked one if `may_retry`. Any other task is returned as it is.
    pub async fn continue_task(&self, task: v1::Task, may_retry: bool) -> Result<v1::Task, ApiError> {
        let verb = match task.state() {
            v1::TaskState::Paused => Verb::Resume,
            v1::TaskState::Blocked if may_retry => Verb::Retry,
            _ => return Ok(task),
        };
        self.direct(&task.id, Directive::new(verb), new_request_id()).await
    }

    pub async fn direct(&self, id: &str, directive: Directive, request_id: String) -> Result<v1::Task, ApiError> {
        let (api, id) = (self, id.to_owned());
        let Directive { verb, text, now, approval_digest, decision_digest } = directive;
        macro_rules! send {
            ($method:ident, $request:ident $(, $field:ident)?) => {
                call!(api.tasks.$method(v1::$request { id, request_id, text, decision_digest, $($field)? })).await
            };
        }
        match verb {
            Verb::Approve => send!(approve_task, ApproveTaskRequest, approval_digest),
            Verb::Reply => send!(reply_task, ReplyTaskRequest, now),
            Verb::Proceed => send!(proceed_task, ProceedTaskRequest),
            Verb::Pick => {
                call!(api.tasks.pick_task(v1::PickTaskRequest { id, request_id, candidate: text, decision_digest }))
                    .await
            }
            Verb::Retry => send!(retry_task, RetryTaskRequest),
            Verb::Refine => send!(refine_task, RefineTaskRequest),
            Verb::Replan => send!(replan_task, ReplanTaskRequest),
            Verb::Restart => send!(restart_task, RestartTaskRequest),
            Verb::Pause => send!(pause_task, PauseTaskRequest),
            Verb::Resume => send!(resume_task, ResumeTaskRequest),
            Verb::Cancel => send!(cancel_task, CancelTaskRequest),
        }
    }
}
