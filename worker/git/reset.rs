//! Resets a worktree in place. A worktree that is already correct costs only one scan of its files.

use std::{fs, path::Path, sync::atomic::Ordering};

use git2::Oid;

use super::{
    Checkout, CredentialProvider, Result, TreePosition, Worktree,
    command::Output,
    lfs,
    remote::{transport_error, with_origin},
};
use crate::worker::data;

/// Bounds the rounds of cleaning, each of which may uncover files that a removed `.gitignore` hid.
const CLEAN_ROUNDS: usize = 8;

impl Worktree {
    /// Makes the unignored files exactly those of `work`, and keeps the ignored ones. It leaves submodules as they are.
    pub async fn reset(&self, credential_provider: &impl CredentialProvider, work: &TreePosition) -> Result<()> {
        let tree = self.clone.tree_of(work.files).await?;
        if !self.is_at(tree).await? {
            self.note_index(None)?;
            self.check_out(credential_provider, work).await?;
            self.clean().await?;
            self.note_index(Some(tree))?;
        }
        self.make_kept_folders()?;
        self.show(work.head()).await
    }

    /// Records which tree the index holds. Call this with `None` before the index's entries change.
    pub(super) fn note_index(&self, tree: Option<Oid>) -> Result<()> {
        let path = self.index().with_added_extension("tree");
        Ok(tree.map_or_else(|| data::remove(&path), |tree| fs::write(&path, tree.to_string()))?)
    }

    async fn is_at(&self, tree: Oid) -> Result<bool> {
        let was_just_scanned = self.was_just_scanned.swap(false, Ordering::Relaxed);
        let (index, noted) = (self.index(), fs::read_to_string(self.index().with_added_extension("tree")));
        if !index.exists() || !noted.is_ok_and(|noted| noted == tree.to_string()) {
            return Ok(false);
        }
        // A check may have removed a submodule's folder, which the refresh does not look at.
        let is_gone = |path: &Path| self.sparse.shows(path.as_os_str().as_encoded_bytes()) && !self.has_folder(path);
        if self.gitlinks().await.is_ok_and(|links| links.iter().any(|link| is_gone(&link.path))) {
            return Ok(false);
        }
        Ok(was_just_scanned || self.matches_index().await?)
    }

    /// Whether the unignored files are exactly those of the index.
    pub(super) async fn matches_index(&self) -> Result<bool> {
        let strays = self.git(&self.index())?.args(["clean", "-ffd", "--dry-run"]).output();
        let (has_edits, strays) = tokio::try_join!(self.has_edits(), strays)?;
        Ok(!has_edits && strays.succeeded() && strays.stdout.is_empty())
    }

    /// Whether a tracked file differs from the index, or the index cannot be read.
    pub async fn has_edits(&self) -> Result<bool> {
        let refresh = self.git(&self.index())?.args(["update-index", "--ignore-submodules", "--refresh"]);
        Ok(!refresh.output().await?.succeeded())
    }

    async fn check_out(&self, credential_provider: &impl CredentialProvider, work: &TreePosition) -> Result<()> {
        self.clone.fetch_files(credential_provider, work.files, &self.sparse).await?;
        self.clone.fetch_changes(credential_provider, work.base, work.files).await?;
        let read_tree = ["read-tree", "--reset", "-u", &work.files.to_string()];
        let first = self.git(&self.index())?.args(read_tree).output().await?;
        if first.succeeded() {
            return Ok(());
        }
        if !lacks_lfs_object(&first) {
            // The index may be damaged, and it is only a cache.
            data::remove(&self.index())?;
        }
        match self.write_files(credential_provider, work.base, &[], &read_tree).await? {
            second if second.succeeded() => Ok(()),
            second => Err(second.into_error("read-tree")),
        }
    }

    /// Runs a git command that writes files, and lets it download the LFS objects that are missing.
    pub(super) async fn write_files(
        &self,
        credential_provider: &impl CredentialProvider,
        base: Oid,
        variables: &[(String, String)],
        arguments: &[&str],
    ) -> Result<Output> {
        let git =
            || self.git(&self.index()).map(|git| variables.iter().fold(git, |git, (name, value)| git.env(name, value)));
        if !lfs::is_used(&self.clone.path) {
            return git()?.args(arguments).output().await;
        }
        let mut output = self
            .clone
            .call_origin(self.clone.with_lfs_server(git()?, base).await?, credential_provider, arguments)
            .await?;
        // A user's checkout may never have downloaded the object, so the checkout's own origin is tried.
        if lacks_lfs_object(&output)
            && let Some(url) = Checkout::origin_of(&self.clone.url).await
        {
            output = with_origin(git()?, &url).args(arguments).output().await?;
        }
        if lacks_lfs_object(&output) { Err(transport_error("lfs", output)) } else { Ok(output) }
    }

    async fn clean(&self) -> Result<()> {
        for _ in 0..CLEAN_ROUNDS {
            let report = self.git(&self.index())?.args(["clean", "-ffd"]).run().await?;
            if !String::from_utf8_lossy(&report).contains(".gitignore") {
                break;
            }
        }
        Ok(())
    }
}

fn lacks_lfs_object(output: &Output) -> bool {
    !output.succeeded() && output.stderr.contains("Error downloading object")
}
