//! Supports Git LFS. Git starts the filter only for files that use it, so other repositories pay nothing.
//! Until they are pushed, a task's new objects are stored in its checkpoint.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use drover::checkpoint::lfs_object_path;
use git2::{Oid, Repository};

use super::{BareClone, CredentialProvider, Result, changes, command::Git, remote::transport_error};

/// The filter runs as in a bare repository, so that it reads no `.lfsconfig` that an agent could have written.
pub(super) const FILTER: &str = r#"cd "$GIT_DIR" && unset GIT_WORK_TREE GIT_INDEX_FILE && exec git-lfs filter-process"#;
const LONGEST_POINTER: usize = 1024;

/// Git LFS makes its folder the first time that it runs.
pub(super) fn is_used(git_dir: &Path) -> bool {
    git_dir.join("lfs").exists()
}

/// The digest and the file of the object that `blob` points to, if it is a pointer and the clone has the object.
pub(super) fn object_of(repo: &Repository, blob: Oid) -> Option<(String, PathBuf)> {
    repo.odb().ok()?.read_header(blob).ok().filter(|(size, _)| *size < LONGEST_POINTER)?;
    let blob = repo.find_blob(blob).ok()?;
    let pointer = str::from_utf8(blob.content()).ok().filter(|text| text.starts_with("version https://"))?;
    let sha256 = pointer.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
    Some((sha256.to_owned(), lfs_object_path(repo.path(), sha256).filter(|path| path.is_file())?))
}

pub(super) fn objects_since(repo: &Repository, base: Oid, commit: Oid) -> Result<BTreeMap<String, PathBuf>> {
    if !is_used(repo.path()) {
        return Ok(BTreeMap::new());
    }
    Ok(changes::since(repo, base, commit)?.iter().filter_map(|change| object_of(repo, change.new?)).collect())
}

impl BareClone {
    /// Points `git` at the LFS server that `base` names, if it names one.
    pub(super) async fn with_lfs_server(&self, git: Git, base: Oid) -> Result<Git> {
        let named = self.git().args(["config", &format!("--blob={base}:.lfsconfig"), "lfs.url"]).output().await?;
        let url = String::from_utf8_lossy(&named.stdout);
        Ok(match url.trim() {
            "" => git,
            url => git.env("DROVER_LFS_URL", url).args(["--config-env=lfs.url=DROVER_LFS_URL"]),
        })
    }

    /// Uploads the objects of the commits after `base`. Call this before pushing the commits. It is safe to repeat.
    pub async fn push_lfs(&self, credential_provider: &impl CredentialProvider, base: Oid, commit: Oid) -> Result<()> {
        const AT_ONCE: usize = 1000;
        let objects = self.with(move |repo| objects_since(repo, base, commit)).await?;
        for digests in objects.keys().map(String::as_str).collect::<Vec<_>>().chunks(AT_ONCE) {
            let git = self.with_lfs_server(self.git().setting("lfs.locksverify", "false"), base).await?;
            let push = [&["lfs", "push", "--object-id", "origin"], digests].concat();
            let output = self.call_origin(git, credential_provider, &push).await?;
            if !output.succeeded() {
                return Err(transport_error("lfs push", output).of_push());
            }
        }
        Ok(())
    }
}
