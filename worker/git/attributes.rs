//! Keeps `.gitattributes` from changing what a commit holds: no untouched file is committed, and no file bypasses a
//! filter such as git-crypt's.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    io::Read,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use git2::{Oid, Repository};

use super::{
    Checkout, Result, Worktree, changes,
    checkout::{filters_in, read_settings},
    command::{entries, joined},
    rules::ScratchTree,
    staged::Staged,
};
use crate::worker::data;

/// Converting line endings at most doubles a file's size on checkout. Expanding `$Id$` may add this many bytes more.
const ROOM_FOR_IDS: u64 = 4096;

/// A file that git would store as changed, though it may be untouched in the worktree.
struct Suspect {
    path: PathBuf,
    old_blob: Oid,
    mode: i32,
    /// If false, the file may differ from the old blob only by line endings or by the `$Id$` of `ident`.
    has_old_bytes: bool,
}

impl Worktree {
    /// Git sees a change in a file that was committed before its attributes applied, such as one with CRLF under
    /// `text=auto`. This restores the old entry in `index`, which holds `tree`, for each file that is still as the
    /// checkout of `start` wrote it, unless the agent has renormalized the file. Returns whether any was restored.
    pub(super) async fn restore_untouched(&self, index: &Path, start: Oid, tree: Oid, staged: &Staged) -> Result<bool> {
        let (root, name) = (self.tree.clone(), |suspect: &Suspect| suspect.path.as_os_str().as_bytes().to_vec());
        let mut suspects = self.clone.with(move |repo| suspects(repo, &root, start, tree)).await?;
        let renormalized = BTreeSet::from_iter(&staged.renormalized);
        suspects.retain(|suspect| !renormalized.contains(&name(suspect)));
        let converted: Vec<_> = suspects.iter().filter(|suspect| !suspect.has_old_bytes).map(name).collect();
        if !converted.is_empty() {
            let scratch = ScratchTree::new(self, start).await?;
            scratch.write(&converted).await?;
            let is_as_written = |path: &Path| read(&self.tree, path, u64::MAX) == read(scratch.path(), path, u64::MAX);
            suspects.retain(|suspect| suspect.has_old_bytes || is_as_written(&suspect.path));
        }
        let entry = |it: &Suspect| [format!("{:o} {}\t", it.mode, it.old_blob).into_bytes(), name(it)].concat();
        let restored = joined(&suspects.iter().map(entry).collect::<Vec<_>>());
        if restored.is_empty() {
            return Ok(false);
        }
        self.git(index)?.args(["update-index", "-z", "--index-info"]).input(restored).run().await?;
        Ok(true)
    }

    /// Returns the `files` that `base` or `commit` sends through a filter which the worker lacks, each with its filter.
    /// Git would store them unfiltered. A filter that only the agent has named does not count.
    pub async fn unfiltered(
        &self,
        [base, commit]: [Oid; 2],
        files: &[&[u8]],
        checkout: Option<&Checkout>,
    ) -> Result<Vec<String>> {
        let mut known = self.filters_named(base).await?;
        known.extend(checkout.iter().flat_map(|checkout| checkout.filters()).map(str::to_owned));
        known.remove("lfs");
        if known.is_empty() {
            return Ok(Vec::new());
        }
        let settings = read_settings(self.clone.git()).await?;
        known.retain(|name| filters_in(&settings).all(|defined| defined != name));
        let (index, mut unfiltered) = (self.state.join("index.attributes"), BTreeSet::new());
        for rules in [base, commit].iter().filter(|_| !known.is_empty()) {
            self.git(&index)?.args(["read-tree", &rules.to_string()]).run().await?;
            let check = self.git(&index)?.args(["check-attr", "-z", "--cached", "--stdin", "filter"]);
            let output = check.input(joined(files)).run().await?;
            let fields: Vec<_> = output.split(|byte| *byte == 0).map(String::from_utf8_lossy).collect();
            let filtered = fields.as_chunks().0.iter().filter(|[_, _, filter]| known.contains(&**filter));
            unfiltered.extend(filtered.map(|[path, _, filter]| format!("{path} (filter {filter})")));
        }
        data::remove(&index)?;
        Ok(Vec::from_iter(unfiltered))
    }

    /// The filters that any `.gitattributes` of `commit` names.
    async fn filters_named(&self, commit: Oid) -> Result<BTreeSet<String>> {
        // The user's settings and the attributes themselves could otherwise change what git prints.
        let plain = ["grep", "--text", "--no-line-number", "--no-column", "--no-color", "-h", "-o", "-E"];
        let search = ["filter=[^[:space:]]+", &commit.to_string(), "--", ":(glob)**/.gitattributes"];
        let found = self.git(&self.index())?.args(plain).args(search).output().await?;
        // Git exits with 1 if it finds nothing.
        if !matches!(found.code, Some(0 | 1)) {
            return Err(found.into_error("grep"));
        }
        let words = entries(&found.stdout).flat_map(|text| text.split(|byte| *byte == b'\n'));
        Ok(words.filter_map(|word| Some(String::from_utf8_lossy(word.strip_prefix(b"filter=")?).into())).collect())
    }
}

fn suspects(repo: &Repository, root: &Path, start: Oid, tree: Oid) -> Result<Vec<Suspect>> {
    let (objects, new_tree, mut suspects) = (repo.odb()?, repo.find_tree(tree)?, Vec::new());
    for change in changes::between(repo, Some(start), tree)? {
        let path = PathBuf::from(OsStr::from_bytes(&change.path));
        let Some((old_blob, _)) = change.old.zip(change.new).filter(|(old, new)| old != new) else { continue };
        // A partial clone lacks the old blobs outside its checkout. The agent wrote such a file from scratch.
        let Ok((size, _)) = objects.read_header(old_blob) else { continue };
        let Some(bytes) = read(root, &path, 2 * size as u64 + ROOM_FOR_IDS) else { continue };
        let old = repo.find_blob(old_blob)?;
        let is_not_return = |byte: &&u8| **byte != b'\r';
        let has_id = || old.content().windows(4).any(|word| word == b"$Id:");
        if bytes.iter().filter(is_not_return).eq(old.content().iter().filter(is_not_return)) || has_id() {
            let mode = new_tree.get_path(&path)?.filemode();
            suspects.push(Suspect { path, old_blob, mode, has_old_bytes: bytes == old.content() });
        }
    }
    Ok(suspects)
}

/// Reads a regular file of the worktree, unless it is larger than `limit`.
fn read(root: &Path, path: &Path, limit: u64) -> Option<Vec<u8>> {
    let file = data::open_within(root, path).ok()?;
    let (size, mut bytes) = (file.metadata().ok().filter(|found| found.len() <= limit)?.len(), Vec::new());
    file.take(size).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
