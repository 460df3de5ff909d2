//! Copies chosen ignored files, such as `.env`, into a worktree.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use drover::settings;

use crate::worker::{
    data::{self, blocking},
    failure::Failure,
    git::Checkout,
};

/// The files that a project's `copy` matches.
#[derive(Default)]
pub struct Copies {
    root: PathBuf,
    /// The paths relative to `root`, sorted, each with the time of its last change.
    pub files: Vec<(PathBuf, SystemTime)>,
}

impl Copies {
    /// Searches the folder `own` if it exists, and otherwise the files that `checkout` ignores.
    pub async fn find(patterns: &[String], own: PathBuf, checkout: Option<&Checkout>) -> Result<Self, Failure> {
        let (root, mut paths) = match checkout {
            _ if patterns.is_empty() => return Ok(Self::default()),
            Some(checkout) if !own.is_dir() => (checkout.root().to_owned(), checkout.ignored().await?),
            _ => (own.clone(), names_in(&own, "".as_ref())),
        };
        let (wanted, patterns) = (settings::globs(patterns).map_err(io::Error::other)?, patterns.to_vec());
        let found = blocking(move || -> io::Result<Self> {
            let mut files = Vec::new();
            while let Some(path) = paths.pop() {
                let source = root.join(&path);
                if source.symlink_metadata()?.is_dir() {
                    // A pattern like `.env` must not match files within ignored folders such as `node_modules`.
                    let is_named = |pattern: &String| {
                        Path::new(pattern.trim_start_matches("./").trim_start_matches('/')).starts_with(&path)
                    };
                    if root == own || wanted.is_match(&path) || patterns.iter().any(is_named) {
                        paths.extend(names_in(&root, &path));
                    }
                } else if wanted.is_match(&path) && source.is_file() {
                    files.push((path, data::change_time(&source.metadata()?)));
                }
            }
            files.sort();
            Ok(Self { root, files })
        });
        Ok(found.await?)
    }

    pub fn names(&self) -> Vec<String> {
        self.files.iter().map(|(path, _)| path.to_string_lossy().into_owned()).collect()
    }

    /// Returns each file's name, and where the file is.
    pub fn sources(&self) -> Vec<(String, PathBuf)> {
        self.names().into_iter().map(|name| (name.clone(), self.root.join(name))).collect()
    }

    pub async fn copy_into(self, tree: PathBuf) -> io::Result<()> {
        blocking(move || self.files.iter().try_for_each(|(path, _)| copy(&self.root.join(path), &tree, path))).await
    }
}

fn names_in(root: &Path, folder: &Path) -> Vec<PathBuf> {
    data::entries(&root.join(folder)).filter_map(|path| Some(folder.join(path.file_name()?))).collect()
}

/// Copies one file, and never writes through a link in the worktree.
fn copy(source: &Path, tree: &Path, path: &Path) -> io::Result<()> {
    let target = tree.join(path);
    if path.ancestors().skip(1).any(|folder| tree.join(folder).is_symlink()) {
        return Err(io::Error::other(format!("cannot copy {} into a folder that is a link", path.display())));
    }
    target.parent().map_or(Ok(()), fs::create_dir_all)?;
    data::remove(&target)?;
    fs::copy(source, target).map(drop)
}
