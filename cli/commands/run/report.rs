//! The last words of `run`: what came of the task, and what to do next.

use anyhow::Result;
use drover::{artefact, v1::TaskState};

use super::{follow::Rest, resume_command};
use crate::{
    api::Api,
    local::DataFolder,
    output::{self, format},
};

pub fn as_json(rest: &Rest, data: &DataFolder) -> Result<()> {
    if let Some(cause) = &rest.cause {
        output::note(cause);
    }
    if can_go_on(rest) {
        output::note(&format!("Go on with: {}", resume_command(data, &rest.task)));
    }
    output::json(&rest.task)
}

pub async fn as_text(api: &Api, rest: &Rest, data: &DataFolder) -> Result<()> {
    let task = &rest.task;
    let (checks, diff) = (api.checks(task).await?, api.artefact_text(task, artefact::DIFF).await?);
    output::note("");
    match &rest.cause {
        Some(cause) => output::line(&format!("Task {} is {}: {cause}", task.id, output::task::state(task)))?,
        // The server advises `resume`, which starts no worker.
        None if task.state() == TaskState::Paused => {
            output::line(&format!("Task {} is {}, and its work is kept", task.id, output::task::state(task)))?;
        }
        None => output::line(&output::task::status(task))?,
    }
    output::raw(output::task::result(task, checks.as_ref(), diff.as_deref()))?;

    let log = data
        .task_folder(task)
        .map(|folder| folder.join("meta").join(drover::text::RUNNER_LOG))
        .filter(|log| log.exists());
    let mut next = vec![("Log", log.map(|log| log.display().to_string()).unwrap_or_default())];
    if can_go_on(rest) {
        let needs_answer = matches!(task.reason_code(), "OPEN_QUESTIONS" | "AWAITING_APPROVAL" | "PROTECTED_PATH");
        let place = if needs_answer { "  # on a terminal, where it asks you" } else { "" };
        next.push(("Go on", format!("{}{place}", resume_command(data, task))));
    }
    output::raw(format::fields(&next))
}

fn can_go_on(rest: &Rest) -> bool {
    !rest.task.is_delivered() && rest.task.state() != TaskState::Cancelled
}
