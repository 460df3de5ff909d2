//! Limits the size of the data folder. Only what is past retention, or what the server can supply again, is removed.

use std::{convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use bytesize::ByteSize;
use tokio::{sync::watch, time::Instant};

use super::task_locks::TaskLocks;
use crate::worker::{
    args::Args,
    data::{self, TaskFolder, blocking},
    git::Worktree,
    job::{self, Worker},
};

const DISK_CHECK: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_BETWEEN_SWEEPS: Duration = Duration::from_secs(10 * 60);
/// Even on a full disk, a person gets this long to read a released task's raw output.
const SHORTEST_KEEP: Duration = Duration::from_mins(10);

pub struct Upkeep {
    worker: Arc<Worker>,
    task_locks: TaskLocks,
    keep: Duration,
    /// Why the worker takes no job, while its disk is short of room.
    pub shortage: watch::Sender<Option<String>>,
}

impl Upkeep {
    pub fn new(worker: Arc<Worker>, task_locks: TaskLocks, args: &Args) -> Self {
        let upkeep = Self { worker, task_locks, keep: args.keep_folders, shortage: watch::Sender::default() };
        upkeep.publish_shortage();
        upkeep
    }

    pub async fn run(self) -> Infallible {
        let (mut sweep_at, mut was_short) = (Instant::now(), false);
        loop {
            if Instant::now() >= sweep_at {
                self.sweep(self.keep).await;
                sweep_at = Instant::now() + self.keep.min(LONGEST_BETWEEN_SWEEPS);
            }
            if self.is_short() {
                self.evict().await;
            }
            let is_short = self.publish_shortage();
            if is_short && !was_short {
                tracing::warn!("cannot make room on the disk, so no new job is taken; see --min-free-disk");
            } else if was_short && !is_short {
                tracing::info!("the disk has room again");
            }
            was_short = is_short;
            tokio::time::sleep(DISK_CHECK.min(self.keep.max(SHORTEST_PAUSE))).await;
        }
    }

    fn is_short(&self) -> bool {
        self.worker.data.free_bytes().cast_unsigned() < self.worker.min_free_disk
    }

    /// Tells the session whether the disk is short of space, and returns true if it is.
    fn publish_shortage(&self) -> bool {
        let shortage = self.is_short().then(|| {
            let least = ByteSize(self.worker.min_free_disk);
            format!("the worker's disk has less than {least} free; free some space, or lower --min-free-disk")
        });
        let is_short = shortage.is_some();
        self.shortage.send_if_modified(|published| std::mem::replace(published, shortage).is_some() != is_short);
        is_short
    }

    async fn sweep(&self, keep: Duration) {
        for task in self.worker.data.task_folders() {
            let Some(_lock) = self.task_locks.take_if_idle(&task.id) else { continue };
            blocking(move || {
                for path in expired(&task, keep) {
                    if let Err(cause) = data::remove(&path) {
                        tracing::warn!(%cause, "cannot remove {}", path.display());
                    }
                }
            })
            .await;
        }
        self.worker.bases.remove_unused(keep).await;
        self.remove_clones(keep).await;
    }

    async fn remove_clones(&self, keep: Duration) {
        let of_worktrees =
            || self.worker.data.task_folders().iter().flat_map(|task| Worktree::clones_of(&task.state)).collect();
        self.worker.clones.remove_unused(keep, of_worktrees).await;
    }

    /// Removes idle worktrees, the longest idle first, then prepared bases, unused clones and released tasks' folders,
    /// until there is room.
    async fn evict(&self) {
        let mut tasks = self.worker.data.task_folders();
        tasks.retain(|task| task.tree().exists());
        tasks.sort_by_cached_key(|task| std::cmp::Reverse(data::unchanged_for(&task.state)));
        for task in tasks {
            let Some(_lock) = self.task_locks.take_if_idle(&task.id) else { continue };
            if !task.unsaved_mark().exists() {
                tracing::warn!(task = task.id, "the disk is short of room, so the task's idle worktree is removed");
                job::release(&task).await;
            }
            if !self.is_short() {
                return;
            }
        }
        while self.worker.bases.evict_one().await {
            if !self.is_short() {
                return;
            }
        }
        self.remove_clones(Duration::ZERO).await;
        if self.is_short() {
            self.sweep(SHORTEST_KEEP).await;
        }
    }
}

/// Returns the paths that are past retention: a released task's whole folder, or else the worktrees that were moved
/// aside in the task's folder.
fn expired(task: &TaskFolder, keep: Duration) -> Vec<PathBuf> {
    let idle = data::unchanged_for(&task.root).min(data::unchanged_for(&task.meta(drover::text::RUNNER_LOG)));
    if !task.state.exists() && idle >= keep {
        return vec![task.root.clone()];
    }
    data::entries(&task.root).filter(|path| data::is_aside(path) && data::unchanged_for(path) >= keep).collect()
}
