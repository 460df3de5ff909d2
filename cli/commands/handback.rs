//! `handback`: makes a person's work the task's, which goes on at its checks.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail, ensure};
use drover::v1::{HandBackTaskRequest, Task, TaskState};

use super::Globals;
use crate::{
    api::{Api, EventFeed},
    output,
    repo::task_clone::{NEWER_WORK, TaskClone},
};

/// How long the command waits for a worker to examine the work. Every worker may be busy for much longer.
const VERDICT_WAIT: Duration = Duration::from_mins(1);

#[derive(clap::Args)]
pub struct Handback {
    id: String,
    /// The folder that `takeover` or `checkout` made
    dir: PathBuf,
    /// What you did, for later agents. It is also the message of the commit that takes what you left uncommitted
    text: Option<String>,
    /// Your work settles the task's pending replies, so no agent need act on them
    #[arg(long)]
    settles_replies: bool,
}

impl Handback {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let api = globals.target.connect().await?;
        let task = api.task(&self.id).await?;
        let mut clone = TaskClone::open(&self.dir, &task)?;
        let text = self.text.as_deref().map(str::trim).filter(|text| !text.is_empty());
        let staged = clone.commit_all(&text.map_or(drover::references::defuse(&task.title), String::from))?;
        let (id, text, settles_replies) = (task.id.clone(), text.unwrap_or_default().into(), self.settles_replies);
        let request = HandBackTaskRequest { id, round: clone.round(), text, settles_replies, ..Default::default() };
        let sent = send(&api, &task, &mut clone, request, globals).await;
        // What is refused must not stay in the history, from which the person would then have to remove it.
        if let Some(staged) = staged.filter(|_| sent.as_ref().is_err_and(|error| !error.is::<Moved>())) {
            clone.uncommit(&staged)?;
        }
        let task = sent?;
        globals.print(&task, &output::task::status(&task))
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the task has done more since you took it over, and nothing was overwritten. Your changes are committed, and its \
     work is on the branch {NEWER_WORK}: `git merge {NEWER_WORK}`, then hand back again"
)]
struct Moved;

async fn send(
    api: &Api,
    task: &Task,
    clone: &mut TaskClone,
    request: HandBackTaskRequest,
    globals: &Globals,
) -> Result<Task> {
    clone.fetch();
    let mut work = api.work(task, 0).await?;
    if work.round == clone.round() && !clone.is_up_to_date(&work) {
        let mut pack = clone.temporary_file()?;
        work = api.download_work(task, 0, false, &mut pack).await?;
        if let Some(checkpoint) = &work.checkpoint {
            clone.add_newer_work(checkpoint, pack)?;
            bail!(Moved);
        }
    }
    let (checkpoint, pack) = clone.pack(&work)?;
    let (commit, replaces) = (checkpoint.commit.clone(), work.checkpoint.map(|it| it.commit).unwrap_or_default());
    let first = HandBackTaskRequest { replaces, checkpoint: Some(checkpoint), ..request };
    let mut task = api.hand_back(first, pack).await?;
    if !globals.warn_if_no_worker(&task).await.unwrap_or_default() {
        match tokio::time::timeout(VERDICT_WAIT, verdict(api, &task, &commit)).await {
            Ok(Ok(examined)) => task = examined,
            _ => output::note(&format!("A worker has yet to examine the work; see `drover wait {}`", task.id)),
        }
    }
    let reason = task.reason.clone().unwrap_or_default();
    ensure!(task.state() != TaskState::Blocked || reason.code != "HAND_BACK_REFUSED", "{}", reason.message);
    // A worker may yet refuse the work, and the task then has its earlier checkpoint again.
    if task.change.as_ref().is_some_and(|change| change.commit == commit) {
        clone.note_checkpoint(&commit)?;
    }
    Ok(task)
}

async fn verdict(api: &Api, task: &Task, commit: &str) -> Result<Task> {
    let mut events = EventFeed::new(api, &task.id, task.last_event);
    loop {
        events.next().await?;
        let task = api.task(&task.id).await?;
        if task.is_settled() || task.change.as_ref().is_some_and(|change| change.commit == commit) {
            return Ok(task);
        }
    }
}
