//! Keeps the server's checkpoint in step with a committing job's work, one upload at a time.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Job;
use crate::{
    failure::{Failure, FailureKind},
    git::{Oid, Work, Worktree},
    uplink::persist,
};

const SNAPSHOT_MESSAGE: &str = "Work in progress";

pub struct Checkpoints<'a> {
    job: &'a Job<'a>,
    worktree: &'a Worktree,
    start: &'a Work,
    /// The newest commit that has the worktree's files.
    newest: Oid,
    /// The commit that the server would give the next job. Unknown after an upload that may or may not have landed.
    stored: Option<Oid>,
}

impl<'a> Checkpoints<'a> {
    /// `leased` is the work that the lease gave, and `start` the same after any merges.
    pub(super) fn new(job: &'a Job<'a>, worktree: &'a Worktree, leased: &Work, start: &'a Work) -> Self {
        Self { job, worktree, start, newest: start.files, stored: (leased.base == start.base).then_some(leased.files) }
    }

    /// Stores the work at intervals, until `done`. An upload is never abandoned, lest it land after a newer one.
    pub async fn keep_until(&mut self, done: &CancellationToken) {
        let mut has_warned = false;
        while done.run_until_cancelled(tokio::time::sleep(self.job.worker.checkpoint_every)).await.is_some() {
            let stored = match self.worktree.snapshot(self.start).await {
                Ok(snapshot) => self.store_unfinished(snapshot.tree, false).await,
                Err(error) => Err(error.into()),
            };
            match stored {
                Ok(()) => {}
                Err(failure) if failure.kind == FailureKind::Revoked => return self.job.halt.revoke(),
                Err(failure) if failure.kind == FailureKind::Transient || has_warned => {
                    tracing::debug!(cause = failure.message, "a checkpoint was missed");
                }
                Err(failure) => {
                    self.job.log.warn(&format!("a checkpoint was missed: {}", failure.message));
                    has_warned = true;
                }
            }
        }
    }

    /// Stores `tree` as work in progress. With `insist`, it waits out an outage.
    pub async fn store_unfinished(&mut self, tree: Oid, insist: bool) -> Result<(), Failure> {
        let clone = &self.worktree.clone;
        if clone.tree_of(self.newest).await? != tree {
            self.newest = clone.commit(tree, &self.start.parents, SNAPSHOT_MESSAGE).await?;
        }
        self.store(self.newest, insist).await
    }

    pub async fn store(&mut self, commit: Oid, insist: bool) -> Result<(), Failure> {
        if self.stored == Some(commit) {
            return Ok(());
        }
        let job = self.job;
        let (checkpoint, pack) = self.worktree.clone.pack(&job.task.id, self.start.base, commit).await?;
        let pack = Arc::new(pack);
        let once = || job.worker.uplink.upload(&job.id, &checkpoint, pack.clone());
        self.stored = None;
        tokio::select! {
            () = job.halt.revoked() => return Err(Failure::revoked()),
            uploaded = async { if insist { persist(once).await } else { once().await } } => {
                uploaded.map_err(|error| error.into_failure("store the checkpoint"))?;
            }
        }
        self.stored = Some(commit);
        Ok(())
    }
}
