//! `checkout` and `takeover`: put a task's work, and its agent's conversation, into a person's hands.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use drover::{
    agent_setup::user_folder,
    transcript,
    v1::{AgentKind, TakeOverTaskRequest, Task, Work},
};

use super::Globals;
use crate::{
    api::{Api, call},
    output::{self, NewFolder, format},
    repo::task_clone::TaskClone,
};

#[derive(clap::Args)]
pub struct Destination {
    id: String,
    /// A folder that is empty or does not exist
    dir: PathBuf,
    /// The repository, as this machine reaches it [default: the project's]
    #[arg(long, value_name = "PATH|URL")]
    repo: Option<String>,
}

#[derive(clap::Args)]
pub struct Checkout {
    #[command(flatten)]
    destination: Destination,
    /// An earlier round, which a replan or a restart has ended [default: the current one]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    round: Option<i32>,
}

#[derive(clap::Args)]
pub struct Takeover {
    #[command(flatten)]
    destination: Destination,
}

impl Destination {
    async fn fill(&self, folder: NewFolder, api: &Api, task: &Task, round: i32) -> Result<(PathBuf, Work)> {
        let mut pack = tempfile::tempfile_in(folder.draft())?;
        let work = api.download_work(task, round, false, &mut pack).await?;
        let clone = TaskClone::create(folder.draft(), self.repo.as_deref().unwrap_or(&work.repo), task, &work);
        clone.context("cannot clone the repository, whose address --repo can replace")?.show(&work, pack)?;
        Ok((folder.finish()?, work))
    }
}

impl Checkout {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let folder = NewFolder::at(&self.destination.dir)?;
        let api = globals.target.connect().await?;
        let task = api.task(&self.destination.id).await?;
        let (dir, work) = self.destination.fill(folder, &api, &task, self.round.unwrap_or_default()).await?;
        let what = if work.checkpoint.is_some() { "" } else { ", which has changed nothing," };
        globals.print(&work, &format!("Round {} of task {}{what} is in {}", work.round, task.id, dir.display()))
    }
}

impl Takeover {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let folder = NewFolder::at(&self.destination.dir)?;
        let api = globals.target.connect().await?;
        let task = call!(api.tasks.take_over_task(TakeOverTaskRequest { id: self.destination.id.clone() })).await?;
        let filled = self.destination.fill(folder, &api, &task, 0).await;
        let (dir, work) = filled.with_context(|| format!("task {} is {}", task.id, output::task::state(&task)))?;
        let resume = restore_conversation(&api, &task, &work, &dir).await.unwrap_or_else(|error| {
            output::warning(&format!("cannot give you the agent's conversation: {error:#}"));
            None
        });
        if globals.json {
            let report = serde_json::json!({ "taskId": task.id, "round": work.round, "folder": dir, "resume": resume });
            return output::raw(output::json_line(&report)?);
        }
        let folder = format::shell_word(&dir.to_string_lossy());
        let (hand_back, data) = (format!("handback {} {folder}", task.id), globals.target.data_behind(&api.url));
        let pending = format!("{} not yet acted on; `drover events` has their text", task.pending_replies);
        let none = || "the agent left no conversation that can be opened".to_owned();
        output::raw(format::fields(&[
            ("Task", format!("{}: {}", task.id, task.title)),
            ("State", output::task::state(&task)),
            ("Folder", dir.display().to_string()),
            ("Resume", resume.map_or_else(none, |resume| format!("cd {folder} && {resume}"))),
            ("Replies", if task.pending_replies > 0 { pending } else { String::new() }),
            ("When done", data.map_or(format!("drover {hand_back}"), |data| data.command(&hand_back))),
        ]))
    }
}

/// Puts the conversation among the user's own, and returns the command that opens it in `dir`.
async fn restore_conversation(api: &Api, task: &Task, work: &Work, dir: &Path) -> Result<Option<String>> {
    let kind = match work.conversation.as_ref().and_then(|conversation| conversation.agent.split(':').next()) {
        Some("claude") => AgentKind::Claude,
        Some("codex") => AgentKind::Codex,
        _ => return Ok(None),
    };
    let (folder, mut copy) = (user_folder(kind).context("HOME is not set")?, tempfile::tempfile_in(dir)?);
    api.download_work(task, 0, true, &mut copy).await?;
    if kind == AgentKind::Codex {
        let session = transcript::restore(&copy, |session| transcript::codex_path(&folder.join("sessions"), session))?;
        // Without a folder, Codex would offer the worker's.
        return Ok(Some(format!("codex resume --cd . {session}")));
    }
    // Claude Code names a project's folder after its path, and cuts a long name.
    let project = dir.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let session =
        transcript::restore(&copy, |session| folder.join(format!("projects/{project:.200}/{session}.jsonl")))?;
    // With the snapshot on, Claude Code would keep the worker's system prompt, which names the worker's folder.
    Ok(Some(format!("claude --resume {session} --system-prompt-snapshot off")))
}
