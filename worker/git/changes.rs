//! Lists the files that differ between commits, reading no file and no folder that is the same in both.

use std::collections::BTreeMap;

use git2::{ObjectType, Oid, Repository};

use super::{BareClone, Result};

pub struct Change {
    pub path: Vec<u8>,
    /// The blobs. Absent where there is no file, or a submodule.
    pub old: Option<Oid>,
    pub new: Option<Oid>,
}

#[derive(Clone, Copy, PartialEq)]
struct Entry {
    id: Oid,
    mode: i32,
    kind: Option<ObjectType>,
}

impl BareClone {
    pub async fn changed_paths(&self, from: Oid, to: Oid) -> Result<Vec<String>> {
        let changes = self.with(move |repo| between(repo, Some(from), to)).await?;
        Ok(changes.iter().map(|change| String::from_utf8_lossy(&change.path).into_owned()).collect())
    }
}

/// With no `from`, every file of `to`.
pub fn between(repo: &Repository, from: Option<Oid>, to: Oid) -> Result<Vec<Change>> {
    let tree_of = |commit| repo.find_commit(commit).map(|commit| commit.tree_id());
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
                changes.push(Change { path, old, new });
            }
        }
    }
    Ok(changes)
}

/// How each commit that `commit` has and `base` lacks differs from `base`.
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
