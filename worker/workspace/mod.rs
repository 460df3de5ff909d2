//! A workspace is a worktree, a home folder, and what setup made in them. There are three kinds:
//!
//! - A **prepared base** keeps what setup and the checks made on a commit of the base. No task's code runs for it.
//! - A **task workspace** starts as a copy of that, and lasts until its task ends. Agents work in it.
//! - A **check workspace** starts from it too, and lasts for one run of the checks. It holds nothing of an agent's but
//!   the commit.
//!
//! The sandbox shows every workspace at one path, which is what keeps the absolute paths in those files valid. Nothing
//! flows from a task or check workspace back into a prepared base.

mod bases;
mod files;
mod prepared;
mod results;
mod reuse;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

pub use bases::{Bases, ProjectBases};
use drover::paths;
pub use prepared::{PreparedBase, SetupRecord};
pub use results::BaseResults;
pub use reuse::Reuse;

use crate::{
    data::{self, blocking},
    git::{self, ChangedPath, Oid, Worktree},
    process::sandbox::Folders,
};

/// A folder with a name like `build/` counts as build output once an agent's job has written more files in it.
const MOST_SOURCES_IN_OUTPUT: usize = 5;
const MOST_IGNORED_NAMED: usize = 20;

pub struct Workspace {
    pub worktree: Worktree,
    /// Whether what runs in it serves other tasks too.
    pub is_of_base: bool,
    /// The commit that the tree was reset to, until a program runs.
    holds: Mutex<Option<Oid>>,
    /// The folders that the sandbox shows beneath the workspace's own, and the base that they belong to.
    layers: Option<(Layers, Arc<PreparedBase>)>,
    /// The folder to remove with a workspace that is not a task's.
    scratch: Option<PathBuf>,
}

/// The parts of a prepared base that a workspace starts with.
struct Layers {
    /// For the tree, from the topmost down.
    tree: Vec<PathBuf>,
    home: Option<PathBuf>,
}

impl Workspace {
    pub fn of_task(worktree: Worktree) -> Self {
        Self { worktree, is_of_base: false, holds: Mutex::default(), layers: None, scratch: None }
    }

    /// An empty one in a new folder within `scratch`. `worktree` is given the paths of its tree and its state.
    pub fn temporary(scratch: &Path, worktree: impl FnOnce(PathBuf, PathBuf) -> Worktree) -> git::Result<Self> {
        let root = scratch.join(uuid::Uuid::new_v4().simple().to_string());
        let mut worktree = worktree(root.join("tree"), root.join("state"));
        worktree.is_temporary = true;
        let workspace =
            Self { worktree, is_of_base: false, holds: Mutex::default(), layers: None, scratch: Some(root) };
        workspace.worktree.get_or_create()?;
        Ok(workspace)
    }

    pub fn holds(&self) -> MutexGuard<'_, Option<Oid>> {
        self.holds.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Holds the home folder, and the caches that lie outside it.
    fn home(&self) -> PathBuf {
        self.worktree.state.join("private")
    }

    pub fn folders(&self) -> Folders {
        let layers = self.layers.as_ref().map(|(layers, _)| layers);
        Folders {
            tree: self.worktree.tree.clone(),
            private: self.home(),
            under_tree: layers.map(|layers| layers.tree.clone()).unwrap_or_default(),
            under_private: layers.and_then(|layers| layers.home.clone()),
        }
    }

    /// Starts from `base` without copying it: the sandbox will show its files beneath the workspace's own.
    pub async fn lay_over(
        &mut self,
        base: &Arc<PreparedBase>,
        reuse: Reuse,
        changed: &[ChangedPath],
    ) -> git::Result<()> {
        self.layers = Some((self.start_from(base, reuse, changed).await?, base.clone()));
        Ok(())
    }

    /// Copies the files of `base` that the workspace lacks. `changed` are the paths in which their commits differ.
    pub async fn copy_from(&self, base: &PreparedBase, reuse: Reuse, changed: &[ChangedPath]) -> git::Result<()> {
        let Layers { tree, home } = self.start_from(base, reuse, changed).await?;
        let (own_tree, own_home) = (self.worktree.tree.clone(), self.home());
        let tree = blocking(move || tree.iter().try_for_each(|layer| files::copy_missing(layer, &own_tree, |_| true)));
        let home = blocking(move || home.map_or(Ok(()), |home| files::copy_missing(&home, &own_home, |_| true)));
        Ok(tokio::try_join!(tree, home).map(drop)?)
    }

    async fn start_from(&self, base: &PreparedBase, reuse: Reuse, changed: &[ChangedPath]) -> git::Result<Layers> {
        *self.holds() = None;
        if !reuse.setup_output {
            let (from, to) = (base.home(), self.home());
            blocking(move || files::copy_missing(&from, &to, files::is_download_cache)).await?;
            return Ok(Layers { tree: Vec::new(), home: None });
        }
        let caches = base.build_caches().filter(|_| reuse.build_caches);
        if caches.is_some() || data::entries(&base.output()).next().is_some() {
            self.date_sources(base.setup.source_time, changed).await?;
        }
        self.worktree.ignore(&base.setup.generated)?;
        if let Some(settings) = &base.setup.git_settings {
            fs::write(self.worktree.kept_settings(), settings)?;
        }
        self.worktree.ignore(caches.as_ref().map_or(&[], |(_, paths)| paths))?;
        Ok(Layers {
            tree: caches.map(|(folder, _)| folder).into_iter().chain([base.output()]).collect(),
            home: Some(base.home()),
        })
    }

    /// Build tools go by files' times. So that they rebuild exactly what differs from the prepared base, this gives
    /// the `changed` files the present time, and every other tracked file the time that it had there.
    pub async fn date_sources(&self, time: SystemTime, changed: &[ChangedPath]) -> git::Result<()> {
        let (tree, untracked) = (self.worktree.tree.clone(), self.worktree.ignored().await?);
        let changed = changed.iter().map(|change| change.path.clone()).collect();
        *self.holds() = None;
        blocking(move || files::set_times(&tree, time, &changed, &untracked.into_iter().collect())).await?;
        // The index learns the new times now, or the next reset would write every file again.
        self.worktree.has_edits().await.map(drop)
    }

    /// Takes away all that setup made or that was copied, which leaves the tracked files.
    pub async fn clear(&self) -> git::Result<()> {
        *self.holds() = None;
        self.worktree.remove_untracked().await?;
        let home = self.home();
        Ok(blocking(move || data::remove(&home)).await?)
    }

    /// The space that its tree and home take on the disk.
    pub async fn disk_bytes(&self) -> u64 {
        let folders = [self.worktree.tree.clone(), self.home()];
        blocking(move || folders.iter().map(|folder| files::disk_bytes(folder)).sum()).await
    }

    /// The ignored files that were written `since` then or in an earlier job, other than obvious build output. One of
    /// them may be a source file that `.gitignore` hides.
    pub async fn ignored_sources(&self, since: SystemTime) -> git::Result<Vec<String>> {
        let (tree, list) = (self.worktree.tree.clone(), self.worktree.state.join("ignored-sources.json"));
        let ignored = self.worktree.ignored().await?;
        let find = move || {
            let (earlier, mut sources): (Vec<String>, _) = (data::read_json(&list).unwrap_or_default(), Vec::new());
            for path in ignored.iter().filter(|path| !paths::is_tool_output(path)) {
                let found = files::written_since(&tree, path, since, &earlier, MOST_IGNORED_NAMED);
                if !paths::is_build_output(path) || found.len() <= MOST_SOURCES_IN_OUTPUT {
                    sources.extend(found);
                }
            }
            sources.sort();
            sources.dedup();
            sources.truncate(MOST_IGNORED_NAMED);
            data::write_json(&list, &sources).map(|()| sources)
        };
        Ok(blocking(find).await?)
    }

    /// Removes a temporary workspace before it returns. Dropping one does that in the background.
    pub async fn remove(mut self) -> io::Result<()> {
        let scratch = self.scratch.take();
        blocking(move || scratch.map_or(Ok(()), |folder| data::remove(&folder))).await
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if let Some(folder) = self.scratch.take() {
            // What is left is removed when the worker next starts.
            tokio::task::spawn_blocking(move || data::remove(&folder));
        }
    }
}
