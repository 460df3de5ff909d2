//! Brings the worktree to the files that the lease names. The lease is the truth, whatever is on disk.

use std::{sync::Arc, time::Duration};

use drover::v1::{Checkpoint, Credential};

use super::{Findings, Job, programs::TreeState};
use crate::{
    failure::Failure,
    git::{self, BareClone, GitError, Lender, Oid, PackFile, Sparse, Work, Worktree},
    uplink::{UplinkError, persist},
};

/// How long a job that can do without a fetch waits for one.
const OPTIONAL_FETCH: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Reads the round's accepted commit, and never its work in progress.
    Read,
    Commit,
    /// Commits, and must know the newest base.
    MergeBase,
}

impl Lender for Job<'_> {
    async fn lend(&self) -> git::Result<Option<Credential>> {
        if !self.source.borrow_credential {
            return Ok(None);
        }
        let credential = self.worker.uplink.credential(&self.id).await.map_err(|error| match error {
            UplinkError::Superseded => GitError::LeaseLost,
            UplinkError::Refused(_) => GitError::CredentialDenied(error.to_string()),
            _ => GitError::NoCredential(error.to_string()),
        })?;
        self.secrets.add([credential.password.clone()]);
        Ok(Some(credential))
    }
}

impl Job<'_> {
    pub(super) async fn clone_of_project(&self) -> Result<Arc<BareClone>, Failure> {
        Ok(self.worker.clones.get(&self.source.project, &self.source.repo, &self.source.filter).await?)
    }

    /// Gets or creates the worktree, fetches, runs `before_job`, and resets the tree to the work that it answers.
    pub(super) async fn prepare(&self, purpose: Purpose, findings: &mut Findings) -> Result<(Worktree, Work), Failure> {
        let clone = self.clone_of_project().await?;
        let worktree =
            Worktree::new(clone.clone(), &self.task, &self.source.branch).limited_to(Sparse::new(&self.source.sparse));
        let base = &mut findings.result.base;
        let is_new = !worktree.is_valid();
        let can_skip_fetch = !is_new && purpose != Purpose::MergeBase && !base.is_empty();

        let work = match &self.source.checkpoint {
            Some(checkpoint) if self.has(&clone, checkpoint).await? && !base.is_empty() => {
                // The files do not depend on the fetch, so neither waits for the other.
                let work = self.work_in(&clone, checkpoint, purpose).await?;
                let (fetched, filled) =
                    tokio::join!(self.fetch(&clone, base, can_skip_fetch), self.fill(&worktree, &work));
                fetched.and(filled).map(|()| work)?
            }
            checkpoint => {
                self.fetch(&clone, base, can_skip_fetch && checkpoint.is_none() && self.source.builds_on.is_empty())
                    .await?;
                let work = match (checkpoint, self.accepted_commit()?) {
                    (Some(checkpoint), _) => {
                        self.download(&clone, checkpoint).await?;
                        self.work_in(&clone, checkpoint, purpose).await?
                    }
                    // A commit with no checkpoint is one of the base's: the round has changed nothing.
                    (None, Some(commit)) if purpose == Purpose::Read => {
                        require_base(&clone, commit).await?;
                        Work::clean(commit, commit)
                    }
                    (None, _) => {
                        let start = self.with_deliveries(&clone, base, clone.base_tip(base).await?).await?;
                        Work::clean(start, start)
                    }
                };
                self.fill(&worktree, &work).await.map(|()| work)?
            }
        };
        worktree.show_origin(base).await?;
        // There may be thousands, so not every job reads them.
        if (is_new || purpose != Purpose::Read)
            && let Err(error) = worktree.show_tags().await
        {
            self.log.warn(&format!("the worktree may lack some tags: {error}"));
        }
        self.run_before().await?;
        self.reset(&worktree, &work).await?;
        Ok((worktree, work))
    }

    pub(super) fn accepted_commit(&self) -> git::Result<Option<Oid>> {
        Some(self.source.commit.as_str()).filter(|commit| !commit.is_empty()).map(git::oid).transpose()
    }

    /// Also fills in an empty `base` with the remote's default branch.
    pub(super) async fn fetch(&self, clone: &BareClone, base: &mut String, is_optional: bool) -> Result<(), Failure> {
        let fetch = async {
            if base.is_empty() {
                *base = match tokio::try_join!(clone.fetch(self), clone.remote_head(self))? {
                    ((), Some(branch)) => branch,
                    ((), None) => clone.likely_default_branch().await?,
                };
            } else if is_optional {
                let fetched = tokio::time::timeout(OPTIONAL_FETCH, clone.fetch(self)).await;
                let no_answer = |_| Err(GitError::Unreachable("it does not answer".to_owned()));
                if let Err(error) = fetched.unwrap_or_else(no_answer) {
                    self.log.warn(&format!("the fetch failed, so the job goes on with what is here: {error}"));
                }
            } else {
                clone.fetch(self).await?;
            }
            Ok::<(), GitError>(())
        };
        self.unless_interrupted(fetch).await
    }

    pub(super) async fn has(&self, clone: &BareClone, checkpoint: &Checkpoint) -> git::Result<bool> {
        let commit = git::oid(&checkpoint.commit)?;
        if checkpoint.commit == checkpoint.base_commit {
            return clone.has(commit).await;
        }
        clone.has_checkpoint(&self.task.id, commit).await
    }

    /// Brings the checkpoint into a clone that has just fetched, unless it is there.
    pub(super) async fn download(&self, clone: &BareClone, checkpoint: &Checkpoint) -> Result<(), Failure> {
        // Otherwise the pack may bring the base itself.
        if !self.has_deliveries() {
            require_base(clone, git::oid(&checkpoint.base_commit)?).await?;
        }
        if self.has(clone, checkpoint).await? {
            return Ok(());
        }
        let download = persist(|| async {
            let mut pack = PackFile::new(clone)?;
            self.worker.uplink.download(&self.id, &mut pack).await?;
            Ok(pack)
        });
        let failed = |error: UplinkError| error.into_failure("download the checkpoint");
        let pack = self.unless_interrupted(async { download.await.map_err(failed) }).await?;
        Ok(clone.unpack(&self.task.id, checkpoint, pack).await?)
    }

    async fn work_in(&self, clone: &BareClone, checkpoint: &Checkpoint, purpose: Purpose) -> git::Result<Work> {
        let (base, newest) = (git::oid(&checkpoint.base_commit)?, git::oid(&checkpoint.commit)?);
        let accepted = self.accepted_commit()?.unwrap_or(base);
        if newest == accepted {
            Ok(Work::clean(base, accepted))
        } else if purpose == Purpose::Read {
            // The work in progress may have merged a base that the accepted commit lacks.
            Ok(Work::clean(clone.common_ancestor(base, accepted).await?, accepted))
        } else if newest == base {
            Ok(Work::clean(base, base))
        } else {
            clone.resume(base, newest).await
        }
    }

    async fn fill(&self, worktree: &Worktree, work: &Work) -> Result<(), Failure> {
        if let Some(aside) = worktree.get_or_create().await? {
            self.log.warn(&format!("the task's folder held no valid worktree; that is now {}", aside.display()));
        }
        self.tree().holds = None;
        self.reset(worktree, work).await.map(drop)
    }

    /// Resets the worktree and its submodules, unless nothing has run since that was done. Answers the untracked paths
    /// that it removed.
    pub(super) async fn reset(&self, worktree: &Worktree, work: &Work) -> Result<Vec<String>, Failure> {
        if self.tree().holds == Some(work.files) {
            return Ok(Vec::new());
        }
        let reset = async {
            let removed = worktree.reset(self, work).await?;
            if self.source.submodules {
                worktree.reset_submodules(&self.worker.clones, &self.source.project, self, work).await?;
            }
            Ok::<_, GitError>(removed)
        };
        let removed = self.unless_interrupted(reset).await?;
        *self.tree() = TreeState { holds: Some(work.files), access: worktree.access() };
        Ok(removed)
    }
}

pub async fn require_base(clone: &BareClone, commit: Oid) -> git::Result<()> {
    if clone.has(commit).await? { Ok(()) } else { Err(GitError::BaseLost(commit)) }
}
