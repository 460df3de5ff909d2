//! Evaluates the `.gitignore` and `.gitattributes` files of a commit, whatever has happened to them in the worktree.

use std::path::Path;

use git2::Oid;
use tempfile::TempDir;

use super::{
    Result, Worktree,
    command::{Git, entries, joined},
};

/// A scratch worktree of a commit, which holds only the files that were asked for.
pub(super) struct ScratchTree<'a> {
    of: &'a Worktree,
    folder: TempDir,
    index: TempDir,
}

impl<'a> ScratchTree<'a> {
    pub async fn new(of: &'a Worktree, commit: Oid) -> Result<Self> {
        let scratch = Self { of, folder: TempDir::new_in(&of.state)?, index: TempDir::new_in(&of.state)? };
        scratch.git().args(["read-tree", &commit.to_string()]).run().await?;
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    fn git(&self) -> Git {
        self.of.clone.git().in_tree(self.path(), &self.index.path().join("index")).env("GIT_ALLOW_PROTOCOL", "")
    }

    /// Writes the files as a checkout does. A file that the clone lacks is skipped.
    pub async fn write(&self, paths: &[Vec<u8>]) -> Result<()> {
        self.git().args(["checkout-index", "-z", "--stdin"]).input(joined(paths)).output().await.map(drop)
    }
}

impl Worktree {
    /// Returns the `paths` that are ignored by the rules of `commit`, or by those in the file `more`.
    pub(super) async fn ignored_in(&self, commit: Oid, more: Option<&Path>, paths: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let scratch = ScratchTree::new(self, commit).await?;
        let files = scratch.git().args(["ls-files", "-z", "--", ":(glob)**/.gitignore"]).run().await?;
        let files: Vec<_> = entries(&files).filter(|path| self.sparse.shows(path)).map(Vec::from).collect();
        scratch.write(&files).await?;
        // A name that begins with a colon would be read as a pattern.
        let asked: Vec<_> = paths.iter().map(|path| [b"./", &path[..]].concat()).collect();
        let git = scratch.git().setting("core.excludesFile", &more.map(Path::to_string_lossy).unwrap_or_default());
        let check = git.args(["check-ignore", "-z", "--no-index", "--stdin"]).input(joined(&asked));
        let output = check.output().await?;
        // Git exits with 1 if it finds nothing.
        if !matches!(output.code, Some(0 | 1)) {
            return Err(output.into_error("check-ignore"));
        }
        Ok(entries(&output.stdout).filter_map(|path| Some(path.strip_prefix(b"./")?.to_vec())).collect())
    }

    /// The files of `index` that the worktree's rules ignore.
    pub(super) async fn tracked_and_ignored(&self, index: &Path) -> Result<Vec<Vec<u8>>> {
        let listed = self.git(index)?.args(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]).run();
        Ok(entries(&listed.await?).map(Vec::from).collect())
    }
}
