//! Keeps files that no checkpoint could hold out of snapshots, so that the rest of the work is still stored.

use std::{
    cmp::Reverse, collections::BTreeSet, ffi::OsStr, fmt, fs, os::unix::ffi::OsStrExt, path::PathBuf,
    sync::atomic::Ordering, time::Duration,
};

use bytesize::ByteSize;
use drover::limits;

use super::{GitError, Result, Worktree};
use crate::worker::data;

/// The changed files may fill this much of a checkpoint. The rest is for the round's earlier commits.
const ROOM: u64 = limits::CHECKPOINT as u64 / 8 * 7;
/// A smaller file may be source, and is never left out.
const SMALLEST_LEFT_OUT: u64 = 16 << 20;
/// Git cannot store `ROOM` bytes in this time, so a quicker `git add` spares a second scan of the worktree.
const QUICK_ADD: Duration = Duration::from_millis(300);

pub struct LargeFile {
    pub(super) path: PathBuf,
    size: u64,
}

impl fmt::Display for LargeFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", self.path.display(), ByteSize(self.size))
    }
}

impl Worktree {
    /// Runs `add`, unless it would store files that are too large. Those are returned instead, and `staged` ones count.
    pub(super) async fn unless_too_large<T>(
        &self,
        add: impl Future<Output = Result<T>>,
        staged: &[Vec<u8>],
    ) -> Result<Result<T, Vec<LargeFile>>> {
        let staged = BTreeSet::from_iter(staged.iter().map(|path| PathBuf::from(OsStr::from_bytes(path))));
        let find = async || {
            Ok::<_, GitError>(self.largest(staged.iter().cloned().chain(self.differing_files().await?).collect()).await)
        };
        if !self.has_large_files.load(Ordering::Relaxed) && self.largest(staged.clone()).await.is_empty() {
            let meets_one = async {
                tokio::time::sleep(QUICK_ADD).await;
                find().await.is_ok_and(|files| !files.is_empty())
            };
            tokio::select! {
                added = add => return added.map(Ok),
                true = meets_one => self.has_large_files.store(true, Ordering::Relaxed),
            }
        }
        // This makes the index forget the files that were only touched.
        self.has_edits().await?;
        find().await.map(Err)
    }

    /// Returns the largest of `paths`, as many as it takes for the others to fit.
    async fn largest(&self, paths: BTreeSet<PathBuf>) -> Vec<LargeFile> {
        let tree = self.tree.clone();
        let measure = move |path: PathBuf| {
            let size = data::open_within(&tree, &path).ok()?.metadata().ok()?.len();
            Some(LargeFile { path, size })
        };
        let mut files = data::blocking(move || Vec::from_iter(paths.into_iter().filter_map(measure))).await;
        files.sort_by_key(|file| Reverse(file.size));
        let mut total = files.iter().fold(0, |sum: u64, file| sum.saturating_add(file.size));
        files.retain(|file| {
            let is_left_out = total > ROOM && file.size >= SMALLEST_LEFT_OUT;
            total = total.saturating_sub(file.size);
            is_left_out
        });
        files
    }

    /// Moves `files` to a new folder beside the worktree, where no reset removes them. No program may be running.
    pub fn move_out(&self, files: &[LargeFile]) -> Result<PathBuf> {
        let folder = data::unused_aside(&self.tree.with_file_name("large"))?;
        for LargeFile { path, .. } in files {
            folder.join(path).parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::rename(self.tree.join(path), folder.join(path))?;
        }
        Ok(folder)
    }
}
