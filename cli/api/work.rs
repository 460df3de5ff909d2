//! Moves a task's work between the server and a file, one part in memory at a time.

use std::{
    fs::File,
    io::{Seek, Write},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use drover::{
    checkpoint,
    v1::{DownloadWorkRequest, HandBackTaskRequest, Task, Work},
};

use super::{Api, call};

/// A running task may replace its work during a download.
const TRIES: usize = 3;

impl Api {
    /// Describes a round's work, without its bytes. Round 0 is the current one.
    pub async fn work(&self, task: &Task, round: i32) -> Result<Work> {
        let request = DownloadWorkRequest { task_id: task.id.clone(), round, conversation: false };
        let first = call!(self.tasks.download_work(request)).await?.message().await.map_err(|it| self.explain(&it))?;
        first.and_then(|first| first.work).context("the server sent no work")
    }

    /// Fills `file` with a round's checkpoint, or with its conversation.
    pub async fn download_work(&self, task: &Task, round: i32, conversation: bool, file: &mut File) -> Result<Work> {
        for _ in 0..TRIES {
            file.set_len(0).and_then(|()| file.rewind())?;
            let request = DownloadWorkRequest { task_id: task.id.clone(), round, conversation };
            let (mut parts, mut work) = (call!(self.tasks.download_work(request)).await?, Work::default());
            while let Some(part) = parts.message().await.map_err(|status| self.explain(&status))? {
                work = part.work.unwrap_or(work);
                file.write_all(&part.data)?;
            }
            let expected = match conversation {
                true => work.conversation.clone().map(|it| (it.size_bytes, it.sha256)),
                false => work.checkpoint.clone().map(|it| (it.size_bytes, it.sha256)),
            };
            if expected.is_none() || expected == Some(checkpoint::measure(file)?) {
                return Ok(work);
            }
        }
        bail!("the download does not match its digest; pause the task with `drover pause {}`, and try again", task.id)
    }

    /// `first` describes the `pack`.
    pub async fn hand_back(&self, first: HandBackTaskRequest, pack: File) -> Result<Task> {
        let (size, pack) = (first.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.size_bytes), Arc::new(pack));
        let sent = self.retrying(|| {
            let (mut tasks, mut first) = (self.tasks.clone(), first.clone());
            let parts = checkpoint::parts(pack.clone(), size);
            let parts = parts.map(move |data| HandBackTaskRequest { data, ..std::mem::take(&mut first) });
            async move { tasks.hand_back_task(tokio_stream::iter(parts)).await }
        });
        Ok(sent.await?)
    }
}
