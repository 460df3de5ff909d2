//! Sends each directive to the server through the RPC for its verb.

use drover::{
    directive::{Directive, Verb},
    v1,
};

use super::{Api, ApiError, call};

impl Api {
    pub async fn direct(&self, id: &str, directive: Directive, request_id: String) -> Result<v1::Task, ApiError> {
        let (api, id, Directive { verb, text, now, approval_digest }) = (self, id.to_owned(), directive);
        match verb {
            Verb::Approve => {
                call!(api.tasks.approve_task(v1::ApproveTaskRequest { id, request_id, text, approval_digest })).await
            }
            Verb::Reply => call!(api.tasks.reply_task(v1::ReplyTaskRequest { id, request_id, text, now })).await,
            Verb::Proceed => call!(api.tasks.proceed_task(v1::ProceedTaskRequest { id, request_id, text })).await,
            Verb::Retry => call!(api.tasks.retry_task(v1::RetryTaskRequest { id, request_id, text })).await,
            Verb::Refine => call!(api.tasks.refine_task(v1::RefineTaskRequest { id, request_id, text })).await,
            Verb::Replan => call!(api.tasks.replan_task(v1::ReplanTaskRequest { id, request_id, text })).await,
            Verb::Restart => call!(api.tasks.restart_task(v1::RestartTaskRequest { id, request_id, text })).await,
            Verb::Pause => call!(api.tasks.pause_task(v1::PauseTaskRequest { id, request_id, text })).await,
            Verb::Resume => call!(api.tasks.resume_task(v1::ResumeTaskRequest { id, request_id, text })).await,
            Verb::Cancel => call!(api.tasks.cancel_task(v1::CancelTaskRequest { id, request_id, text })).await,
        }
    }
}
