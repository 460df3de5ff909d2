//! Keeps files that no checkpoint could hold out of snapshots, so that the rest of the work is still stored.

use std::{cmp::Reverse, collections::BTreeSet, fmt, fs, os::unix::ffi::OsStrExt, path::PathBuf};

use bytesize::ByteSize;
use drover::limits;

use super::{Result, Worktree};
use crate::worker::data;

/// The changed files may fill this much of a checkpoint. The rest is for the round's earlier commits.
const ROOM: u64 = limits::CHECKPOINT as u64 / 8 * 7;
/// A smaller file may be source, and is never left out.
const SMALLEST_LEFT_OUT: u64 = 16 << 20;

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
    /// Returns the largest of the changed files and of the `staged` ones, as many as it takes for the others to fit.
    pub(super) async fn too_large(&self, staged: &[Vec<u8>]) -> Result<Vec<LargeFile>> {
        if self.largest(staged).await?.is_empty() {
            return Ok(Vec::new());
        }
        // This makes the index forget the files that were only touched.
        self.has_edits().await?;
        self.largest(staged).await
    }

    async fn largest(&self, staged: &[Vec<u8>]) -> Result<Vec<LargeFile>> {
        let staged = staged.iter().map(|path| std::ffi::OsStr::from_bytes(path).into());
        let paths = BTreeSet::from_iter(self.differing_files().await?.into_iter().chain(staged));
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
        Ok(files)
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
