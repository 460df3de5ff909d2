//! Records a worktree's unignored files as a tree, without touching the agent's index or HEAD.

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use git2::Oid;

use super::{Result, Work, Worktree, command::entries, history::find_commits, oid, view::copy_index};

/// What `git add` says of a nested repository, with a commit and without.
const SIGNS_OF_NESTING: [&str; 2] = ["adding embedded git repository", "does not have a commit checked out"];

pub struct Snapshot {
    pub tree: Oid,
    /// Folders that are repositories of their own. The tree leaves them out.
    pub nested: Vec<String>,
}

impl Worktree {
    /// Each snapshot starts from the index as `reset` left it, so that what one saw does not stick to the next.
    fn draft_index(&self) -> PathBuf {
        self.task.state.join("index.draft")
    }

    /// `start` is what the worktree was last reset to. An agent may be running.
    pub async fn snapshot(&self, start: &Work) -> Result<Snapshot> {
        let draft = self.draft_index();
        copy_index(&self.index(), &draft)?;
        let added = self.git(&draft)?.args(["add", "--all"]).output().await?;
        let mut nested = Vec::new();
        if SIGNS_OF_NESTING.iter().any(|sign| added.stderr.contains(sign)) {
            copy_index(&self.index(), &draft)?;
            nested = self.add_without_nested(&draft).await?;
        } else if !added.succeeded() {
            return Err(added.into_error("add"));
        }
        if !start.is_clean() {
            self.drop_newly_ignored(&draft, start).await?;
        }
        let tree = self.git(&draft)?.args(["write-tree"]).run().await?;
        Ok(Snapshot { tree: oid(String::from_utf8_lossy(&tree).trim())?, nested })
    }

    /// Keeps the last snapshot's stat data, so that a reset to it rewrites no file and builds stay fresh.
    pub fn adopt_snapshot(&self) -> Result<()> {
        Ok(fs::rename(self.draft_index(), self.index())?)
    }

    async fn add_without_nested(&self, index: &Path) -> Result<Vec<String>> {
        let untracked = self.git(index)?.args(["ls-files", "-z", "--others", "--exclude-standard"]).run().await?;
        // Git lists files one by one, and a folder only if it is a repository.
        let nested: Vec<&[u8]> = entries(&untracked).filter_map(|path| path.strip_suffix(b"/")).collect();
        let exclusions = nested.iter().flat_map(|path| [b":(exclude,literal)", *path, b"\0"].concat());
        let add = ["add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul"];
        self.git(index)?.args(add).input(b".\0".iter().copied().chain(exclusions).collect()).run().await?;
        Ok(nested.iter().map(|path| String::from_utf8_lossy(path).into_owned()).collect())
    }

    /// A file that only an earlier snapshot holds was never committed, so ignoring it must still leave it out.
    async fn drop_newly_ignored(&self, index: &Path, start: &Work) -> Result<()> {
        let list = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
        let (ignored, parents) = (self.git(index)?.args(list).run().await?, start.parents.clone());
        let uncommitted = self.clone.with(move |repo| {
            let trees = find_commits(repo, &parents)?.iter().map(git2::Commit::tree).collect::<Result<Vec<_>, _>>()?;
            let is_new =
                |path: &&[u8]| trees.iter().all(|tree| tree.get_path(OsStr::from_bytes(path).as_ref()).is_err());
            Ok(entries(&ignored).filter(is_new).flat_map(|path| [path, b"\0"].concat()).collect::<Vec<u8>>())
        });
        let uncommitted = uncommitted.await?;
        if !uncommitted.is_empty() {
            self.git(index)?.args(["update-index", "-z", "--force-remove", "--stdin"]).input(uncommitted).run().await?;
        }
        Ok(())
    }
}
