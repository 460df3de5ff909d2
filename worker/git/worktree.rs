//! A task's worktree: got or created for each job, reset in place, and removed only when the task ends.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use git2::Repository;
use serde::{Deserialize, Serialize};

use super::{
    BareClone, Result, Work,
    command::Git,
    pack::checkpoint_ref,
    remote::{TAGS, refs_under},
    view::View,
};
use crate::data::{self, TaskFolder, blocking};

/// Bounds the rounds of cleaning, each of which may uncover files that a removed `.gitignore` hid.
const CLEAN_ROUNDS: usize = 8;

/// What must be undone in a clone when the task is released.
#[derive(Deserialize, PartialEq, Serialize)]
struct Record {
    clone: PathBuf,
    branch: String,
}

impl Record {
    fn path(task: &TaskFolder) -> PathBuf {
        task.state.join("worktree.json")
    }

    fn read(task: &TaskFolder) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::path(task)).ok()?).ok()
    }
}

pub struct Worktree {
    pub clone: Arc<BareClone>,
    pub(super) task: TaskFolder,
    pub(super) branch: String,
}

impl Worktree {
    /// Touches nothing on disk.
    pub fn new(clone: Arc<BareClone>, task: &TaskFolder, branch: &str) -> Self {
        Self { clone, task: task.clone(), branch: branch.to_owned() }
    }

    fn view(&self) -> View {
        View::new(&self.clone.path, &self.task)
    }

    pub fn is_valid(&self) -> bool {
        self.view().is_linked()
    }

    /// The worker's own index. Its stat data is what makes resets and snapshots quick.
    pub(super) fn index(&self) -> PathBuf {
        self.task.state.join("index")
    }

    pub(super) fn git(&self, index: &Path) -> Result<Git> {
        let tree = self.task.tree();
        // Cleaning through a link would remove somebody else's files.
        if !tree.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Err(io::Error::other("the worktree's folder was removed or replaced").into());
        }
        // The task's turn keeps any other git from this index, so a lock is a killed one's.
        data::remove(&index.with_added_extension("lock"))?;
        Ok(self.clone.git().in_tree(&tree, index))
    }

    /// Makes sure of a folder for `reset` to fill. Answers where it moved one that was no valid worktree.
    pub async fn get_or_create(&self) -> Result<Option<PathBuf>> {
        let record = Record { clone: self.clone.path.clone(), branch: self.branch.clone() };
        let (task, index, view) = (self.task.clone(), self.index(), self.view());
        blocking(move || {
            fs::create_dir_all(&task.state)?;
            let is_valid = view.is_linked();
            let earlier = Record::read(&task);
            if earlier.as_ref() != Some(&record) {
                if let Some(earlier) = earlier {
                    View::new(&earlier.clone, &task).unlink(&earlier.branch)?;
                }
                fs::write(Record::path(&task), serde_json::to_vec(&record).map_err(io::Error::other)?)?;
            }
            if is_valid {
                return Ok(None);
            }
            data::remove(&index)?;
            data::remove(&task.setup_mark())?;
            let aside = data::move_aside(&task.tree())?;
            fs::create_dir_all(task.tree())?;
            Ok(aside)
        })
        .await
    }

    /// Makes the unignored files exactly those of `work`, and keeps the ignored ones. Answers the untracked paths
    /// that it removed.
    pub async fn reset(&self, work: &Work) -> Result<Vec<String>> {
        let index = self.index();
        let read_tree = ["read-tree", "--reset", "-u", &work.files.to_string()];
        if self.git(&index)?.args(read_tree).run().await.is_err() {
            // The index may be damaged, and it is only a cache.
            data::remove(&index)?;
            self.git(&index)?.args(read_tree).run().await?;
        }
        let mut removed = Vec::new();
        for _ in 0..CLEAN_ROUNDS {
            let report = self.git(&index)?.args(["clean", "-ffd"]).run().await?;
            let report = String::from_utf8_lossy(&report);
            removed.extend(report.lines().filter_map(|line| line.strip_prefix("Removing ")).map(str::to_owned));
            if !report.contains(".gitignore") {
                break;
            }
        }
        let (view, branch, head) = (self.view(), self.branch.clone(), work.head());
        blocking(move || view.show(&branch, head, &index)).await?;
        Ok(removed)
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
            let record = Record::read(&task);
            if let Some(Record { clone, branch }) = &record {
                View::new(clone, &task).unlink(branch)?;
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
