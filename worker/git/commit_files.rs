//! Reads a commit's files without a worktree. A symlink is followed only as far as it stays within the commit.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use drover::{limits, text};
use git2::Oid;

use super::{BareClone, CredentialProvider, Result, changes};

const LINK_MODE: i32 = 0o120_000;
const EXECUTABLE_MODE: i32 = 0o100_755;
const MOST_LINKS: usize = 40;
/// Bounds the listing of one folder, which links can make endless.
const MOST_FILES: usize = 2000;
/// A larger file is not read.
const LARGEST_FILE: usize = limits::ARTEFACT;

pub struct CommitFiles<'a, C> {
    clone: &'a BareClone,
    credential_provider: &'a C,
    /// The blob and the mode of each file and link.
    entries: BTreeMap<String, (Oid, i32)>,
    /// The target of each link.
    links: BTreeMap<String, String>,
}

impl<'a, C: CredentialProvider> CommitFiles<'a, C> {
    pub async fn open(clone: &'a BareClone, credential_provider: &'a C, commit: Oid) -> Result<Self> {
        let listed = clone.with(move |repo| changes::between(repo, None, commit)).await?.into_iter();
        let entries = listed.filter_map(|it| Some((String::from_utf8(it.path).ok()?, (it.new?, it.mode)))).collect();
        let mut files = Self { clone, credential_provider, entries, links: BTreeMap::new() };
        let links = files.entries.iter().filter(|(_, (_, mode))| *mode == LINK_MODE);
        let links = Vec::from_iter(links.map(|(path, _)| path.clone()));
        files.links = files.texts(&links).await?;
        Ok(files)
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.entries.keys()
    }

    /// Returns `path` without links and dots, or `None` if it leaves the commit or loops. It need not exist.
    pub fn resolve(&self, path: &str) -> Option<String> {
        let (mut real, mut links) = (Vec::new(), 0);
        let mut rest = Vec::from_iter(Some(path).filter(|path| !path.starts_with('/'))?.rsplit('/'));
        while let Some(part) = rest.pop() {
            match part {
                "" | "." => continue,
                ".." => _ = real.pop()?,
                name => real.push(name),
            }
            if let Some(target) = self.links.get(&real.join("/")) {
                links += 1;
                real.pop().filter(|_| links <= MOST_LINKS && !target.starts_with('/'))?;
                rest.extend(target.rsplit('/'));
            }
        }
        Some(real.join("/"))
    }

    fn entry(&self, path: &str) -> Option<(Oid, i32)> {
        self.entries.get(&self.resolve(path)?).copied()
    }

    pub fn has(&self, path: &str) -> bool {
        self.entry(path).is_some()
    }

    pub fn is_executable(&self, path: &str) -> bool {
        self.entry(path).is_some_and(|(_, mode)| mode == EXECUTABLE_MODE)
    }

    /// Lists the files below `folder`, by their paths through it.
    pub fn below(&self, folder: &str) -> Vec<String> {
        let (mut folders, mut seen, mut files) = (vec![folder.to_owned()], BTreeSet::new(), Vec::new());
        while let Some(folder) = folders.pop() {
            let Some(real) = self.resolve(&folder).filter(|real| seen.insert(real.clone())) else { continue };
            let start = format!("{real}/");
            for rest in self.entries.range(start.clone()..).map_while(|(path, _)| path.strip_prefix(&start)) {
                let path = format!("{folder}/{rest}");
                if self.has(&path) { &mut files } else { &mut folders }.push(path);
            }
        }
        files.sort();
        files.truncate(MOST_FILES);
        files
    }

    /// Returns those of `paths` that are text files within the limit, with their text.
    pub async fn texts(&self, paths: &[String]) -> Result<BTreeMap<String, String>> {
        let wanted = Vec::from_iter(paths.iter().map(|path| (path.clone(), path.clone())));
        let decode = |path, _, content: &[u8]| Ok(text::decode(content).ok().map(|text| (path, text)));
        Ok(self.read(wanted, decode).await?.into_iter().flatten().collect())
    }

    pub async fn text(&self, path: &str) -> Result<Option<String>> {
        Ok(self.texts(&[path.to_owned()]).await?.remove(path))
    }

    /// Writes each of `paths` that is within the limit below the folder `to`, without the `prefix` of its path.
    pub async fn copy(&self, paths: &[String], prefix: &str, to: &Path) -> Result<()> {
        // A tree that git did not make can have an entry named "..".
        let plain = paths.iter().filter(|path| path.split('/').all(|part| !["", ".."].contains(&part)));
        let wanted = plain.filter_map(|path| Some((path.clone(), to.join(path.strip_prefix(prefix)?)))).collect();
        let write = |target: PathBuf, mode, content: &[u8]| {
            target.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(&target, content)?;
            fs::set_permissions(target, fs::Permissions::from_mode(if mode == EXECUTABLE_MODE { 0o755 } else { 0o644 }))
        };
        self.read(wanted, write).await.map(drop)
    }

    /// Calls `each` for each wanted path, with the value beside it, the file's mode and its content.
    async fn read<V: Send + 'static, T: Send + 'static>(
        &self,
        wanted: Vec<(String, V)>,
        each: fn(V, i32, &[u8]) -> io::Result<T>,
    ) -> Result<Vec<T>> {
        let wanted = Vec::from_iter(wanted.into_iter().filter_map(|(path, value)| Some((self.entry(&path)?, value))));
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let blobs: BTreeSet<Oid> = wanted.iter().map(|((blob, _), _)| *blob).collect();
        self.clone.fetch_blobs(self.credential_provider, move |_| Ok(blobs)).await?;
        let read = self.clone.with(move |repo| {
            let (objects, mut results) = (repo.odb()?, Vec::new());
            for ((blob, mode), value) in wanted {
                if objects.read_header(blob)?.0 <= LARGEST_FILE {
                    results.push(each(value, mode, repo.find_blob(blob)?.content())?);
                }
            }
            Ok(results)
        });
        read.await
    }
}
