//! Reads and makes commits in a clone.

use git2::{Commit, Oid, Repository, Signature};

use super::{BareClone, Result};

const DEFAULT_AUTHOR: (&str, &str) = ("drover", "drover@localhost");

/// A round's files, and the commit that they will become.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    /// The commit of the base branch that the work holds.
    pub base: Oid,
    /// The parents of the next commit. Any after the first are merges in progress.
    pub parents: Vec<Oid>,
    /// A commit that has the files: the only parent, or a snapshot on all of them.
    pub files: Oid,
}

impl Work {
    pub fn clean(base: Oid, commit: Oid) -> Self {
        Self { base, parents: vec![commit], files: commit }
    }

    /// What the agent sees as HEAD.
    pub fn head(&self) -> Oid {
        self.parents.first().copied().unwrap_or(self.base)
    }

    pub fn is_clean(&self) -> bool {
        self.parents == [self.files]
    }
}

impl BareClone {
    pub async fn has(&self, commit: Oid) -> Result<bool> {
        self.with(move |repo| Ok(repo.find_commit(commit).is_ok())).await
    }

    /// Whether `ancestor` is `commit` or in its history.
    pub async fn holds(&self, commit: Oid, ancestor: Oid) -> Result<bool> {
        self.with(move |repo| Ok(commit == ancestor || repo.graph_descendant_of(commit, ancestor)?)).await
    }

    /// The newest commit that both hold.
    pub async fn common_ancestor(&self, one: Oid, other: Oid) -> Result<Oid> {
        self.with(move |repo| Ok(repo.merge_base(one, other)?)).await
    }

    /// The work in progress that `snapshot` recorded.
    pub async fn resume(&self, base: Oid, snapshot: Oid) -> Result<Work> {
        let parents = self.with(move |repo| Ok(repo.find_commit(snapshot)?.parent_ids().collect())).await?;
        Ok(Work { base, parents, files: snapshot })
    }

    pub async fn tree_of(&self, commit: Oid) -> Result<Oid> {
        self.with(move |repo| Ok(repo.find_commit(commit)?.tree_id())).await
    }

    /// Commits `tree` on `parents`. Answers the parent itself if there is only one and it has that tree.
    pub async fn commit(&self, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        let (name, email) = self.author.get_or_init(|| self.find_author()).await.clone();
        let (parents, message) = (parents.to_vec(), format!("{}\n", message.replace('\0', "").trim()));
        self.with(move |repo| {
            let parents = find_commits(repo, &parents)?;
            if let [only] = &parents[..]
                && only.tree_id() == tree
            {
                return Ok(only.id());
            }
            let author =
                Signature::now(&name, &email).or_else(|_| Signature::now(DEFAULT_AUTHOR.0, DEFAULT_AUTHOR.1))?;
            let parents: Vec<&Commit> = parents.iter().collect();
            Ok(repo.commit(None, &author, &author, &message, &repo.find_tree(tree)?, &parents)?)
        })
        .await
    }

    /// Asks the git program, which knows all the places where an identity may be set.
    async fn find_author(&self) -> (String, String) {
        let identity = self.git().args(["var", "GIT_AUTHOR_IDENT"]).run().await.unwrap_or_default();
        let identity = String::from_utf8_lossy(&identity);
        let found = identity.split_once('>').and_then(|(person, _time)| person.split_once(" <"));
        let (name, email) = found.unwrap_or(DEFAULT_AUTHOR);
        (name.to_owned(), email.to_owned())
    }
}

pub(super) fn find_commits<'r>(repo: &'r Repository, ids: &[Oid]) -> Result<Vec<Commit<'r>>> {
    ids.iter().map(|id| Ok(repo.find_commit(*id)?)).collect()
}
