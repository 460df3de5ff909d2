//! A folder that a command fills. Its files appear only once all of them are there.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

pub struct NewFolder {
    pub path: PathBuf,
    draft: TempDir,
}

impl NewFolder {
    /// Fails unless `path` is an empty folder, or does not exist.
    pub fn at(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let is_free = !path.exists() || path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        ensure!(is_free, "{} is not an empty folder; name a new one", path.display());
        let nearest = path.ancestors().find(|path| path.exists()).context("no part of the path exists")?;
        let draft = TempDir::with_prefix_in(".drover-", nearest);
        Ok(Self { draft: draft.with_context(|| format!("cannot write to {}", path.display()))?, path })
    }

    /// The folder to fill, which is removed unless `finish` is called.
    pub fn draft(&self) -> &Path {
        self.draft.path()
    }

    pub fn finish(self) -> Result<PathBuf> {
        fs::create_dir_all(&self.path)?;
        for entry in self.draft().read_dir()?.collect::<Result<Vec<_>, _>>()? {
            fs::rename(entry.path(), self.path.join(entry.file_name()))?;
        }
        Ok(self.path.canonicalize()?)
    }
}
