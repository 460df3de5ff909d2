//! Fetches the files that the lease names, and resets a workspace to them. The lease overrides whatever is on disk.

use std::{sync::Arc, time::Duration};

use drover::v1::{Checkpoint, Credential};

use super::{Findings, Job};
use crate::worker::{
    failure::Failure,
    git::{self, BareClone, Checkout, CredentialProvider, GitError, Oid, Sparse, TreePosition, Worktree},
    uplink::{UplinkError, retry_while_unavailable},
    workspace::Workspace,
};

/// How long a job waits for a call to the remote that it can do without.
pub const OPTIONAL_CALL_TIMEOUT: Duration = Duration::from_secs(30);
const FILTER_OF_PARTIAL_CHECKOUTS: &str = "blob:none";

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Reads the round's accepted commit, and never its work in progress.
    Read,
    /// Reads the accepted commit as `Read` does, and needs nothing new from the remote.
    Check,
    Commit,
    /// Commits, and must know the newest base.
    MergeBase,
    /// Reads the accepted commit as `Read` does, and must know the newest base.
    CatchUp,
}

impl Purpose {
    pub fn commits(self) -> bool {
        matches!(self, Self::Commit | Self::MergeBase)
    }
}

/// What every workspace of a job is made from.
pub struct Origin {
    pub clone: Arc<BareClone>,
    /// The base branch.
    pub branch: String,
    /// The newest commit of that branch in the job's work. No task's code is in it.
    pub commit: Oid,
}

impl CredentialProvider for Job<'_> {
    async fn credential(&self) -> git::Result<Option<Credential>> {
        self.ask_for_credential(false).await
    }
}

impl Job<'_> {
    pub(super) async fn ask_for_credential(&self, for_push: bool) -> git::Result<Option<Credential>> {
        if !self.source.borrow_credential {
            return Ok(None);
        }
        let credential = async { self.uplink()?.credential(&self.id, for_push).await };
        let credential = credential.await.map_err(|error| match error {
            UplinkError::Superseded => GitError::LeaseLost,
            UplinkError::Refused(_) => GitError::CredentialDenied(error.to_string()),
            _ => GitError::NoCredential(error.to_string()),
        })?;
        self.secrets.add([credential.password.clone()]);
        Ok(Some(credential))
    }

    pub(super) async fn checkout(&self) -> Option<&Checkout> {
        self.checkout.get_or_init(|| Checkout::at(&self.source.repo)).await.as_ref()
    }

    pub(super) async fn clone_of_project(&self) -> Result<Arc<BareClone>, Failure> {
        let is_partial = self.source.filter.is_empty() && self.checkout().await.is_some_and(Checkout::is_partial);
        let filter = if is_partial { FILTER_OF_PARTIAL_CHECKOUTS } else { &self.source.filter };
        Ok(self.worker.clones.get(&self.source.project, &self.source.repo, filter).await?)
    }

    /// Brings the lease's work into the project's clone.
    pub(super) async fn find_work(
        &self,
        purpose: Purpose,
        findings: &mut Findings,
    ) -> Result<(Origin, TreePosition), Failure> {
        let (clone, base) = (self.clone_of_project().await?, &mut findings.result.base);
        clone.follow(self.checkout().await).await?;
        let is_optional = !matches!(purpose, Purpose::MergeBase | Purpose::CatchUp) && !base.is_empty();
        let work = match &self.source.checkpoint {
            // With no server to download a checkpoint from, the repository itself holds its commit.
            Some(checkpoint) if self.worker.uplink.is_none() => {
                let commit = git::oid(&checkpoint.commit)?;
                self.unless_interrupted(clone.fetch_commit(self, commit)).await?;
                TreePosition::clean(git::oid(&checkpoint.base_commit)?, commit)
            }
            Some(checkpoint) => {
                let is_here = self.has(&clone, checkpoint).await?;
                if !(is_here && is_optional && purpose == Purpose::Check) {
                    self.fetch(&clone, base, is_here && is_optional).await?;
                }
                if !is_here {
                    self.download(&clone, checkpoint).await?;
                }
                self.work_in(&clone, checkpoint, purpose).await?
            }
            None => {
                let has_run_here = self.worktree(clone.clone()).is_valid();
                self.fetch(&clone, base, has_run_here && is_optional && self.source.builds_on.is_empty()).await?;
                let start = match self.accepted_commit()?.filter(|_| !purpose.commits()) {
                    // The CLI names a checkout's HEAD, which may be on no branch.
                    Some(commit) if self.worker.uplink.is_none() => {
                        clone.fetch_commit(self, commit).await.map(|()| commit)?
                    }
                    // A commit with no checkpoint is one of the base's: the round has changed nothing.
                    Some(commit) => require_base(&clone, commit).await.map(|()| commit)?,
                    None => self.with_deliveries(&clone, base, clone.base_tip(base).await?).await?,
                };
                TreePosition::clean(start, start)
            }
        };
        self.download_rivals(&clone).await?;
        let commit = self.before_deliveries(&clone, base, work.base).await?;
        Ok((Origin { clone, branch: base.clone(), commit }, work))
    }

    pub(super) fn accepted_commit(&self) -> git::Result<Option<Oid>> {
        Some(self.source.commit.as_str()).filter(|commit| !commit.is_empty()).map(git::oid).transpose()
    }

    /// Fetches from the remote, and fills in an empty `base` with the remote's default branch.
    pub(super) async fn fetch(&self, clone: &BareClone, base: &mut String, is_optional: bool) -> Result<(), Failure> {
        let fetch = async {
            if base.is_empty() {
                *base = match tokio::try_join!(clone.fetch(self), clone.remote_head(self))? {
                    ((), Some(branch)) => branch,
                    ((), None) => clone.likely_default_branch().await?,
                };
            } else if is_optional {
                let fetched = tokio::time::timeout(OPTIONAL_CALL_TIMEOUT, clone.fetch(self)).await;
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
        self.has_under(clone, checkpoint, &self.task.id).await
    }

    async fn has_under(&self, clone: &BareClone, checkpoint: &Checkpoint, name: &str) -> git::Result<bool> {
        let commit = git::oid(&checkpoint.commit)?;
        if checkpoint.commit == checkpoint.base_commit {
            return clone.has(commit).await;
        }
        clone.has_checkpoint(name, commit).await
    }

    /// Brings the checkpoint into a clone that has just fetched, unless it is there.
    pub(super) async fn download(&self, clone: &BareClone, checkpoint: &Checkpoint) -> Result<(), Failure> {
        self.download_pack(clone, checkpoint, 0).await
    }

    /// `rival` is the number of the candidate whose checkpoint this is, or 0 for the task's own.
    pub(super) async fn download_pack(
        &self,
        clone: &BareClone,
        checkpoint: &Checkpoint,
        rival: u32,
    ) -> Result<(), Failure> {
        let name = if rival == 0 { self.task.id.clone() } else { format!("{}-{rival}", self.task.id) };
        // With deliveries, the base may be missing here because the pack itself brings it.
        if !self.has_deliveries() {
            require_base(clone, git::oid(&checkpoint.base_commit)?).await?;
        }
        if self.has_under(clone, checkpoint, &name).await? {
            return Ok(());
        }
        let download = retry_while_unavailable(|| async {
            let mut pack = clone.pack_file()?;
            self.uplink()?.download(&self.id, rival, &mut pack).await?;
            Ok(pack)
        });
        let failed = |error: UplinkError| error.into_failure("download the checkpoint");
        let pack = self.unless_interrupted(async { download.await.map_err(failed) }).await?;
        Ok(clone.unpack(&name, checkpoint, pack).await?)
    }

    async fn work_in(&self, clone: &BareClone, checkpoint: &Checkpoint, purpose: Purpose) -> git::Result<TreePosition> {
        let (base, newest) = (git::oid(&checkpoint.base_commit)?, git::oid(&checkpoint.commit)?);
        let accepted = self.accepted_commit()?.unwrap_or(base);
        if newest == accepted {
            Ok(TreePosition::clean(base, accepted))
        } else if !purpose.commits() && clone.has(accepted).await? {
            // The work in progress may have merged a base that the accepted commit lacks.
            Ok(TreePosition::clean(clone.common_ancestor(base, accepted).await?, accepted))
        } else if !purpose.commits() || newest == base {
            // Work that has moved to a rewritten base no longer holds the accepted commit.
            Ok(TreePosition::clean(base, base))
        } else {
            clone.resume(base, newest).await
        }
    }

    /// Returns the task's own worktree.
    pub(super) fn worktree(&self, clone: Arc<BareClone>) -> Worktree {
        Worktree::new(clone, self.task.tree(), self.task.state.clone(), &self.source.branch)
            .limited_to(Sparse::new(&self.source.sparse))
    }

    /// An empty workspace that is removed when it is dropped.
    pub(super) async fn temporary_workspace(&self, origin: &Origin) -> Result<Workspace, Failure> {
        let workspace = Workspace::temporary(&self.worker.data.scratch(), |tree, state| {
            Worktree::new(origin.clone.clone(), tree, state, &self.source.branch)
                .limited_to(Sparse::new(&self.source.sparse))
        })?;
        workspace.worktree.read_refs(Some((&origin.branch, origin.commit))).await?;
        Ok(workspace)
    }

    /// Resets the worktree and its submodules, unless nothing has run since that was done.
    pub(super) async fn reset(&self, workspace: &Workspace, work: &TreePosition) -> Result<(), Failure> {
        if *workspace.clean_commit() == Some(work.files) {
            return Ok(());
        }
        let reset = async {
            workspace.worktree.reset(self, work).await?;
            if self.source.submodules {
                workspace.worktree.reset_submodules(&self.worker.clones, &self.source.project, self, work).await?;
            }
            Ok::<_, GitError>(())
        };
        self.unless_interrupted(reset).await?;
        *workspace.clean_commit() = Some(work.files);
        Ok(())
    }
}

pub async fn require_base(clone: &BareClone, commit: Oid) -> git::Result<()> {
    if clone.has(commit).await? { Ok(()) } else { Err(GitError::BaseLost(commit)) }
}
