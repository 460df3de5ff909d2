//! Submodules, each a worktree of a clone of its own. Their addresses come from the base, never from an agent's files.
//!
//! The worker's git never descends into a submodule: it would run any program that the settings of a repository in that
//! folder name.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use drover::paths;
use git2::Oid;
use sha2::{Digest, Sha256};

use super::{
    BareClone, Checkout, Clones, CredentialProvider, GitError, Result, TreePosition, Worktree, command::entries, oid,
};
use crate::worker::data;

const GITLINK_MODE: u32 = 0o160_000;

/// An index's entry for a submodule.
pub(super) struct Gitlink {
    pub path: PathBuf,
    pub commit: Oid,
    pub is_in_conflict: bool,
}

/// The changes made inside submodules, which no commit of this repository can hold.
#[derive(Default)]
pub struct SubmoduleChanges {
    /// The submodules whose tracked files have changed.
    pub edited: Vec<String>,
    pub new_files: Vec<String>,
}

/// A submodule that is checked out.
pub(super) struct Submodule {
    pub worktree: Worktree,
    commit: Oid,
    /// False for a submodule of a submodule.
    is_direct: bool,
}

impl Submodule {
    /// Returns the commit that the agent has checked out in the submodule, if it is a different commit and the
    /// submodule's clone has it.
    async fn moved_to(&self) -> Result<Option<Oid>> {
        match self.worktree.detached_head().filter(|head| self.is_direct && *head != self.commit) {
            Some(head) if self.worktree.clone.has(head).await? => Ok(Some(head)),
            _ => Ok(None),
        }
    }

    /// Returns whether tracked files differ from the submodule's current commit, and the new files other than build
    /// output.
    async fn changes(&self) -> Result<(bool, Vec<String>)> {
        let (inner, mut index) = (&self.worktree, self.worktree.index());
        if let Some(commit) = self.moved_to().await? {
            index.set_extension("moved");
            data::remove(&index)?;
            inner.git(&index)?.args(["read-tree", &commit.to_string()]).run().await?;
        }
        let refresh = inner.git(&index)?.args(["update-index", "--ignore-submodules", "--refresh"]).output().await?;
        let new = inner.git(&index)?.args(["ls-files", "-z", "--others", "--exclude-standard"]).run().await?;
        let new = entries(&new).map(|path| String::from_utf8_lossy(path).into_owned());
        Ok((!refresh.succeeded(), new.filter(|path| !path.split_inclusive('/').any(paths::is_build_output)).collect()))
    }
}

impl Worktree {
    /// Returns the index's submodule entries. For an entry in conflict, returns the task's side.
    pub(super) async fn gitlinks(&self) -> Result<Vec<Gitlink>> {
        // Most repositories have no submodules, and searching the index's bytes shows that without starting git.
        if memchr::memmem::find(&fs::read(self.index())?, &GITLINK_MODE.to_be_bytes()).is_none() {
            return Ok(Vec::new());
        }
        let listing = self.git(&self.index())?.args(["ls-files", "-z", "--stage"]).run().await?;
        let mut links = BTreeMap::new();
        for entry in entries(&listing).filter_map(|entry| entry.strip_prefix(b"160000 ")) {
            let Some(tab) = memchr::memchr(b'\t', entry) else { continue };
            let (words, path) = (String::from_utf8_lossy(&entry[..tab]), OsStr::from_bytes(&entry[tab + 1..]));
            let (commit, stage) = words.split_once(' ').unwrap_or_default();
            if stage != "3" || !links.contains_key(path) {
                links.insert(path, Gitlink { path: path.into(), commit: oid(commit)?, is_in_conflict: stage != "0" });
            }
        }
        Ok(links.into_values().collect())
    }

    /// Whether `path` is a folder of the worktree, with no symlink among its components.
    pub(super) fn has_folder(&self, path: &Path) -> bool {
        path.ancestors().all(|part| self.tree.join(part).symlink_metadata().is_ok_and(|found| found.is_dir()))
    }

    /// Where `link` is to point in the next commit, if that is not what the index says.
    pub(super) async fn new_target(&self, link: &Gitlink) -> Result<Option<Oid>> {
        let (submodules, folder) = (self.submodules(), self.tree.join(&link.path));
        let moved = match submodules.iter().find(|submodule| submodule.worktree.tree == folder) {
            Some(submodule) => submodule.moved_to().await?,
            None => None,
        };
        Ok(moved.or(link.is_in_conflict.then_some(link.commit)))
    }

    /// Resets every submodule that `work`'s base has, at any depth. The worktree must have been reset to `work`.
    pub async fn reset_submodules(
        &self,
        clones: &Clones,
        project: &str,
        credential_provider: &impl CredentialProvider,
        work: &TreePosition,
    ) -> Result<()> {
        let mut all = self.direct_submodules(self, clones, project, credential_provider, work.base).await?;
        let mut next = 0;
        while let Some(outer) = all.get(next).cloned() {
            all.extend(
                outer.worktree.direct_submodules(self, clones, project, credential_provider, outer.commit).await?,
            );
            next += 1;
        }
        self.set_submodules(all);
        Ok(())
    }

    async fn direct_submodules(
        &self,
        top: &Self,
        clones: &Clones,
        project: &str,
        credential_provider: &impl CredentialProvider,
        base: Oid,
    ) -> Result<Vec<Arc<Submodule>>> {
        let links = self.gitlinks().await?;
        let urls = if links.is_empty() { BTreeMap::new() } else { self.clone.submodule_urls(base).await? };
        let upstream = if urls.is_empty() { None } else { Checkout::origin_of(&self.clone.url).await };
        let mut submodules = Vec::new();
        for Gitlink { path, commit, .. } in links.into_iter().filter(|link| self.has_folder(&link.path)) {
            let Some(written) = urls.get(&path) else { continue };
            let (tree, in_submodule) = (self.tree.join(&path), |error| GitError::in_submodule(&path, error));
            let url = locate(&self.clone.url, upstream.as_deref(), &path, written).map_err(in_submodule)?;
            let name = hex::encode(&Sha256::digest(tree.as_os_str().as_bytes())[..8]);
            let state = folder_of_states(&top.state).join(name);
            let credential_provider = Some(credential_provider).filter(|_| is_same_site(&url, &top.clone.url));
            let worktree = Self::new(clones.get(project, &url, "").await?, tree, state, "");
            worktree.check_out_submodule(&credential_provider, commit, top.is_temporary).await.map_err(in_submodule)?;
            submodules.push(Arc::new(Submodule { worktree, commit, is_direct: std::ptr::eq(self, top) }));
        }
        Ok(submodules)
    }

    async fn check_out_submodule<L: CredentialProvider>(
        &self,
        credential_provider: &L,
        commit: Oid,
        is_temporary: bool,
    ) -> Result<()> {
        if (!is_temporary && !self.is_valid()) || !self.clone.has(commit).await? {
            match self.clone.fetch_commit(credential_provider, commit).await {
                // A GitHub App's token is valid only for the project's own repository, so retry without it.
                Err(GitError::Unusable(_)) => self.clone.fetch_commit(&None::<&L>, commit).await?,
                fetched => fetched?,
            }
        }
        self.register()?;
        self.read_refs(None).await?;
        self.reset(credential_provider, &TreePosition::clean(commit, commit)).await
    }

    pub async fn submodule_changes(&self) -> Result<SubmoduleChanges> {
        let mut changes = SubmoduleChanges::default();
        for submodule in self.submodules() {
            let path = submodule.worktree.tree.strip_prefix(&self.tree).map_err(io::Error::other)?;
            if self.has_folder(path) {
                let (is_edited, new_files) = submodule.changes().await?;
                changes.edited.extend(is_edited.then(|| path.display().to_string()));
                changes.new_files.extend(new_files.iter().map(|file| path.join(file).display().to_string()));
            }
        }
        Ok(changes)
    }
}

pub(super) fn folder_of_states(state: &Path) -> PathBuf {
    state.join("submodules")
}

impl BareClone {
    /// Returns the URLs in the `.gitmodules` of `commit`, by path.
    async fn submodule_urls(&self, commit: Oid) -> Result<BTreeMap<PathBuf, String>> {
        // Without the file git fails and lists nothing.
        let listed =
            self.git().args(["config", "-z", "--list", &format!("--blob={commit}:.gitmodules")]).output().await?;
        let listed = String::from_utf8_lossy(&listed.stdout);
        let settings: BTreeMap<&str, &str> = listed.split('\0').filter_map(|entry| entry.split_once('\n')).collect();
        let submodules = settings.iter().filter_map(|(key, path)| {
            let value = |name: &str| settings.get(&*format!("{}.{name}", key.strip_suffix(".path")?)).copied();
            Some((PathBuf::from(path), value("url").filter(|_| value("update") != Some("none"))?.to_owned()))
        });
        Ok(submodules.collect())
    }
}

/// Returns the URL to fetch for the submodule at `path` of the repository `parent`. `written` is the URL in
/// `.gitmodules`. If `parent` is a clone, a relative URL is resolved against its `upstream`.
fn locate(parent: &str, upstream: Option<&str>, path: &Path, written: &str) -> Result<String> {
    let is_local = |url: &str| url.starts_with('/') || url.starts_with("file://");
    // A user's checkout holds its submodules locally, with commits that the user may not have pushed.
    let at_hand = Path::new(parent).join(path);
    if at_hand.is_absolute() && at_hand.join(".git").exists() {
        return Ok(at_hand.to_string_lossy().into_owned());
    }
    let mut url = written.to_owned();
    if written.starts_with("./") || written.starts_with("../") {
        url = format!("{}/", upstream.unwrap_or(parent).trim_end_matches('/'));
        for part in written.split('/').filter(|part| !["", "."].contains(part)) {
            match part {
                ".." => url.truncate(url[..url.len().saturating_sub(1)].rfind(['/', ':']).map_or(0, |end| end + 1)),
                name => url.extend([name, "/"]),
            }
        }
        url.pop();
    }
    let is_remote = match url.split_once("://") {
        Some((scheme, _)) => ["https", "http", "ssh", "git"].contains(&scheme),
        None => url.split_once(':').is_some_and(|(host, rest)| !host.contains('/') && !rest.starts_with(':')),
    };
    if (is_remote && !url.starts_with('-')) || (is_local(&url) && is_local(parent)) {
        return Ok(url);
    }
    Err(GitError::Unusable(format!("'{written}' is not an http, ssh or git address")))
}

/// Compares the origins of two URLs, since the project's credential must go to no other site.
fn is_same_site(one: &str, other: &str) -> bool {
    url::Url::parse(one).is_ok_and(|one| url::Url::parse(other).is_ok_and(|other| one.origin() == other.origin()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_relative_to_the_repository_and_never_lead_onto_the_worker() {
        let locate = |parent, written| locate(parent, None, Path::new("lib"), written).ok();
        let https = "https://forge.test/ann/shop.git";
        assert_eq!(locate(https, "../../bo/lib.git").unwrap(), "https://forge.test/bo/lib.git");
        assert_eq!(locate("git@forge.test:shop", "../lib").unwrap(), "git@forge.test:lib");
        assert_eq!(locate("/no/such/shop", "../lib").unwrap(), "/no/such/lib");
        for refused in ["/srv/private", "file:///srv/private", "ext::sh -c id", "-oProxyCommand=id:x", "plain"] {
            assert_eq!(locate(https, refused), None, "{refused}");
        }
        assert!(
            is_same_site(https, "https://forge.test/bo/lib") && !is_same_site(https, "https://other.test/ann/shop")
        );
    }
}
