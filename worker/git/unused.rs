//! Removes the clones that nothing uses.

use std::{path::PathBuf, sync::Arc, time::Duration};

use super::Clones;
use crate::worker::data::{self, blocking};

impl Clones {
    /// Removes each clone, damaged or not, that no job is using, has been unused for longer than `keep`, and is not
    /// listed by `of_worktrees`.
    pub async fn remove_unused(&self, keep: Duration, of_worktrees: impl Fn() -> Vec<PathBuf>) {
        for path in data::entries(&self.root) {
            let mut open = self.open.lock().await;
            let has_job = open.get(&path).is_some_and(|clone| Arc::strong_count(clone) > 1);
            if has_job || data::unchanged_for(&path) < keep || of_worktrees().contains(&path) {
                continue;
            }
            open.remove(&path);
            // The clone is renamed first, so that no job finds half a clone or waits for the removal.
            let Ok(Some(aside)) = data::move_aside(&path) else { continue };
            drop(open);
            tracing::info!("removing the unused clone {}", path.display());
            if let Err(cause) = blocking(move || data::remove(&aside)).await {
                tracing::warn!(%cause, "cannot remove the clone {}", path.display());
            }
        }
    }
}
