//! Talks to a project's repository: fetches into `refs/remotes/` only, and pushes without force.

use std::{collections::BTreeMap, path::PathBuf, time::Instant};

use git2::{Oid, Repository};

use super::{
    BareClone, GitError, Result,
    clone::remove_locks,
    command::{Git, Output},
    credential::{self, CredentialProvider},
};

/// Where the clone keeps the remote's tags.
pub(super) const TAGS: &str = "refs/remotes/tags/";

/// The command that serves a partial clone from a user's checkout. A checkout that is partial itself first fetches the
/// files that it lacks.
const SERVE_PARTLY: &str =
    "GIT_NO_LAZY_FETCH=0 git -c uploadpack.allowFilter=true -c uploadpack.allowAnySHA1InWant=true upload-pack";

/// Phrases in git's errors which show that a retry would not help.
const SIGNS_OF_REFUSAL: [&str; 22] = [
    "does not appear to be a git repository",
    "not a git repository",
    "not found",
    "authentication failed",
    "permission denied",
    "access denied",
    "could not read username",
    "could not read password",
    "host key verification failed",
    "returned error: 401",
    "not authorized",
    "read only",
    "denied to",
    "returned error: 403",
    "dubious ownership",
    "unable to find remote helper",
    "mismatched algorithms",
    "not our ref",
    "unadvertised object",
    "authorization error",
    "does not exist on the server",
    "remote missing object",
];

impl BareClone {
    /// Runs a git command that names `origin`, with a fresh credential if `credential_provider` has one.
    pub(super) async fn call_origin(
        &self,
        git: Git,
        credential_provider: &impl CredentialProvider,
        arguments: &[&str],
    ) -> Result<Output> {
        let git = with_origin(git, &self.url);
        match credential_provider.credential().await? {
            Some(credential) => credential::run_with(git, &self.url, &credential, arguments).await,
            None => git.args(arguments).output().await,
        }
    }

    /// Fetches every branch and tag. Tasks that wait together share one fetch.
    pub async fn fetch(&self, credential_provider: &impl CredentialProvider) -> Result<()> {
        let asked = Instant::now();
        let mut fetched = self.fetched.lock().await;
        if fetched.is_some_and(|began| began > asked) {
            return Ok(());
        }
        let began = Instant::now();
        if self.equals_local_origin().await {
            return Ok(());
        }
        let tags = format!("+refs/tags/*:{TAGS}*");
        let refs = ["+refs/heads/*:refs/remotes/origin/*", &tags, "--prune"];
        let fetch = || self.fetch_with(self.git(), credential_provider, &refs);
        let mut output = fetch().await?;
        if !output.succeeded() && output.stderr.contains(".lock': File exists") {
            remove_locks(&self.path);
            output = fetch().await?;
        }
        // Only a fetch tells which hash the remote uses.
        if output.stderr.contains("client sha1; server sha256") && self.remote_branches().await?.is_empty() {
            self.use_sha256()?;
            output = fetch().await?;
        }
        if !output.succeeded() {
            return Err(transport_error("fetch", output));
        }
        *fetched = Some(began);
        Ok(())
    }

    pub(super) async fn fetch_with(
        &self,
        git: Git,
        credential_provider: &impl CredentialProvider,
        what: &[&str],
    ) -> Result<Output> {
        let command = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--update-shallow"];
        let filter = self.is_partial().then(|| format!("--filter={}", self.filter));
        let filter = filter.as_deref();
        let is_from_partial_checkout = self.is_partial() && PathBuf::from(&self.url).join(".git").exists();
        let git = if is_from_partial_checkout { git.setting("remote.origin.uploadpack", SERVE_PARTLY) } else { git };
        let arguments = [&command[..], filter.as_slice(), &["--no-recurse-submodules", "origin"], what];
        self.call_origin(git, credential_provider, &arguments.concat()).await
    }

    /// Fetches, and ensures that the clone has `commit`, even if no branch holds it.
    pub async fn fetch_commit(&self, credential_provider: &impl CredentialProvider, commit: Oid) -> Result<()> {
        let fetched = self.fetch(credential_provider).await;
        if self.has(commit).await? {
            return Ok(());
        }
        fetched?;
        let _alone = self.fetched.lock().await;
        let output =
            self.fetch_with(self.git(), credential_provider, &[&format!("{commit}:refs/pinned/{commit}")]).await?;
        if output.succeeded() { Ok(()) } else { Err(transport_error("fetch", output)) }
    }

    /// Whether origin is a folder on this machine with nothing new. Asking git would cost five processes per job.
    async fn equals_local_origin(&self) -> bool {
        let folder = PathBuf::from(&self.url);
        if !folder.is_absolute() {
            return false;
        }
        let compared = self.with(move |clone| {
            let origin = Repository::open(folder)?;
            Ok(refs_under(&origin, "refs/heads/")? == refs_under(clone, "refs/remotes/origin/")?
                && refs_under(&origin, "refs/tags/")? == refs_under(clone, TAGS)?)
        });
        compared.await.unwrap_or(false)
    }

    /// The branch that the remote's HEAD names, if it names one that exists.
    pub async fn remote_head(&self, credential_provider: &impl CredentialProvider) -> Result<Option<String>> {
        let output =
            self.call_origin(self.git(), credential_provider, &["ls-remote", "--symref", "origin", "HEAD"]).await?;
        if !output.succeeded() {
            return Err(transport_error("ls-remote", output));
        }
        let listing = String::from_utf8_lossy(&output.stdout);
        let branch = listing.lines().find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
        Ok(branch.map(str::to_owned))
    }

    /// The default branch of a remote whose HEAD is detached or unborn: its only branch, or one with a usual name.
    pub async fn likely_default_branch(&self) -> Result<String> {
        match &self.remote_branches().await?[..] {
            [] => Err(GitError::Empty),
            [only] => Ok(only.clone()),
            several => {
                let usual = several.iter().filter(|name| ["main", "master"].contains(&name.as_str())).min();
                usual.cloned().ok_or(GitError::NoDefaultBranch)
            }
        }
    }

    pub(super) async fn remote_branches(&self) -> Result<Vec<String>> {
        self.with(|repo| Ok(refs_under(repo, "refs/remotes/origin/")?.into_keys().collect())).await
    }

    /// Where `branch` was at the last fetch.
    pub async fn remote_tip(&self, branch: &str) -> Result<Option<Oid>> {
        let name = format!("refs/remotes/origin/{branch}");
        self.with(move |repo| Ok(repo.refname_to_id(&name).ok())).await
    }

    /// Like `remote_tip`, for a branch that must exist.
    pub async fn base_tip(&self, base: &str) -> Result<Oid> {
        match self.remote_tip(base).await? {
            Some(tip) => Ok(tip),
            None if self.remote_branches().await?.is_empty() => Err(GitError::Empty),
            None => Err(GitError::NoBranch(base.to_owned())),
        }
    }

    /// Succeeds once the remote's `branch` holds `commit`, so it is safe to repeat.
    pub async fn push(&self, credential_provider: &impl CredentialProvider, commit: Oid, branch: &str) -> Result<()> {
        let refs = format!("{commit}:refs/heads/{branch}");
        let push = ["push", "--porcelain", "--no-follow-tags", "--no-recurse-submodules", "origin", &refs];
        let output = self.call_origin(self.git(), credential_provider, &push).await?;
        if output.succeeded() {
            return Ok(());
        }
        let report = String::from_utf8_lossy(&output.stdout).into_owned();
        let verdict = report.lines().filter(|line| line.starts_with('!')).find_map(|line| line.rsplit('\t').next());
        let Some(verdict) = verdict.filter(|verdict| verdict.contains("rejected]")) else {
            return Err(self.explain_push(credential_provider, &refs, output).await?);
        };
        // The remote's message does not tell a race with another push from a rejection, but the branch's tip does.
        self.fetch(credential_provider).await?;
        match self.remote_tip(branch).await? {
            Some(tip) if self.holds(tip, commit).await? => Ok(()),
            Some(tip) if !self.holds(commit, tip).await? => Err(GitError::BranchMoved(branch.to_owned())),
            _ => {
                let message = output.message();
                let remote_lines = message.lines().filter_map(|line| line.strip_prefix("remote: "));
                Err(GitError::PushRejected(remote_lines.chain([verdict]).collect::<Vec<_>>().join("\n")))
            }
        }
    }
}

/// Passes the URL in an environment variable, since other users can read a process's arguments.
pub(super) fn with_origin(git: Git, url: &str) -> Git {
    git.env("DROVER_ORIGIN", url).args(["--config-env=remote.origin.url=DROVER_ORIGIN"])
}

/// The refs whose names begin with `prefix`, by the rest of their names.
pub(super) fn refs_under(repo: &Repository, prefix: &str) -> Result<BTreeMap<String, Oid>> {
    let entry = |found: git2::Reference| Some((found.name().ok()?.strip_prefix(prefix)?.into(), found.target()?));
    Ok(repo.references_glob(&format!("{prefix}*"))?.flatten().filter_map(entry).collect())
}

pub(super) fn transport_error(command: &str, output: Output) -> GitError {
    let message = output.message();
    let lower = message.to_lowercase();
    if SIGNS_OF_REFUSAL.iter().any(|sign| lower.contains(sign)) {
        GitError::Unusable(message)
    } else if lower.contains("no space left on device") && !lower.contains("remote: ") {
        output.into_error(command)
    } else {
        GitError::Unreachable(message)
    }
}
