//! A workspace is a worktree, a home folder, and what setup made in them. There are three kinds:
//!
//! - A **prepared base** keeps what setup and the checks made on a commit of the base. No task's code runs for it.
//! - A **task workspace** starts as a copy of that, and lasts until its task ends. Agents work in it.
//! - A **check workspace** starts from it too, and lasts for one run of the checks. It holds nothing of an agent's but
//!   the commit.
//!
//! The sandbox shows every workspace at the same path, so that absolute paths in the copied files stay valid. Nothing
//! flows from a task or check workspace back into a prepared base.

mod bases;
mod downloads;
mod files;
mod prepared;
mod reads;
mod results;
mod reuse;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, atomic::AtomicBool},
    time::SystemTime,
};

pub use bases::{Bases, ProjectBases};
use drover::{lock, paths};
pub use prepared::{PreparedBase, SetupRecord};
pub use results::BaseResults;
pub use reuse::Reuse;

use crate::worker::{
    data::{self, blocking},
    git::{self, ChangedPath, Oid, Worktree},
    sandbox::Folders,
};

/// A folder with a name like `build/` counts as build output once an agent's job has written more than this many files
/// in it.
const MAX_SOURCES_IN_OUTPUT: usize = 5;
const MAX_IGNORED_REPORTED: usize = 20;
const MAX_IGNORED_KEPT: usize = 1000;

pub struct Workspace {
    pub worktree: Worktree,
    /// Whether other tasks also use the results of what runs in this workspace.
    pub is_of_base: bool,
    /// Whether the workspace holds only the base branch's code, so that the hosts which it connects to become allowed.
    pub learns_hosts: AtomicBool,
    /// Whether the task's work changes what setup does, so that a sealed network stays closed to setup.
    pub has_changed_setup: AtomicBool,
    /// Whether the sandbox shows this workspace at a different path from all others.
    pub is_moved: bool,
    /// The commit that the tree was last reset to. It is cleared when a program runs, which may change the files.
    clean_commit: Mutex<Option<Oid>>,
    /// The folders that the sandbox shows beneath the workspace's own, and the base that they belong to.
    layers: Option<(Layers, Arc<PreparedBase>)>,
    /// The folder to remove together with a temporary workspace. `None` for a task's workspace.
    scratch: Option<PathBuf>,
}

/// The parts of a prepared base that a workspace starts with, from the topmost down.
struct Layers {
    tree: Vec<PathBuf>,
    home: Vec<PathBuf>,
}

impl Workspace {
    pub fn of_task(worktree: Worktree) -> Self {
        Self {
            worktree,
            is_of_base: false,
            learns_hosts: false.into(),
            has_changed_setup: false.into(),
            is_moved: false,
            clean_commit: Mutex::default(),
            layers: None,
            scratch: None,
        }
    }

    /// Creates an empty workspace in a new folder within `scratch`. `worktree` is given the paths of its tree and
    /// state.
    pub fn temporary(scratch: &Path, worktree: impl FnOnce(PathBuf, PathBuf) -> Worktree) -> git::Result<Self> {
        let root = scratch.join(uuid::Uuid::new_v4().simple().to_string());
        let mut worktree = worktree(root.join("tree"), root.join("state"));
        worktree.is_temporary = true;
        let mut workspace = Self::of_task(worktree);
        workspace.scratch = Some(root);
        workspace.worktree.get_or_create()?;
        Ok(workspace)
    }

    pub fn clean_commit(&self) -> MutexGuard<'_, Option<Oid>> {
        lock(&self.clean_commit)
    }

    /// The folder that holds the workspace's home, and the caches that lie outside the home.
    fn home(&self) -> PathBuf {
        self.worktree.state.join("private")
    }

    /// Whether no sandboxed program has run in the workspace yet.
    pub fn is_unused(&self) -> bool {
        !self.home().exists()
    }

    pub fn folders(&self) -> Folders {
        let layers = self.layers.as_ref().map(|(layers, _)| layers);
        Folders {
            tree: self.worktree.tree.clone(),
            is_moved: self.is_moved,
            private: self.home(),
            under_tree: layers.map(|layers| layers.tree.clone()).unwrap_or_default(),
            under_private: layers.map(|layers| layers.home.clone()).unwrap_or_default(),
        }
    }

    /// Starts from `base` without copying it: the sandbox will show its files beneath the workspace's own.
    pub async fn overlay_on(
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
        let (tree, home) = (copy(tree, self.worktree.tree.clone(), |_| true), copy(home, self.home(), |_| true));
        Ok(tokio::try_join!(tree, home).map(drop)?)
    }

    async fn start_from(&self, base: &PreparedBase, reuse: Reuse, changed: &[ChangedPath]) -> git::Result<Layers> {
        *self.clean_commit() = None;
        let caches = base.build_caches().filter(|_| reuse.build_caches);
        if caches.is_some() || (reuse.setup_output && data::entries(&base.output()).next().is_some()) {
            self.date_sources(base.setup.source_time, changed).await?;
        }
        self.worktree.ignore(caches.as_ref().map_or(&[], |(_, paths)| paths))?;
        let mut tree = Vec::from_iter(caches.map(|(folder, _)| folder));
        if !reuse.setup_output {
            copy(base.homes(), self.home(), downloads::is_reusable).await?;
            return Ok(Layers { tree, home: Vec::new() });
        }
        self.worktree.ignore(&base.setup.generated)?;
        self.worktree.keep_folders(&base.setup.folders)?;
        if let Some(settings) = &base.setup.git_settings {
            fs::write(self.worktree.kept_settings(), settings)?;
        }
        tree.push(base.output());
        Ok(Layers { tree, home: base.homes() })
    }

    /// Gives the `changed` files the present time, and every other tracked file the time that it had in the prepared
    /// base. Build tools compare files' times, so they then rebuild exactly what differs from that base.
    pub async fn date_sources(&self, time: SystemTime, changed: &[ChangedPath]) -> git::Result<()> {
        let (tree, untracked) = (self.worktree.tree.clone(), self.worktree.ignored().await?);
        let changed = changed.iter().map(|change| change.path.clone()).collect();
        *self.clean_commit() = None;
        blocking(move || files::set_times(&tree, time, &changed, &untracked.into_iter().collect())).await?;
        // Refresh git's index with the new times now, or the next reset would write every file again.
        self.worktree.has_edits().await.map(drop)
    }

    /// Runs `setup`, and returns its result with the tracked files that it read, if the file system records reads.
    /// Every tracked file must already be dated `time`.
    pub async fn watch_reads<T>(
        &self,
        time: SystemTime,
        setup: impl Future<Output = T>,
    ) -> io::Result<(T, Option<Vec<String>>)> {
        let (tree, state) = (self.worktree.tree.clone(), self.worktree.state.clone());
        let watched = blocking(move || {
            let paths = reads::watched(&tree)?;
            reads::reset_access_times(&tree, &paths, time);
            reads::are_recorded(&state).map(|are_recorded| are_recorded.then_some(paths))
        });
        let (watched, tree) = (watched.await?, self.worktree.tree.clone());
        let result = setup.await;
        Ok((result, blocking(move || reads::since(&tree, watched?, time)).await))
    }

    /// Removes all that setup made or that was copied. The tracked files stay, as do an agent's ignored source files.
    pub async fn clear(&self) -> git::Result<()> {
        *self.clean_commit() = None;
        let sources: Vec<String> = data::read_json(&self.list_of_ignored_sources()).unwrap_or_default();
        self.worktree.remove_untracked(&sources).await?;
        let home = self.home();
        Ok(blocking(move || data::remove(&home)).await?)
    }

    /// Returns the disk space that the workspace's tree and home take.
    pub async fn disk_bytes(&self) -> u64 {
        let folders = [self.worktree.tree.clone(), self.home()];
        blocking(move || folders.iter().map(|folder| files::disk_bytes(folder)).sum()).await
    }

    /// Returns the ignored files that were written from the time `since` or in an earlier job, other than obvious build
    /// output. Any of them may be a source file that `.gitignore` hides.
    pub async fn ignored_sources(&self, since: SystemTime) -> git::Result<Vec<String>> {
        let (tree, list) = (self.worktree.tree.clone(), self.list_of_ignored_sources());
        let ignored = self.worktree.ignored().await?;
        let find = move || {
            let (earlier, mut sources): (Vec<String>, _) = (data::read_json(&list).unwrap_or_default(), Vec::new());
            for path in ignored.iter().filter(|path| !paths::is_tool_output(path)) {
                let found = files::written_since(&tree, path, since, &earlier, MAX_IGNORED_KEPT);
                if !paths::is_build_output(path) || found.len() <= MAX_SOURCES_IN_OUTPUT {
                    sources.extend(found);
                }
            }
            sources.sort();
            sources.dedup();
            sources.truncate(MAX_IGNORED_KEPT);
            data::write_json(&list, &sources)?;
            sources.truncate(MAX_IGNORED_REPORTED);
            io::Result::Ok(sources)
        };
        Ok(blocking(find).await?)
    }

    fn list_of_ignored_sources(&self) -> PathBuf {
        self.worktree.state.join("ignored-sources.json")
    }

    /// Removes a temporary workspace and waits for that. Dropping the workspace removes it in the background instead.
    pub async fn remove(mut self) -> io::Result<()> {
        let scratch = self.scratch.take();
        blocking(move || scratch.map_or(Ok(()), |folder| data::remove(&folder))).await
    }
}

async fn copy(layers: Vec<PathBuf>, to: PathBuf, wanted: fn(&Path) -> bool) -> io::Result<()> {
    blocking(move || layers.iter().try_for_each(|layer| files::copy_missing(layer, &to, wanted))).await
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if let Some(folder) = self.scratch.take() {
            // Anything that this fails to remove is removed when the worker next starts.
            tokio::task::spawn_blocking(move || data::remove(&folder));
        }
    }
}
