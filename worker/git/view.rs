//! The git directory that worktrees are linked to, so that git works for agents and checks.
//!
//! A worktree's files are written by hand, as gitrepository-layout(5) gives them: git2 cannot add a worktree without
//! checking it out, and writing them anew also undoes whatever an agent did to them.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use git2::{Oid, Repository};

use super::{Result, clone::init_bare, remote::refs_under};
use crate::data::{self, TaskFolder};

const SETTINGS: &str = "[core]\n\trepositoryformatversion = 0\n\tbare = true\n[gc]\n\tauto = 0\n";

/// Tasks share a view's settings and refs. Each change is a few small files, so one lock does for all views.
static CHANGING: Mutex<()> = Mutex::new(());

pub struct View {
    path: PathBuf,
    registration: PathBuf,
    tree: PathBuf,
}

impl View {
    pub fn new(clone: &Path, task: &TaskFolder) -> Self {
        let path = clone.join("view");
        Self { registration: path.join("worktrees").join(&task.id), path, tree: task.tree() }
    }

    fn link(&self) -> String {
        format!("gitdir: {}\n", self.registration.display())
    }

    /// Whether the task's tree is a real folder, and it and the view name each other.
    pub fn is_linked(&self) -> bool {
        self.tree.symlink_metadata().is_ok_and(|tree| tree.is_dir())
            && has_content(&self.tree.join(".git"), &self.link())
            && self.registration.is_dir()
    }

    /// Points refs, given by their full names, at commits.
    pub fn set_refs(&self, refs: &[(String, Oid)]) -> Result<()> {
        let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
        let view = self.open()?;
        for (name, commit) in refs {
            data::remove(&self.path.join(format!("{name}.lock")))?;
            if view.refname_to_id(name) != Ok(*commit) {
                data::remove(&self.path.join(name))?;
                view.reference(name, *commit, true, "drover")?;
            }
        }
        Ok(())
    }

    /// Makes the tags exactly these.
    pub fn set_tags(&self, tags: &BTreeMap<String, Oid>) -> Result<()> {
        let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
        let view = self.open()?;
        let present = refs_under(&view, "refs/tags/")?;
        for name in present.keys().filter(|name| !tags.contains_key(*name)) {
            view.tag_delete(name)?;
        }
        for (name, target) in tags.iter().filter(|(name, target)| present.get(*name) != Some(target)) {
            view.reference(&format!("refs/tags/{name}"), *target, true, "drover")?;
        }
        Ok(())
    }

    /// Links the tree afresh, on `branch` at `head`, with no lock, rebase or merge left over.
    pub fn show(&self, branch: &str, head: Oid, index: &Path) -> Result<()> {
        self.set_refs(&[(format!("refs/heads/{branch}"), head)])?;
        data::remove(&self.registration)?;
        fs::create_dir_all(&self.registration)?;
        fs::write(self.registration.join("commondir"), "../..\n")?;
        fs::write(self.registration.join("gitdir"), format!("{}\n", self.tree.join(".git").display()))?;
        fs::write(self.registration.join("HEAD"), format!("ref: refs/heads/{branch}\n"))?;
        copy_index(index, &self.registration.join("index"))?;
        Ok(put(&self.tree.join(".git"), &self.link())?)
    }

    fn open(&self) -> Result<Repository> {
        let restore_and_open = || -> Result<Repository> {
            put(&self.path.join("config"), SETTINGS)?;
            put(&self.path.join("objects/info/alternates"), "../../objects\n")?;
            data::remove(&self.path.join("hooks"))?;
            Ok(Repository::open_bare(&self.path)?)
        };
        restore_and_open().or_else(|_| {
            for damaged in ["HEAD", "config", "packed-refs"] {
                data::remove(&self.path.join(damaged))?;
            }
            init_bare(&self.path)?;
            restore_and_open()
        })
    }

    /// Forgets the worktree and its branch.
    pub fn unlink(&self, branch: &str) -> Result<()> {
        let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
        data::remove(&self.registration)?;
        let Ok(view) = Repository::open_bare(&self.path) else { return Ok(()) };
        for name in [format!("refs/heads/{branch}"), format!("refs/remotes/origin/{branch}")] {
            if let Ok(mut reference) = view.find_reference(&name) {
                data::remove(&self.path.join(format!("{name}.lock")))?;
                reference.delete()?;
            }
        }
        Ok(())
    }
}

/// Keeps the time, by which git knows the entries whose stat data it cannot trust.
pub fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    File::options().write(true).open(to)?.set_modified(from.metadata()?.modified()?)
}

fn has_content(path: &Path, content: &str) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() == content.len() as u64)
        && fs::read(path).is_ok_and(|found| found == content.as_bytes())
}

fn put(path: &Path, content: &str) -> io::Result<()> {
    if has_content(path, content) {
        return Ok(());
    }
    data::remove(path)?;
    fs::write(path, content)
}
