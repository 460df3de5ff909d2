//! The files of one commit in a folder, which the worker resets in place and snapshots with an index of its own.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, atomic::AtomicBool},
};

use drover::lock;
use git2::Repository;
use serde::{Deserialize, Serialize};

use super::{
    BareClone, Result, Sparse,
    command::Git,
    pack::checkpoint_ref,
    submodules::{Submodule, folder_of_states},
};
use crate::worker::data::{self, TaskFolder, blocking};

/// What the worktree was made from.
#[derive(Deserialize, PartialEq, Serialize)]
struct HostRecord {
    clone: PathBuf,
    sparse: Sparse,
}

impl HostRecord {
    const FILE: &str = "worktree.json";

    fn read(state: &Path) -> Option<Self> {
        data::read_json(&state.join(Self::FILE))
    }
}

pub struct Worktree {
    pub clone: Arc<BareClone>,
    pub tree: PathBuf,
    /// The folder of the worker's private state for this worktree. A submodule has a folder of its own.
    pub state: PathBuf,
    /// Empty for a submodule, whose HEAD is detached.
    pub(super) branch: String,
    pub(super) sparse: Sparse,
    /// A temporary worktree fetches a submodule only if the worker lacks its commit.
    pub is_temporary: bool,
    /// The submodules at every depth, as of their last reset.
    submodules: Mutex<Vec<Arc<Submodule>>>,
    /// The lines of `packed-refs` for the worktree's `.git` folder, and the name of the base branch.
    refs: Mutex<(String, Option<String>)>,
    /// The files were just found to match the index, so the reset that follows need not scan them again.
    pub(super) was_just_scanned: AtomicBool,
    /// A snapshot has met a file that no checkpoint could hold.
    pub(super) has_large_files: AtomicBool,
}

impl Worktree {
    /// Touches nothing on disk.
    pub fn new(clone: Arc<BareClone>, tree: PathBuf, state: PathBuf, branch: &str) -> Self {
        let (sparse, submodules, refs, was_just_scanned, has_large_files) = Default::default();
        Self {
            clone,
            tree,
            state,
            branch: branch.to_owned(),
            sparse,
            is_temporary: false,
            submodules,
            refs,
            was_just_scanned,
            has_large_files,
        }
    }

    pub fn limited_to(self, sparse: Sparse) -> Self {
        Self { sparse, ..self }
    }

    /// Whether the folder is one that the worker filled from this clone.
    pub fn is_valid(&self) -> bool {
        self.tree.symlink_metadata().is_ok_and(|tree| tree.is_dir())
            && self.tree.join(".git").symlink_metadata().is_ok()
            && HostRecord::read(&self.state).is_some_and(|record| record.clone == self.clone.path)
    }

    pub(super) fn submodules(&self) -> Vec<Arc<Submodule>> {
        lock(&self.submodules).clone()
    }

    pub(super) fn set_submodules(&self, submodules: Vec<Arc<Submodule>>) {
        *lock(&self.submodules) = submodules;
    }

    pub(super) fn refs(&self) -> MutexGuard<'_, (String, Option<String>)> {
        lock(&self.refs)
    }

    /// The worker's own index. Its stat data is what makes resets and snapshots quick.
    pub(super) fn index(&self) -> PathBuf {
        self.state.join("index")
    }

    pub(super) fn git(&self, index: &Path) -> Result<Git> {
        // Cleaning through a link would remove somebody else's files.
        if !self.tree.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Err(io::Error::other("the worktree's folder was removed or replaced").into());
        }
        // Only one job of a task runs git on this index at a time, so any lock file was left by a killed git.
        data::remove(&index.with_added_extension("lock"))?;
        // A partial clone would fetch on demand from "origin", which here could be a folder of the agent's.
        let git = self.clone.git().in_tree(&self.tree, index).env("GIT_ALLOW_PROTOCOL", "");
        let git = git.setting("core.excludesFile", &self.exclude_file().to_string_lossy());
        Ok(if self.sparse.is_whole() { git } else { git.setting("core.sparseCheckout", "true") })
    }

    /// Ensures that there is a folder for `reset` to fill. If an invalid worktree was moved aside, returns its new
    /// path.
    pub fn get_or_create(&self) -> Result<Option<PathBuf>> {
        let aside = if self.is_valid() { None } else { self.start_again()? };
        self.register()?;
        Ok(aside)
    }

    /// Replaces the worktree's folder with an empty one. Returns where the old folder was moved, if there was one.
    pub fn start_again(&self) -> Result<Option<PathBuf>> {
        let aside = data::move_aside(&self.tree)?;
        for stale in [
            self.index(),
            self.kept_settings(),
            self.exclude_file(),
            self.list_of_folders(),
            folder_of_states(&self.state),
        ] {
            data::remove(&stale)?;
        }
        fs::create_dir_all(&self.tree)?;
        Ok(aside)
    }

    /// Records what the worktree is made from, and discards state that belongs to another clone or sparse checkout.
    pub(super) fn register(&self) -> Result<()> {
        let record = HostRecord { clone: self.clone.path.clone(), sparse: self.sparse.clone() };
        self.sparse.write(&self.clone.path)?;
        let earlier = HostRecord::read(&self.state);
        if earlier.as_ref() == Some(&record) {
            return Ok(());
        }
        if let Some(earlier) = earlier {
            self.note_index(None)?;
            data::remove(&self.kept_settings())?;
            if self.sparse.is_whole() && !earlier.sparse.is_whole() {
                // The index of a sparse checkout would keep leaving files out.
                data::remove(&self.index())?;
            }
        }
        fs::create_dir_all(&self.state)?;
        Ok(data::write_json(&self.state.join(HostRecord::FILE), &record)?)
    }

    /// The clones that the worktree with this `state` folder and its submodules were made from.
    pub fn clones_of(state: &Path) -> Vec<PathBuf> {
        let states = data::entries(&folder_of_states(state)).chain([state.to_owned()]);
        states.filter_map(|state| Some(HostRecord::read(&state)?.clone)).collect()
    }

    /// Removes the task's worktree and its checkpoint's ref. Its artefacts and logs stay. A worktree with work that no
    /// checkpoint holds is moved aside.
    pub async fn release(task: &TaskFolder) -> Result<()> {
        if let Some(HostRecord { clone, sparse }) = HostRecord::read(&task.state) {
            let clone = Arc::new(BareClone { path: clone, ..BareClone::default() });
            let worktree = Self::new(clone, task.tree(), task.state.clone(), "").limited_to(sparse);
            if (task.unsaved_mark().exists() || !worktree.edited_by_hand().await.is_empty())
                && let Some(aside) = data::move_aside(&task.tree())?
            {
                tracing::warn!(task = task.id, "work that no checkpoint holds is kept in {}", aside.display());
            }
        }
        let task = task.clone();
        let clone = blocking(move || -> Result<Option<PathBuf>> {
            data::remove(&task.tree())?;
            let clone = HostRecord::read(&task.state).map(|record| record.clone);
            if let Some(Ok(repo)) = clone.as_ref().map(Repository::open_bare) {
                let own = checkpoint_ref(&task.id);
                let of_rivals: Vec<_> = repo.references_glob(&format!("{own}-*"))?.flatten().collect();
                repo.find_reference(&own).into_iter().chain(of_rivals).try_for_each(|mut it| it.delete())?;
            }
            // The state is removed last, so that a failed release is requested again at the next connection.
            data::remove(&task.state)?;
            Ok(clone)
        })
        .await?;
        if let Some(clone) = clone {
            // Nothing waits for housekeeping, and git does none until it is due.
            tokio::spawn(Git::new(&clone).args(["gc", "--auto", "--quiet"]).output());
        }
        Ok(())
    }
}
