//! Merges into a worktree, leaves conflicts for the agent, and finds those that it did not resolve.

use std::{collections::BTreeSet, path::Path};

use git2::{Commit, Oid, Repository};

use super::{
    BareClone, CredentialProvider, Result, TreePosition, Worktree, changes,
    command::entries,
    diff::{between, path_of},
    history::find_commits,
};

/// The labels of conflict markers: the task's side, and the prefix of the other side.
const OURS: &str = "drover-task";
const THEIRS: &str = "origin/";

impl Worktree {
    /// Merges `tip` of the remote's `branch` into `work`, which the worktree must have been reset to. Returns the paths
    /// in conflict.
    pub async fn merge(
        &self,
        credential_provider: &impl CredentialProvider,
        work: &mut TreePosition,
        branch: &str,
        tip: Oid,
    ) -> Result<BTreeSet<String>> {
        let ours = work.files;
        let ancestors = self.clone.with(move |repo| Ok(repo.merge_bases(ours, tip).map_or(Vec::new(), |a| a.to_vec())));
        let conflicts = self.merge_files(credential_provider, work, &ancestors.await?, branch, tip).await?;
        work.parents.push(tip);
        self.take_merged_files(credential_provider, work).await?;
        Ok(conflicts)
    }

    /// Makes `work` an uncommitted change to `tip` of the base `branch`, with none of its old history. On a conflict,
    /// returns the paths and leaves `work` as it was.
    pub async fn move_onto(
        &self,
        credential_provider: &impl CredentialProvider,
        work: &mut TreePosition,
        branch: &str,
        tip: Oid,
    ) -> Result<BTreeSet<String>> {
        let conflicts = self.merge_files(credential_provider, work, &[work.base], branch, tip).await?;
        if conflicts.is_empty() {
            (work.base, work.parents) = (tip, vec![tip]);
            self.take_merged_files(credential_provider, work).await?;
        } else {
            self.reset(credential_provider, work).await?;
        }
        Ok(conflicts)
    }

    async fn merge_files(
        &self,
        credential_provider: &impl CredentialProvider,
        work: &TreePosition,
        ancestors: &[Oid],
        branch: &str,
        tip: Oid,
    ) -> Result<BTreeSet<String>> {
        let (index, ours) = (self.index(), work.files);
        let ancestors: Vec<String> = ancestors.iter().map(Oid::to_string).collect();
        self.clone.fetch_files(credential_provider, tip, &self.sparse).await?;
        for (one, other) in [(tip, ours), (work.base, ours), (work.base, tip)] {
            self.clone.fetch_changes(credential_provider, one, other).await?;
        }
        // Unlike `git merge`, `merge-recursive` needs no HEAD, which a clone shared between tasks cannot provide.
        let sides = ["--".to_owned(), ours.to_string(), tip.to_string()];
        let merge: Vec<&str> =
            ["merge-recursive"].into_iter().chain(ancestors.iter().chain(&sides).map(String::as_str)).collect();
        let labels =
            [(format!("GITHEAD_{ours}"), OURS.to_owned()), (format!("GITHEAD_{tip}"), format!("{THEIRS}{branch}"))];
        self.note_index(None)?;
        let merged = self.write_files(credential_provider, work.base, &labels, &merge).await?;
        let unmerged = self.git(&index)?.args(["ls-files", "-z", "--unmerged"]).run().await?;
        let conflicts: BTreeSet<String> = entries(&unmerged)
            .filter_map(|entry| Some(String::from_utf8_lossy(entry).split_once('\t')?.1.to_owned()))
            .collect();
        if !merged.succeeded() && (merged.code != Some(1) || conflicts.is_empty()) {
            return Err(merged.into_error("merge"));
        }
        Ok(conflicts)
    }

    async fn take_merged_files(
        &self,
        credential_provider: &impl CredentialProvider,
        work: &mut TreePosition,
    ) -> Result<()> {
        let snapshot = self.snapshot(work).await?;
        self.adopt(&snapshot)?;
        work.files = self.clone.commit(snapshot.tree, &work.parents, "Merge in progress").await?;
        self.reset(credential_provider, work).await
    }
}

impl BareClone {
    /// The files of a merge commit that hold conflict markers which none of its parents has.
    pub async fn unresolved(&self, commit: Oid) -> Result<BTreeSet<String>> {
        self.with(move |repo| {
            let parents = find_commits(repo, &repo.find_commit(commit)?.parent_ids().collect::<Vec<_>>())?;
            let [first, _, ..] = &parents[..] else { return Ok(BTreeSet::new()) };
            let mut unresolved = BTreeSet::new();
            for delta in between(repo, first.id(), commit)?.deltas() {
                let Some(path) = delta.new_file().path() else { continue };
                let found = count_markers(repo, delta.new_file().id());
                if found > 0 && found > parents.iter().map(|parent| markers_at(repo, parent, path)).sum() {
                    unresolved.insert(path_of(&delta));
                }
            }
            Ok(unresolved)
        })
        .await
    }

    /// The files that have more conflicts marked in `commit` than in `base`, whatever the markers' labels.
    pub async fn with_conflict_markers(&self, base: Oid, commit: Oid) -> Result<Vec<String>> {
        self.with(move |repo| {
            let conflicts = |blob: Option<Oid>| {
                let Some(blob) = blob.and_then(|blob| repo.find_blob(blob).ok()) else { return 0 };
                let count =
                    |marker| blob.content().split(|byte| *byte == b'\n').filter(|it| it.starts_with(marker)).count();
                count(b"<<<<<<< ").min(count(b">>>>>>> "))
            };
            let changes = changes::between(repo, Some(base), commit)?.into_iter();
            let marked = changes.filter(|change| conflicts(change.new) > conflicts(change.old));
            Ok(marked.map(|change| String::from_utf8_lossy(&change.path).into_owned()).collect())
        })
        .await
    }
}

fn markers_at(repo: &Repository, commit: &Commit, path: &Path) -> usize {
    commit.tree().and_then(|tree| tree.get_path(path)).map_or(0, |entry| count_markers(repo, entry.id()))
}

fn count_markers(repo: &Repository, blob: Oid) -> usize {
    let Ok(blob) = repo.find_blob(blob) else { return 0 };
    let markers = [format!("<<<<<<< {OURS}"), format!(">>>>>>> {THEIRS}")];
    markers.iter().map(|marker| memchr::memmem::find_iter(blob.content(), marker).count()).sum()
}
