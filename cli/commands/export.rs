//! `export`: writes a task's folder without its worktree. The files appear only once all of them have been fetched.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use drover::{
    artefact,
    v1::{ListEventsRequest, Task},
};

use super::Globals;
use crate::{
    api::{Api, LogFeed, all_pages},
    output::{self, NewFolder},
};

/// These logs are never uploaded to the server, so they can only be copied from a worker on this machine.
const RAW_LOGS: [&str; 2] = ["meta/ai-output.jsonl", "meta/ai-stderr.log"];

#[derive(clap::Args)]
pub struct Export {
    id: String,
    /// A folder that is empty or does not exist
    dir: PathBuf,
}

impl Export {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let folder = NewFolder::at(&self.dir)?;
        let api = globals.target.connect().await?;
        let task = api.task(&self.id).await?;
        crate::output::task::note_candidates(&task);
        let on_worker = globals.target.data_behind(&api.url).and_then(|data| data.task_folder(&task));

        let filled = fill(folder.draft(), &api, &task, on_worker).await;
        let dir = filled
            .and_then(|()| folder.finish())
            .with_context(|| format!("cannot export to {}", self.dir.display()))?;
        globals.print(&task, &format!("Wrote task {} to {}", task.id, dir.display()))
    }
}

async fn fill(folder: &Path, api: &Api, task: &Task, on_worker: Option<PathBuf>) -> Result<()> {
    for name in artefact::FOLDERS.into_iter().chain(["meta"]) {
        fs::create_dir(folder.join(name))?;
    }
    let names = task
        .artefacts
        .iter()
        .map(String::as_str)
        .filter(|name| artefact::is_in_folder(name) || artefact::is_file(name));
    for name in names.chain([artefact::DIFF]) {
        if let Some(content) = api.artefact(task, name).await? {
            folder.join(name).parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(folder.join(name), content)?;
        }
    }

    fs::write(folder.join("meta/task.json"), output::to_json(task)?)?;
    let request = ListEventsRequest { task_id: task.id.clone(), ..Default::default() };
    let events = all_pages!(api.tasks.list_events(request).events);
    fs::write(folder.join("meta/events.jsonl"), events.iter().map(output::to_json).collect::<Result<String>>()?)?;

    let (mut log, mut file) =
        (LogFeed::new(api, &task.id, false), File::create(folder.join("meta").join(drover::text::RUNNER_LOG))?);
    while let Some(chunk) = log.next().await? {
        file.write_all(chunk.text.as_bytes())?;
    }
    for (name, source) in on_worker.iter().flat_map(|from| RAW_LOGS.map(|name| (name, from.join(name)))) {
        if source.symlink_metadata().is_ok_and(|source| source.is_file()) {
            fs::copy(source, folder.join(name))?;
        }
    }
    Ok(())
}
