//! Commits that exist only to be checked: another commit with some of its files replaced.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use git2::{FileMode, IndexEntry, IndexTime, Oid};

use super::{BareClone, FileVersion, Result, changes};

impl BareClone {
    /// A child of `commit` that lacks the paths in `removed`, and has the files in `written`.
    pub async fn variant(&self, commit: Oid, removed: Vec<PathBuf>, written: Vec<FileVersion>) -> Result<Oid> {
        if self.is_partial() {
            // Otherwise git2 would refuse a tree that names a blob which the clone lacks. The option is process-wide.
            git2::opts::strict_object_creation(false);
        }
        let tree = self.with(move |repo| {
            let mut index = git2::Index::new_ext(repo.object_format())?;
            index.read_tree(&repo.find_commit(commit)?.tree()?)?;
            removed.iter().try_for_each(|path| index.remove_path(path))?;
            written.iter().try_for_each(|file| index.add(&entry(file)))?;
            Ok(index.write_tree_to(repo)?)
        });
        self.commit(tree.await?, &[commit], "A variant for checks").await
    }

    /// Returns a child of `commit` in which each file that `picks` selects holds `content`, or `commit` itself if no
    /// file is selected.
    pub async fn overwritten(&self, commit: Oid, picks: fn(&str) -> bool, content: &'static str) -> Result<Oid> {
        let written = self.with(move |repo| {
            let (blob, tree) = (repo.blob(content.as_bytes())?, repo.find_commit(commit)?.tree()?);
            let mut written = Vec::new();
            for file in changes::between(repo, None, commit)? {
                let path = Path::new(OsStr::from_bytes(&file.path));
                let modes = [FileMode::Blob, FileMode::BlobExecutable];
                if picks(&path.to_string_lossy()) {
                    let found = tree.get_path(path)?.filemode();
                    let mode = modes.into_iter().find(|mode| i32::from(*mode) == found);
                    written.extend(mode.map(|mode| FileVersion { path: path.into(), blob, mode }));
                }
            }
            Ok(written)
        });
        self.variant(commit, Vec::new(), written.await?).await
    }

    /// Returns a blob's text, or an empty string if `blob` is not a blob or is very large.
    pub async fn text_of(&self, blob: Oid) -> Result<String> {
        self.with(move |repo| {
            let is_small = repo.odb()?.read_header(blob).is_ok_and(|(size, _)| size <= drover::limits::DIFF);
            let blob = is_small.then(|| repo.find_blob(blob).ok()).flatten();
            Ok(blob.map(|blob| String::from_utf8_lossy(blob.content()).into_owned()).unwrap_or_default())
        })
        .await
    }
}

fn entry(file: &FileVersion) -> IndexEntry {
    let (time, path) = (IndexTime::new(0, 0), file.path.as_os_str().as_bytes().to_vec());
    let (id, mode) = (file.blob, file.mode.into());
    IndexEntry {
        ctime: time,
        mtime: time,
        dev: 0,
        ino: 0,
        mode,
        uid: 0,
        gid: 0,
        file_size: 0,
        id,
        flags: 0,
        flags_extended: 0,
        path,
    }
}
