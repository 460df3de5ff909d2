//! Honours the changes that an agent makes only in git's index: `git rm --cached`, `git add --force`,
//! `git update-index --chmod` and `git add --renormalize`. The worker reads a copy of that index as data.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use git2::Oid;

use super::{
    Result, TreePosition, Worktree,
    changes::blob_at,
    command::{entries, joined},
    history::find_commits,
};
use crate::worker::data;

/// This size is enough for several million files.
const LARGEST_INDEX: u64 = 512 << 20;

/// How the agent's index differs from the commit that it began with.
#[derive(Default)]
pub(super) struct Staged {
    pub added: Vec<Vec<u8>>,
    removed: BTreeSet<Vec<u8>>,
    /// The files whose mode changed, each with whether it is now executable.
    modes: Vec<(Vec<u8>, bool)>,
    /// The files with new content, listed only if attributes changed too. Otherwise git may have converted them
    /// unasked.
    pub renormalized: Vec<Vec<u8>>,
}

impl Worktree {
    /// Returns no changes if git cannot read the agent's index, or if the agent has recreated the repository.
    pub(super) async fn staged(&self, start: &TreePosition) -> Result<Staged> {
        let (copy, mut staged) = (self.state.join("index.staged"), Staged::default());
        let own = data::open_within(&self.tree, Path::new(".git/index"));
        let (Ok(own), Some(_)) = (own, self.read_own("objects/info/alternates")) else { return Ok(staged) };
        io::copy(&mut own.take(LARGEST_INDEX), &mut File::create(&copy)?)?;
        if fs::read(&copy)? == fs::read(self.index())? {
            return Ok(staged);
        }
        let compare = ["diff-index", "--cached", "--raw", "-z", "--no-renames", &start.files.to_string()];
        let listed = self.git(&copy)?.args(compare).output().await?;
        let fields: Vec<&[u8]> = entries(&listed.stdout).filter(|_| listed.succeeded()).collect();
        let is_file = |path: &[u8]| data::open_within(&self.tree, OsStr::from_bytes(path).as_ref()).is_ok();
        let has_new_attributes = fields.iter().any(|field| field.ends_with(b".gitattributes"));
        for [summary, path] in fields.as_chunks().0.iter().filter(|[_, path]| is_file(path)) {
            match String::from_utf8_lossy(summary).trim_start_matches(':').split(' ').collect::<Vec<_>>()[..] {
                [.., "A"] => staged.added.push(path.to_vec()),
                [.., "D"] => drop(staged.removed.insert(path.to_vec())),
                [old_mode, mode, old_blob, blob, "M"] => {
                    staged.modes.extend((mode != old_mode).then(|| (path.to_vec(), mode == "100755")));
                    staged.renormalized.extend((blob != old_blob && has_new_attributes).then(|| path.to_vec()));
                }
                _ => {}
            }
        }
        let (copies, parents) = (self.copies(), start.parents.clone());
        staged.added.retain(|path| !copies.iter().any(|copy| copy.as_bytes() == path));
        // `git reset` and `git stash` restore HEAD's entries, which is not a request for a change.
        let beyond_head = self.clone.with(move |repo| {
            let trees = find_commits(repo, &parents)?.iter().map(git2::Commit::tree).collect::<Result<Vec<_>, _>>()?;
            let Some((head, merged)) = trees.split_first() else { return Ok(staged) };
            let mode = |path: &[u8]| head.get_path(OsStr::from_bytes(path).as_ref()).ok().map(|entry| entry.filemode());
            staged
                .modes
                .retain(|(path, is_executable)| mode(path).is_none_or(|mode| (mode & 0o100 != 0) != *is_executable));
            staged
                .removed
                .retain(|path| mode(path).is_some() || merged.iter().all(|tree| blob_at(tree, path).is_none()));
            Ok(staged)
        });
        beyond_head.await
    }

    /// Applies `staged` to `draft`, which holds the worktree's unignored files.
    pub(super) async fn apply_staged(&self, draft: &Path, start: Oid, staged: &Staged) -> Result<()> {
        if !staged.removed.is_empty() {
            let mut untracked = self.tracked_and_ignored(draft).await?;
            untracked.retain(|path| staged.removed.contains(path));
            self.update_index(draft, "--force-remove", &untracked).await?;
        }
        // A file that was staged first and ignored later is not meant to be committed.
        self.update_index(draft, "--add", &self.ignored_in(start, Some(&self.exclude_file()), &staged.added).await?)
            .await?;
        // Git reads a file again only if it has no entry for it, or the file has been written.
        self.update_index(draft, "--force-remove", &staged.renormalized).await?;
        self.update_index(draft, "--add", &staged.renormalized).await?;
        for (path, is_executable) in &staged.modes {
            let option = if *is_executable { "--chmod=+x" } else { "--chmod=-x" };
            self.update_index(draft, option, std::slice::from_ref(path)).await?;
        }
        Ok(())
    }

    pub(super) async fn update_index(&self, index: &Path, option: &str, paths: &[Vec<u8>]) -> Result<()> {
        if !paths.is_empty() {
            self.git(index)?.args(["update-index", "-z", option, "--stdin"]).input(joined(paths)).run().await?;
        }
        Ok(())
    }
}
