//! A task's worktree: got or created for each job, reset in place, and removed only when the task ends.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use git2::Repository;
use serde::{Deserialize, Serialize};

use super::{
    BareClone, Result, Sparse,
    command::Git,
    pack::checkpoint_ref,
    remote::{TAGS, refs_under},
    submodules::{Submodule, folder_of_states},
    view::{Access, View},
};
use crate::data::{self, TaskFolder, blocking};

/// What must be undone in a clone when the task is released.
#[derive(Deserialize, PartialEq, Serialize)]
struct Record {
    clone: PathBuf,
    id: String,
    branch: String,
    sparse: Sparse,
}

impl Record {
    const FILE: &str = "worktree.json";

    fn read(state: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(state.join(Self::FILE)).ok()?).ok()
    }

    fn unlink(&self, tree: &Path) -> Result<()> {
        View::new(&self.clone, &self.id, tree).unlink(&self.branch)
    }
}

pub struct Worktree {
    pub clone: Arc<BareClone>,
    /// A submodule's has an id and a state folder of its own.
    pub(super) task: TaskFolder,
    pub(super) tree: PathBuf,
    /// Empty for a submodule, whose HEAD is detached.
    pub(super) branch: String,
    pub(super) sparse: Sparse,
    /// As they were last reset, at every depth.
    pub(super) submodules: Mutex<Vec<Arc<Submodule>>>,
}

impl Worktree {
    /// Touches nothing on disk.
    pub fn new(clone: Arc<BareClone>, task: &TaskFolder, branch: &str) -> Self {
        let (tree, branch) = (task.tree(), branch.to_owned());
        Self { clone, task: task.clone(), tree, branch, sparse: Sparse::default(), submodules: Mutex::default() }
    }

    pub fn limited_to(self, sparse: Sparse) -> Self {
        Self { sparse, ..self }
    }

    pub(super) fn view(&self) -> View {
        View::new(&self.clone.path, &self.task.id, &self.tree)
    }

    pub fn is_valid(&self) -> bool {
        self.view().is_linked()
    }

    pub(super) fn submodules(&self) -> Vec<Arc<Submodule>> {
        self.submodules.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn set_submodules(&self, submodules: Vec<Arc<Submodule>>) {
        *self.submodules.lock().unwrap_or_else(PoisonError::into_inner) = submodules;
    }

    /// What git needs in order to work in the worktree and its submodules.
    pub fn access(&self) -> Vec<Access> {
        let submodules = self.submodules();
        let worktrees = submodules.iter().map(|submodule| &submodule.worktree).chain([self]);
        worktrees.map(|worktree| worktree.view().access()).collect()
    }

    /// The worker's own index. Its stat data is what makes resets and snapshots quick.
    pub(super) fn index(&self) -> PathBuf {
        self.task.state.join("index")
    }

    pub(super) fn git(&self, index: &Path) -> Result<Git> {
        // Cleaning through a link would remove somebody else's files.
        if !self.tree.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Err(io::Error::other("the worktree's folder was removed or replaced").into());
        }
        // The task's turn keeps any other git from this index, so a lock is a killed one's.
        data::remove(&index.with_added_extension("lock"))?;
        // A partial clone would fetch on demand from "origin", which here could be a folder of the agent's.
        let git = self.clone.git().in_tree(&self.tree, index).env("GIT_ALLOW_PROTOCOL", "");
        Ok(if self.sparse.is_whole() { git } else { git.setting("core.sparseCheckout", "true") })
    }

    /// Makes sure of a folder for `reset` to fill. Answers where it moved one that was no valid worktree.
    pub async fn get_or_create(&self) -> Result<Option<PathBuf>> {
        let is_valid = self.is_valid();
        self.register()?;
        if is_valid {
            return Ok(None);
        }
        data::remove(&self.index())?;
        data::remove(&self.task.setup_mark())?;
        let aside = data::move_aside(&self.tree)?;
        fs::create_dir_all(&self.tree)?;
        Ok(aside)
    }

    /// Records the worktree for its release, and undoes an earlier one of another clone, branch or extent.
    pub(super) fn register(&self) -> Result<()> {
        let (clone, id, branch) = (self.clone.path.clone(), self.task.id.clone(), self.branch.clone());
        let record = Record { clone, id, branch, sparse: self.sparse.clone() };
        self.sparse.write(&self.clone.path)?;
        let earlier = Record::read(&self.task.state);
        if earlier.as_ref() == Some(&record) {
            return Ok(());
        }
        if let Some(earlier) = earlier {
            self.note_index(None)?;
            if self.sparse.is_whole() && !earlier.sparse.is_whole() {
                // It would go on leaving files out.
                data::remove(&self.index())?;
            }
            earlier.unlink(&self.tree)?;
        }
        fs::create_dir_all(&self.task.state)?;
        Ok(fs::write(self.task.state.join(Record::FILE), serde_json::to_vec(&record).map_err(io::Error::other)?)?)
    }

    /// Lets git in the worktree see `origin/BASE` and `origin/BRANCH` as they were last fetched.
    pub async fn show_origin(&self, base: &str) -> Result<()> {
        let names = [base, &self.branch].map(|branch| format!("refs/remotes/origin/{branch}"));
        let view = self.view();
        self.clone
            .with(move |repo| {
                let tips = names.into_iter().filter_map(|name| repo.refname_to_id(&name).ok().map(|tip| (name, tip)));
                view.set_refs(&tips.collect::<Vec<_>>())
            })
            .await
    }

    /// Lets git in the worktree see the tags that were last fetched, for `git describe`.
    pub async fn show_tags(&self) -> Result<()> {
        let view = self.view();
        self.clone.with(move |repo| view.set_tags(&refs_under(repo, TAGS)?)).await
    }

    /// Removes the task's worktree and refs. Its artefacts and logs stay.
    pub async fn release(task: &TaskFolder) -> Result<()> {
        let task = task.clone();
        let clone = blocking(move || -> Result<Option<PathBuf>> {
            data::remove(&task.tree())?;
            for submodule in data::entries(&folder_of_states(&task)).filter_map(|state| Record::read(&state)) {
                submodule.unlink(&task.tree())?;
            }
            let record = Record::read(&task.state);
            if let Some(record @ Record { clone, .. }) = &record {
                record.unlink(&task.tree())?;
                if let Ok(repo) = Repository::open_bare(clone)
                    && let Ok(mut checkpoint) = repo.find_reference(&checkpoint_ref(&task.id))
                {
                    checkpoint.delete()?;
                }
            }
            // Last, so that a release that failed is asked for again at the next connection.
            data::remove(&task.state)?;
            Ok(record.map(|record| record.clone))
        })
        .await?;
        if let Some(clone) = clone {
            // Nothing waits for housekeeping, and git does none until it is due.
            tokio::spawn(Git::new(&clone).args(["gc", "--auto", "--quiet"]).output());
        }
        Ok(())
    }
}
