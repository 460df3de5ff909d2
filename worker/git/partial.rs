//! Fetches the files that a job needs into a partial clone, all at once. git2 cannot fetch a file on demand, and git
//! would ask for them one by one.

use std::collections::BTreeSet;

use git2::{OdbLookupFlags, Oid, Repository};

use super::{BareClone, CredentialProvider, Result, Sparse, changes, remote::transport_error};

impl BareClone {
    pub(super) fn is_partial(&self) -> bool {
        !self.filter.is_empty()
    }

    /// Fetches the files that a checkout of `commit` reads.
    pub(super) async fn fetch_files(
        &self,
        credential_provider: &impl CredentialProvider,
        commit: Oid,
        sparse: &Sparse,
    ) -> Result<()> {
        let sparse = sparse.clone();
        let is_rule = |path: &[u8]| path.ends_with(b"/.gitignore") || path.ends_with(b"/.gitattributes");
        self.fetch_blobs(credential_provider, move |repo| {
            let files = changes::between(repo, None, commit)?.into_iter();
            Ok(files.filter(|file| sparse.shows(&file.path) || is_rule(&file.path)).flat_map(|file| file.new).collect())
        })
        .await
    }

    /// Fetches the files that a diff, a merge or a pack of `commit` against `base` reads.
    pub async fn fetch_changes(
        &self,
        credential_provider: &impl CredentialProvider,
        base: Oid,
        commit: Oid,
    ) -> Result<()> {
        self.fetch_blobs(credential_provider, move |repo| {
            Ok(changes::since(repo, base, commit)?.iter().flat_map(|file| [file.old, file.new]).flatten().collect())
        })
        .await
    }

    pub(super) async fn fetch_blobs(
        &self,
        credential_provider: &impl CredentialProvider,
        wanted: impl FnOnce(&Repository) -> Result<BTreeSet<Oid>> + Send + 'static,
    ) -> Result<()> {
        if !self.is_partial() {
            return Ok(());
        }
        let missing = self.with(move |repo| {
            let objects = repo.odb()?;
            let missing = wanted(repo)?.into_iter().filter(|id| !objects.exists_ext(*id, OdbLookupFlags::NO_REFRESH));
            Ok(missing.map(|id| format!("{id}\n")).collect::<String>())
        });
        let missing = missing.await?;
        if missing.is_empty() {
            return Ok(());
        }
        // If told which commits the clone has, the remote would assume that the clone has their files too.
        let git = self.git().setting("fetch.negotiationAlgorithm", "noop").input(missing.into());
        let output = self.fetch_with(git, credential_provider, &["--stdin"]).await?;
        if output.succeeded() { Ok(()) } else { Err(transport_error("fetch", output)) }
    }
}
