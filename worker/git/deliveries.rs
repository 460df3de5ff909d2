//! Builds a task's base by merging the commits that other tasks delivered into the base branch.

use git2::{Oid, Signature};

use super::{BareClone, CredentialProvider, Result, history::write_commit};

impl BareClone {
    /// Merges without a worktree, so that every worker gets the very same commit. The inner error lists the conflicts.
    pub async fn merge_delivery(
        &self,
        credential_provider: &impl CredentialProvider,
        base: Oid,
        commit: Oid,
        message: String,
    ) -> Result<Result<Oid, Vec<String>>> {
        if self.holds(base, commit).await? {
            return Ok(Ok(base));
        }
        if self.holds(commit, base).await? {
            return Ok(Ok(commit));
        }
        if self.is_partial() {
            let ancestor = self.common_ancestor(base, commit).await?;
            for side in [base, commit] {
                self.fetch_changes(credential_provider, ancestor, side).await?;
            }
            // Otherwise git2 would refuse a tree that names a blob which the clone lacks. The option is process-wide.
            git2::opts::strict_object_creation(false);
        }
        self.with(move |repo| {
            let (ours, theirs) = (repo.find_commit(base)?, repo.find_commit(commit)?);
            let mut index = repo.merge_commits(&ours, &theirs, None)?;
            if index.has_conflicts() {
                let entries = index.conflicts()?.flatten().filter_map(|conflict| conflict.our.or(conflict.their));
                return Ok(Err(entries.map(|entry| String::from_utf8_lossy(&entry.path).into_owned()).collect()));
            }
            let tree = repo.find_tree(index.write_tree_to(repo)?)?;
            let worker = theirs.committer();
            let (name, email) =
                (String::from_utf8_lossy(worker.name_bytes()), String::from_utf8_lossy(worker.email_bytes()));
            let author = Signature::new(&name, &email, &ours.time().max(theirs.time()))?;
            let content = repo.commit_create_buffer(&author, &author, &message, &tree, &[&ours, &theirs])?;
            write_commit(repo, &content).map(Ok)
        })
        .await
    }
}
