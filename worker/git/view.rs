//! The git directory that worktrees are linked to, so that git works for agents and checks.
//!
//! A worktree's files are written by hand, as gitrepository-layout(5) gives them: git2 cannot add a worktree without
//! checking it out, and writing them anew also undoes whatever an agent did to them.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use git2::{Oid, Repository};

use super::{Result, clone::init_bare, lfs, remote::refs_under};
use crate::data;

/// A sandbox may show files under another owner than the index has, which must not make git read them all.
const SETTINGS: &str = "\
[core]\n\trepositoryformatversion = 0\n\tbare = true\n\tcheckStat = minimal
[gc]\n\tauto = 0
[submodule]\n\tactive = .
[filter \"lfs\"]\n\tprocess = git-lfs filter-process
";

/// Tasks share a view's settings and refs. Each change is a few small files, so one lock does for all views.
static CHANGING: Mutex<()> = Mutex::new(());

pub struct View {
    clone: PathBuf,
    path: PathBuf,
    registration: PathBuf,
    tree: PathBuf,
}

/// The folders with which git works in one worktree. They let it read history, and not change it.
#[derive(Clone)]
pub struct Access {
    pub read: Vec<PathBuf>,
    /// Within `read`: other tasks' worktrees, and where LFS wants to write.
    pub empty: Vec<PathBuf>,
    /// The worktree's own HEAD and index.
    pub write: PathBuf,
}

impl View {
    pub fn new(clone: &Path, id: &str, tree: &Path) -> Self {
        let path = clone.join("view");
        Self { clone: clone.to_owned(), registration: path.join("worktrees").join(id), path, tree: tree.to_owned() }
    }

    pub fn access(&self) -> Access {
        Access {
            read: vec![self.clone.join("objects"), self.clone.join("lfs/objects"), self.path.clone()],
            empty: vec![self.path.join("worktrees"), self.path.join("lfs")],
            write: self.registration.clone(),
        }
    }

    /// The commit that HEAD names directly. An agent may have put anything in its place.
    pub fn detached_head(&self) -> Option<Oid> {
        let head = data::open_warily(File::options().read(true), &self.registration.join("HEAD")).ok()?;
        super::oid(io::read_to_string(head.take(128)).ok()?.trim()).ok()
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
            // A branch `release` that is long gone would stand in the way of `release/2`.
            if let Some(stale) = Path::new(name).ancestors().skip(1).find(|above| self.path.join(above).is_file()) {
                data::remove(&self.path.join(stale))?;
            }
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

    /// Links the tree afresh, at `head` and on `branch` if there is one, with no lock, rebase or merge left over.
    pub fn show(&self, branch: &str, head: Oid, index: &Path) -> Result<()> {
        let branch = Some(branch).filter(|name| !name.is_empty()).map(|name| format!("refs/heads/{name}"));
        self.set_refs(branch.clone().map(|name| (name, head)).as_slice())?;
        if lfs::is_used(&self.clone) {
            fs::create_dir_all(self.path.join("lfs"))?;
        }
        data::remove(&self.registration)?;
        fs::create_dir_all(&self.registration)?;
        fs::write(self.registration.join("commondir"), "../..\n")?;
        fs::write(self.registration.join("gitdir"), format!("{}\n", self.tree.join(".git").display()))?;
        let head = branch.map_or_else(|| head.to_string(), |name| format!("ref: {name}"));
        fs::write(self.registration.join("HEAD"), format!("{head}\n"))?;
        copy_index(index, &self.registration.join("index"))?;
        Ok(put(&self.tree.join(".git"), &self.link())?)
    }

    fn open(&self) -> Result<Repository> {
        let restore_and_open = || -> Result<Repository> {
            put(&self.path.join("config"), SETTINGS)?;
            // LFS finds the clone's objects by it too, but only if it is absolute.
            put(&self.path.join("objects/info/alternates"), &format!("{}\n", self.clone.join("objects").display()))?;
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
        let (Ok(view), false) = (Repository::open_bare(&self.path), branch.is_empty()) else { return Ok(()) };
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
