//! Lists the files that differ between commits, without reading files or folders that are the same in both.

use std::{collections::BTreeMap, ffi::OsStr, os::unix::ffi::OsStrExt};

use git2::{ObjectType, Oid, Repository, Tree};

use super::{BareClone, Result};

pub struct Change {
    pub path: Vec<u8>,
    /// The old and new blobs. Each is `None` where there is no file, or a submodule.
    pub old: Option<Oid>,
    pub new: Option<Oid>,
    /// Git's mode of the new file, or 0.
    pub mode: i32,
}

pub struct ChangedPath {
    pub path: String,
    pub was_added: bool,
    pub was_removed: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Entry {
    id: Oid,
    mode: i32,
    kind: Option<ObjectType>,
}

impl BareClone {
    pub async fn changed_paths(&self, from: Oid, to: Oid) -> Result<Vec<ChangedPath>> {
        let changes = self.with(move |repo| between(repo, Some(from), to)).await?;
        let describe = |change: &Change| ChangedPath {
            path: String::from_utf8_lossy(&change.path).into_owned(),
            was_added: change.old.is_none(),
            was_removed: change.new.is_none(),
        };
        Ok(changes.iter().map(describe).collect())
    }

    /// Whether a file or symlink contains one of `texts` in `to`, and contained none in `from`.
    pub async fn newly_holds(&self, from: Oid, to: Oid, texts: Vec<String>) -> Result<bool> {
        self.with(move |repo| {
            // A partial clone lacks the files outside its checkout, which no check sees.
            let holds = |blob: Option<Oid>| {
                let blob = blob.and_then(|blob| repo.find_blob(blob).ok());
                blob.is_some_and(|blob| {
                    texts.iter().any(|it| memchr::memmem::find(blob.content(), it.as_bytes()).is_some())
                })
            };
            Ok(between(repo, Some(from), to)?.iter().any(|change| holds(change.new) && !holds(change.old)))
        })
        .await
    }

    /// Returns the path and size of each file whose content no parent of `commit` has at that path.
    pub async fn new_files(&self, commit: Oid) -> Result<Vec<(Vec<u8>, u64)>> {
        self.with(move |repo| {
            let (commit, objects) = (repo.find_commit(commit)?, repo.odb()?);
            let parents = commit.parents().map(|parent| parent.tree()).collect::<Result<Vec<_>, _>>()?;
            let mut files = Vec::new();
            for Change { path, new, .. } in between(repo, commit.parent_ids().next(), commit.id())? {
                let is_old = |blob: &Oid| parents.iter().any(|tree| blob_at(tree, &path) == Some(*blob));
                if let Some(blob) = new.filter(|blob| !is_old(blob)) {
                    files.push((path, objects.read_header(blob)?.0 as u64));
                }
            }
            Ok(files)
        })
        .await
    }
}

pub fn blob_at(tree: &Tree, path: &[u8]) -> Option<Oid> {
    tree.get_path(OsStr::from_bytes(path).as_ref()).ok().map(|entry| entry.id())
}

/// `from` and `to` are commits or trees. Without `from`, every file of `to` is listed.
pub fn between(repo: &Repository, from: Option<Oid>, to: Oid) -> Result<Vec<Change>> {
    let tree_of = |id| repo.find_object(id, None)?.peel_to_tree().map(|tree| tree.id());
    let mut folders = vec![(Vec::new(), [from.map(tree_of).transpose()?, Some(tree_of(to)?)])];
    let mut changes = Vec::new();
    while let Some((folder, trees)) = folders.pop() {
        let mut entries: BTreeMap<Vec<u8>, [Option<Entry>; 2]> = BTreeMap::new();
        for (side, tree) in trees.into_iter().enumerate() {
            let Some(tree) = tree else { continue };
            for found in &repo.find_tree(tree)? {
                let entry = Entry { id: found.id(), mode: found.filemode(), kind: found.kind() };
                entries.entry(found.name_bytes().to_vec()).or_default()[side] = Some(entry);
            }
        }
        for (name, sides) in entries.into_iter().filter(|(_, [old, new])| old != new) {
            let path = [&folder[..], &name].concat();
            let ids = |kind| sides.map(|side| side.filter(|entry| entry.kind == Some(kind)).map(|entry| entry.id));
            if ids(ObjectType::Tree) != [None, None] {
                folders.push(([&path[..], b"/"].concat(), ids(ObjectType::Tree)));
            }
            if sides.iter().flatten().any(|entry| entry.kind != Some(ObjectType::Tree)) {
                let [old, new] = ids(ObjectType::Blob);
                changes.push(Change { path, old, new, mode: sides[1].map_or(0, |entry| entry.mode) });
            }
        }
    }
    Ok(changes)
}

/// Returns the changes from `base` to each commit that is in the history of `commit` and not of `base`.
pub fn since(repo: &Repository, base: Oid, commit: Oid) -> Result<Vec<Change>> {
    let mut commits = repo.revwalk()?;
    commits.push(commit)?;
    commits.hide(base)?;
    let mut changes = Vec::new();
    for commit in commits {
        changes.extend(between(repo, Some(base), commit?)?);
    }
    Ok(changes)
}
