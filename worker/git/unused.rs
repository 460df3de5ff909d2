//! Removes the clones that nothing uses.

use std::{fs, path::Path, sync::Arc, time::Duration};

use super::Clones;
use crate::data::{self, blocking};

impl Clones {
    /// Removes the clones, damaged ones too, that have no worktree and no job and were last used longer ago than `keep`.
    pub async fn remove_unused(&self, keep: Duration) {
        for path in data::entries(&self.root) {
            let mut open = self.open.lock().await;
            let has_job = open.get(&path).is_some_and(|clone| Arc::strong_count(clone) > 1);
            if has_job || has_worktree(&path) || data::unchanged_for(&path) < keep {
                continue;
            }
            open.remove(&path);
            // No job may find half a clone, or wait for its removal.
            let Ok(Some(aside)) = data::move_aside(&path) else { continue };
            drop(open);
            tracing::info!("removing the unused clone {}", path.display());
            if let Err(cause) = blocking(move || data::remove(&aside)).await {
                tracing::warn!(%cause, "cannot remove the clone {}", path.display());
            }
        }
    }
}

fn has_worktree(clone: &Path) -> bool {
    !data::is_aside(clone) && fs::read_dir(clone.join("view/worktrees")).is_ok_and(|mut found| found.next().is_some())
}
