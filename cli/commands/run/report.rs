//! The final report of `run`: the task's result, and what to do next.

use anyhow::Result;
use drover::{artefact, v1::TaskState};

use super::{follow::StoppedTask, resume_command};
use crate::{
    api::Api,
    local::DataFolder,
    output::{self, format},
};

pub fn as_json(stopped: &StoppedTask, data: &DataFolder) -> Result<()> {
    if let Some(cause) = &stopped.cause {
        output::note(cause);
    }
    if can_resume(stopped) {
        output::note(&format!("Go on with: {}", resume_command(data, &stopped.task)));
    }
    output::json(&stopped.task)
}

pub async fn as_text(api: &Api, stopped: &StoppedTask, data: &DataFolder) -> Result<()> {
    let task = &stopped.task;
    let (checks, diff) = (api.checks(task).await?, api.artefact_text(task, artefact::DIFF).await?);
    output::note("");
    match &stopped.cause {
        Some(cause) => output::line(&format!("Task {} is {}: {cause}", task.id, output::task::state(task)))?,
        // The server's message is not shown, because it advises `resume`, which starts no worker.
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
    if can_resume(stopped) {
        let needs_answer = matches!(task.reason_code(), "OPEN_QUESTIONS" | "AWAITING_APPROVAL" | "PROTECTED_PATH");
        let place = if needs_answer { "  # on a terminal, where it asks you" } else { "" };
        next.push(("Go on", format!("{}{place}", resume_command(data, task))));
    }
    output::raw(format::fields(&next))
}

fn can_resume(stopped: &StoppedTask) -> bool {
    !stopped.task.is_delivered() && stopped.task.state() != TaskState::Cancelled
}
