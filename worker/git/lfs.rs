//! Supports Git LFS. Git starts the filter only for files that use it, so other repositories pay nothing.
//!
//! Until they are pushed, a task's new objects are stored in its checkpoint, ahead of the pack. Each is a line
//! `LFS SHA256 SIZE`, followed by its bytes.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, Read, Write},
    path::{Path, PathBuf},
};

use git2::{Oid, Repository};

use super::{BareClone, CredentialProvider, GitError, Result, changes, command::Git, remote::transport_error};

/// The filter runs as in a bare repository, so that it reads no `.lfsconfig` that an agent could have written.
pub(super) const FILTER: &str = r#"cd "$GIT_DIR" && unset GIT_WORK_TREE GIT_INDEX_FILE && exec git-lfs filter-process"#;
const LONGEST_POINTER: usize = 1024;
const HEADER: &str = "LFS ";

/// Git LFS makes its folder the first time that it runs.
pub(super) fn is_used(git_dir: &Path) -> bool {
    git_dir.join("lfs").exists()
}

fn object_path(git_dir: &Path, sha256: &str) -> Option<PathBuf> {
    let is_digest = sha256.len() == 64 && sha256.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_digest.then(|| git_dir.join("lfs/objects").join(&sha256[..2]).join(&sha256[2..4]).join(sha256))
}

/// The digest and the file of the object that `blob` points to, if it is a pointer and the clone has the object.
pub(super) fn object_of(repo: &Repository, blob: Oid) -> Option<(String, PathBuf)> {
    repo.odb().ok()?.read_header(blob).ok().filter(|(size, _)| *size < LONGEST_POINTER)?;
    let blob = repo.find_blob(blob).ok()?;
    let pointer = str::from_utf8(blob.content()).ok().filter(|text| text.starts_with("version https://"))?;
    let sha256 = pointer.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
    Some((sha256.to_owned(), object_path(repo.path(), sha256).filter(|path| path.is_file())?))
}

fn objects_since(repo: &Repository, base: Oid, commit: Oid) -> Result<BTreeMap<String, PathBuf>> {
    if !is_used(repo.path()) {
        return Ok(BTreeMap::new());
    }
    Ok(changes::since(repo, base, commit)?.iter().filter_map(|change| object_of(repo, change.new?)).collect())
}

/// Writes the LFS objects of the commits after `base`. The inner error is a failure to write them.
pub(super) fn pack(repo: &Repository, base: Oid, commit: Oid, to: &mut impl Write) -> Result<io::Result<()>> {
    Ok(objects_since(repo, base, commit)?.into_iter().try_for_each(|(sha256, path)| {
        let mut object = File::open(path)?;
        writeln!(to, "{HEADER}{sha256} {}", object.metadata()?.len())?;
        io::copy(&mut object, to).map(drop)
    }))
}

/// Stores a checkpoint's LFS objects in the clone, and leaves `from` at the start of the pack.
pub(super) fn unpack(git_dir: &Path, from: &mut impl BufRead) -> Result<()> {
    // The first byte tells an LFS header from a pack, and the buffer may hold only one byte.
    while from.fill_buf()?.first() == HEADER.as_bytes().first() {
        let mut line = String::new();
        from.by_ref().take(LONGEST_POINTER as u64).read_line(&mut line)?;
        let header = line.trim_end().strip_prefix(HEADER).and_then(|rest| rest.split_once(' '));
        let header = header.and_then(|(sha256, size)| object_path(git_dir, sha256).zip(size.parse().ok()));
        let (path, size) = header.ok_or_else(|| GitError::BadCheckpoint("an LFS object has no header".to_owned()))?;
        let mut draft = tempfile::NamedTempFile::new_in(git_dir)?;
        if io::copy(&mut from.by_ref().take(size), &mut draft)? != size {
            return Err(GitError::BadCheckpoint("an LFS object is cut short".to_owned()));
        }
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        draft.persist(path).map_err(io::Error::from)?;
    }
    Ok(())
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
