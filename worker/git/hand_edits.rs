//! Notices what a person changes in a task's worktree between two jobs, which the next reset would undo.

use std::{
    ffi::OsStr,
    fs::File,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::atomic::Ordering,
};

use super::{Result, Worktree, command::entries};
use crate::worker::data::{self, TaskFolder};

/// The file that is made when a job leaves the worktree, and removed when the next one opens it.
const IDLE_MARK: &str = "idle";

impl Worktree {
    /// Keeps an earlier mark, since a job that never opened the worktree has not looked at it.
    pub fn note_idle(task: &TaskFolder) {
        if task.tree().exists() {
            drop(File::create_new(task.state.join(IDLE_MARK)));
        }
    }

    pub fn note_in_use(&self) -> Result<()> {
        Ok(data::remove(&self.state.join(IDLE_MARK))?)
    }

    /// Returns the unignored files that have been written or removed since the last job ended.
    pub async fn edited_by_hand(&self) -> Vec<PathBuf> {
        let changed = |path: &Path| path.symlink_metadata().ok().map(|found| data::change_time(&found));
        let Some(idle) = changed(&self.state.join(IDLE_MARK)) else { return Vec::new() };
        if self.matches_index().await.unwrap_or_default() {
            self.was_just_scanned.store(true, Ordering::Relaxed);
            return Vec::new();
        }
        // A damaged index shows nothing, and the next reset replaces it.
        let mut files = self.differing_files().await.unwrap_or_default();
        // The time of a removal is that of the nearest folder.
        files.retain(|path| self.tree.join(path).ancestors().find_map(changed).is_some_and(|time| time > idle));
        files
    }

    /// Lists the unignored files that are new, or whose size or times differ from the worker's index.
    pub(super) async fn differing_files(&self) -> Result<Vec<PathBuf>> {
        let list = async |command: &[&str]| self.git(&self.index())?.streaming().args(command).run().await;
        // `ls-files --modified` would enter submodules, whose `.git` folders an agent controls.
        let (new, changed) = tokio::try_join!(
            list(&["ls-files", "-z", "--others", "--exclude-standard"]),
            list(&["diff-files", "-z", "--name-only", "--ignore-submodules"])
        )?;
        Ok(entries(&new).chain(entries(&changed)).map(|path| OsStr::from_bytes(path).into()).collect())
    }
}
