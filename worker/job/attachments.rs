//! Puts the task's attachments, and the pictures of an earlier job, where the agent can read them.

use std::fs;

use drover::artefact;

use super::Job;
use crate::worker::{failure::Failure, uplink::retry_while_unavailable};

impl Job<'_> {
    /// The artefact folders must be new, so that no agent can have left a link in them.
    pub(super) async fn download_files(&self) -> Result<(), Failure> {
        for name in self.lease.files.iter().filter(|name| artefact::is_file(name)) {
            let download = retry_while_unavailable(|| async { self.uplink()?.file(&self.id, name).await });
            let download = async { download.await.map_err(|error| error.into_failure(&format!("download {name}"))) };
            let (content, path) = (self.unless_interrupted(download).await?, self.task.root.join("plan").join(name));
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, content)?;
        }
        Ok(())
    }
}
