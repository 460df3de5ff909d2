//! Converts a request to a `Submission`. The API checked the request, either just now or when its schedule was added.

use std::collections::BTreeSet;

use drover::{
    artefact::{SubmittedPlan, ValidationErrors},
    v1,
};

use super::Submission;
use crate::server::model::{Attachment, Dependency, TaskId};

impl Submission {
    pub fn from_request(request: v1::CreateTaskRequest, author: String) -> Result<Self, ValidationErrors> {
        let v1::CreateTaskRequest {
            project,
            title,
            body,
            request_id,
            plan,
            quick,
            base,
            model,
            race,
            priority,
            after,
            attachments,
            ..
        } = request;
        let after: BTreeSet<TaskId> = after.iter().filter_map(|id| id.parse().ok()).map(TaskId).collect();
        let after = after.into_iter().map(Dependency::Task).collect();
        let plan = if plan.is_empty() { None } else { Some((SubmittedPlan::parse(&plan)?, plan)) };
        let attachment =
            |v1::Artefact { name, content }| Attachment { name, source: String::new(), content: Ok(content) };
        Ok(Submission {
            attachments: attachments.into_iter().map(attachment).collect(),
            project,
            title,
            body,
            author,
            request_id,
            after,
            priority,
            quick,
            base,
            model,
            race,
            plan,
            ..Submission::default()
        })
    }
}
