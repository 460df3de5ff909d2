//! Records a worktree's unignored files as a tree, without touching the agent's index or HEAD.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use git2::Oid;

use super::{
    LargeFile, Result, TreePosition, Worktree,
    changes::blob_at,
    command::{Git, Output, entries},
    dot_git::copy_index,
    history::find_commits,
    oid,
    submodules::Gitlink,
};
use crate::worker::data;

/// What `git add` prints for a nested repository, with and without a commit.
const SIGNS_OF_NESTING: [&str; 2] = ["adding embedded git repository", "does not have a commit checked out"];

pub struct Snapshot {
    pub tree: Oid,
    /// Folders that are repositories of their own. The tree leaves them out.
    pub nested: Vec<String>,
    /// Changed files that no checkpoint could hold. The tree has them as they were before.
    pub too_large: Vec<LargeFile>,
}

impl Worktree {
    /// Each snapshot uses a fresh copy of the index as `reset` left it, so that no snapshot affects the next.
    fn draft_index(&self) -> PathBuf {
        self.state.join("index.draft")
    }

    /// `start` is what the worktree was last reset to. An agent may be running.
    pub async fn snapshot(&self, start: &TreePosition) -> Result<Snapshot> {
        let draft = self.draft_index();
        let (submodules, mut gone): (Vec<_>, Vec<_>) =
            self.gitlinks().await?.into_iter().partition(|link| self.has_folder(&link.path));
        gone.retain(|link| self.sparse.shows(link.path.as_os_str().as_bytes()));
        let mut left_out: Vec<Vec<u8>> =
            submodules.iter().map(|link| link.path.as_os_str().as_bytes().into()).collect();
        let mut staged = self.staged(start).await?;
        let add = async { self.add_all(&left_out, &gone).await?.output().await };
        let (mut added, too_large) = match self.unless_too_large(add, &staged.added).await? {
            Ok(added) => (added, Vec::new()),
            Err(too_large) => {
                left_out.extend(too_large.iter().map(|file| file.path.as_os_str().as_bytes().into()));
                staged.added.retain(|path| !left_out.contains(path));
                (self.add_all(&left_out, &gone).await?.output().await?, too_large)
            }
        };
        let mut nested = Vec::new();
        if SIGNS_OF_NESTING.iter().any(|sign| added.stderr.contains(sign)) {
            let found = self.nested_repositories().await?;
            nested = found.iter().map(|path| String::from_utf8_lossy(path).into_owned()).collect();
            left_out.extend(found);
            added = self.add_all(&left_out, &gone).await?.output().await?;
        }
        check_added(added)?;
        for link in &submodules {
            if let Some(commit) = self.new_target(link).await? {
                let point = ["update-index", "--add", "--cacheinfo", "160000", &commit.to_string()];
                self.git(&draft)?.args(point).args([&link.path]).run().await?;
            }
        }
        if !start.is_clean() {
            self.drop_newly_ignored(&draft, start).await?;
        }
        self.apply_staged(&draft, start.files, &staged).await?;
        let mut tree = self.write_tree(&draft).await?;
        if self.restore_untouched(&draft, start.files, tree, &staged).await? {
            tree = self.write_tree(&draft).await?;
        }
        Ok(Snapshot { tree, nested, too_large })
    }

    async fn write_tree(&self, index: &Path) -> Result<Oid> {
        oid(String::from_utf8_lossy(&self.git(index)?.args(["write-tree"]).run().await?).trim())
    }

    /// Rewrites the index, since git rereads every file modified in the same second as the index until the index is
    /// written in a later second. Returns false if it is too soon for that.
    pub async fn settle_index(&self) -> Result<bool> {
        if data::unchanged_for(&self.index()) <= Duration::from_secs(1) {
            return Ok(false);
        }
        let refresh = ["update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh", "--force-write-index"];
        self.git(&self.index())?.args(refresh).output().await?;
        Ok(true)
    }

    /// Keeps the last snapshot's stat data, so that a reset to it rewrites no file and builds stay fresh.
    pub fn adopt(&self, last: &Snapshot) -> Result<()> {
        self.note_index(None)?;
        fs::rename(self.draft_index(), self.index())?;
        // In a sparse checkout, the next reset must still remove the files that the agent made outside it.
        self.note_index(self.sparse.is_whole().then_some(last.tree))
    }

    /// Returns the command that adds everything except `left_out` to a new draft index. The command sees no submodule,
    /// and so enters none.
    async fn add_all(&self, left_out: &[Vec<u8>], gone: &[Gitlink]) -> Result<Git> {
        copy_index(&self.index(), &self.draft_index())?;
        if !gone.is_empty() {
            let remove = self.git(&self.draft_index())?.args(["update-index", "--force-remove", "--"]);
            remove.args(gone.iter().map(|link| &link.path)).run().await?;
        }
        let add = self.git(&self.draft_index())?.streaming().args(["add", "--all"]);
        let add = add.args((!self.sparse.is_whole()).then_some("--sparse"));
        if left_out.is_empty() {
            return Ok(add);
        }
        let exclusions = left_out.iter().flat_map(|path| [b":(exclude,literal)", &path[..], b"\0"].concat());
        let paths = b".\0".iter().copied().chain(exclusions).collect();
        Ok(add.args(["--pathspec-from-file=-", "--pathspec-file-nul"]).input(paths))
    }

    async fn nested_repositories(&self) -> Result<Vec<Vec<u8>>> {
        let untracked =
            self.git(&self.index())?.args(["ls-files", "-z", "--others", "--exclude-standard"]).run().await?;
        // Git lists files one by one, and a folder only if it is a repository.
        Ok(entries(&untracked).filter_map(|path| Some(path.strip_suffix(b"/")?.to_vec())).collect())
    }

    /// Removes ignored files that only an earlier snapshot holds. They were never committed, so ignoring them must
    /// still leave them out.
    async fn drop_newly_ignored(&self, index: &Path, start: &TreePosition) -> Result<()> {
        let (mut ignored, parents) = (self.tracked_and_ignored(index).await?, start.parents.clone());
        let uncommitted = self.clone.with(move |repo| {
            let trees = find_commits(repo, &parents)?.iter().map(git2::Commit::tree).collect::<Result<Vec<_>, _>>()?;
            ignored.retain(|path| trees.iter().all(|tree| blob_at(tree, path).is_none()));
            Ok(ignored)
        });
        let mut uncommitted = uncommitted.await?;
        // If the earlier snapshot both holds and ignores a file, the agent added that file by force.
        let forced = BTreeSet::from_iter(self.ignored_in(start.files, None, &uncommitted).await?);
        uncommitted.retain(|path| !forced.contains(path));
        self.update_index(index, "--force-remove", &uncommitted).await
    }
}

/// Tolerates one failure: `git add` adds everything else, and yet fails, if an excluded folder lies in an ignored one.
fn check_added(added: Output) -> Result<()> {
    let has_error = added.stderr.lines().any(|line| line.starts_with("error:") || line.starts_with("fatal:"));
    let only_met_ignored = added.code == Some(1) && added.stderr.contains("paths are ignored") && !has_error;
    if added.succeeded() || only_met_ignored { Ok(()) } else { Err(added.into_error("add")) }
}
