//! Finds the secrets that a commit would publish: in any file, text or binary, in LFS, or in a name.

use std::{collections::BTreeSet, ffi::OsStr, fs, os::unix::ffi::OsStrExt};

use drover::{limits, mask::Masker};
use git2::{Oid, Repository};

use super::{BareClone, Result, changes, lfs};

impl BareClone {
    /// The files of `commit` that hold a secret which no parent has at the same path.
    pub async fn leaks(&self, commit: Oid, secrets: Masker) -> Result<Vec<String>> {
        self.with(move |repo| {
            let commit = repo.find_commit(commit)?;
            let parents = commit.parents().map(|parent| parent.tree()).collect::<Result<Vec<_>, _>>()?;
            let mut leaks = Vec::new();
            for change in changes::between(repo, commit.parent_ids().next(), commit.id())? {
                let path = OsStr::from_bytes(&change.path).as_ref();
                let earlier: Vec<Oid> =
                    parents.iter().filter_map(|tree| Some(tree.get_path(path).ok()?.id())).collect();
                let Some(new) = change.new.filter(|new| !earlier.contains(new)) else { continue };
                let mut found = secrets_in(repo, new, &secrets)?;
                if earlier.is_empty() {
                    found.extend(secrets.found(&change.path));
                }
                for old in earlier {
                    if !found.is_empty() {
                        found = &found - &secrets_in(repo, old, &secrets).unwrap_or_default();
                    }
                }
                if !found.is_empty() {
                    leaks.push(String::from_utf8_lossy(&change.path).into_owned());
                }
            }
            Ok(leaks)
        })
        .await
    }
}

fn secrets_in(repo: &Repository, blob: Oid, secrets: &Masker) -> Result<BTreeSet<usize>> {
    Ok(match lfs::object_of(repo, blob) {
        // A larger object fits in no checkpoint, and so is never delivered.
        Some((_, object)) if object.metadata()?.len() <= limits::CHECKPOINT as u64 => secrets.found(&fs::read(object)?),
        _ => secrets.found(repo.find_blob(blob)?.content()),
    })
}
