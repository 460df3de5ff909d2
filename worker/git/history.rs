//! Reads and makes commits in a clone.

use drover::v1;
use git2::{Commit, Oid, Repository, Signature};

use super::{BareClone, GitError, Result, oid};

/// The author or committer of a commit.
#[derive(Clone)]
struct Person {
    name: String,
    email: String,
}

impl Default for Person {
    fn default() -> Self {
        Self { name: "drover".to_owned(), email: "drover@localhost".to_owned() }
    }
}

impl Person {
    fn now(&self) -> Result<Signature<'static>> {
        let Self { name, email } = Self::default();
        Ok(Signature::now(&self.name, &self.email).or_else(|_| Signature::now(&name, &email))?)
    }
}

/// A round's files, and the commit that they will become.
#[derive(Clone, Debug, PartialEq)]
pub struct TreePosition {
    /// The commit of the base branch that the work holds.
    pub base: Oid,
    /// The parents of the next commit. Any after the first are merges in progress.
    pub parents: Vec<Oid>,
    /// A commit that has the files: the only parent, or a snapshot on all of them.
    pub files: Oid,
}

impl TreePosition {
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

    /// Returns the newest commit in the history of both.
    pub async fn common_ancestor(&self, one: Oid, other: Oid) -> Result<Oid> {
        self.with(move |repo| Ok(repo.merge_base(one, other)?)).await
    }

    /// Returns the commits that `commit` has and `base` lacks, each with its message.
    pub async fn log(&self, base: Oid, commit: Oid) -> Result<Vec<(Oid, Vec<u8>)>> {
        self.with(move |repo| {
            let mut commits = repo.revwalk()?;
            commits.push(commit)?;
            commits.hide(base)?;
            commits
                .map(|id| Ok(repo.find_commit(id?).map(|found| (found.id(), found.message_bytes().into()))?))
                .collect()
        })
        .await
    }

    pub async fn parents(&self, commit: Oid) -> Result<Vec<Oid>> {
        self.with(move |repo| Ok(repo.find_commit(commit)?.parent_ids().collect())).await
    }

    /// The work in progress that `snapshot` recorded.
    pub async fn resume(&self, base: Oid, snapshot: Oid) -> Result<TreePosition> {
        Ok(TreePosition { base, parents: self.parents(snapshot).await?, files: snapshot })
    }

    pub async fn tree_of(&self, commit: Oid) -> Result<Oid> {
        self.with(move |repo| Ok(repo.find_commit(commit)?.tree_id())).await
    }

    /// Commits `tree` on `parents`. Returns the parent itself if there is only one and it has that tree.
    pub async fn commit(&self, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        self.commit_as(tree, parents, &v1::Commit { message: message.to_owned(), ..Default::default() }).await
    }

    /// Like `commit`, with the author and signing that `request` asks for. The committer is the worker's user, whose
    /// key signs.
    pub async fn commit_as(&self, tree: Oid, parents: &[Oid], request: &v1::Commit) -> Result<Oid> {
        if let [only] = parents
            && self.tree_of(*only).await? == tree
        {
            return Ok(*only);
        }
        let user = self.find_author().await;
        let named = Person { name: request.author_name.clone(), email: request.author_email.clone() };
        let author = Some(named).filter(|named| !named.name.is_empty()).or(user.clone()).unwrap_or_default();
        let committer = user.unwrap_or_else(|| author.clone());
        let (parents, message) = (parents.to_vec(), format!("{}\n", request.message.replace('\0', "").trim()));
        if request.sign {
            return self.sign(tree, &parents, message, [("AUTHOR", author), ("COMMITTER", committer)]).await;
        }
        self.with(move |repo| {
            let parents = find_commits(repo, &parents)?;
            let parents: Vec<&Commit> = parents.iter().collect();
            let tree = repo.find_tree(tree)?;
            write_commit(
                repo,
                &repo.commit_create_buffer(&author.now()?, &committer.now()?, &message, &tree, &parents)?,
            )
        })
        .await
    }

    /// Fails unless the worker's user can sign a commit now.
    pub async fn try_signing(&self, commit: Oid) -> Result<()> {
        let request = v1::Commit { message: "Try the key".to_owned(), sign: true, ..Default::default() };
        self.commit_as(self.tree_of(commit).await?, &[], &request).await.map(drop)
    }

    /// Signs with the git program, since only that knows gpg, ssh and the user's settings for them.
    async fn sign(&self, tree: Oid, parents: &[Oid], message: String, people: [(&str, Person); 2]) -> Result<Oid> {
        let git = people.iter().fold(self.git(), |git, (role, person)| {
            git.env(&format!("GIT_{role}_NAME"), &person.name).env(&format!("GIT_{role}_EMAIL"), &person.email)
        });
        let parents = parents.iter().flat_map(|parent| ["-p".to_owned(), parent.to_string()]).collect::<Vec<_>>();
        let git = git.args(["commit-tree", "-S", &tree.to_string()]).args(parents).input(message.into());
        match git.output().await? {
            made if made.succeeded() => oid(String::from_utf8_lossy(&made.stdout).trim()),
            refused => Err(GitError::Unsigned(refused.message())),
        }
    }

    /// Asks the git program, which knows all the places where an identity may be set.
    async fn find_author(&self) -> Option<Person> {
        let identity = self.git().args(["var", "GIT_AUTHOR_IDENT"]).run().await.ok()?;
        let identity = String::from_utf8_lossy(&identity);
        let (name, email) = identity.split_once('>')?.0.split_once(" <")?;
        Some(Person { name: name.to_owned(), email: email.to_owned() })
    }
}

pub(super) fn find_commits<'r>(repo: &'r Repository, ids: &[Oid]) -> Result<Vec<Commit<'r>>> {
    ids.iter().map(|id| Ok(repo.find_commit(*id)?)).collect()
}

/// Replaces `Repository::commit`, which returns an id even when it could not write, as on a full disk.
pub(super) fn write_commit(repo: &git2::Repository, content: &[u8]) -> Result<Oid> {
    Ok(repo.odb()?.write(git2::ObjectType::Commit, content)?)
}
