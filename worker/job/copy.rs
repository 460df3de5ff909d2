//! Copies chosen ignored files, such as `.env`, into a worktree.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use drover::settings;

use crate::{
    data::{self, blocking},
    failure::Failure,
    git,
};

/// Takes them from `own` if that exists, and else from `repo` if that is a checkout. Answers the files that match.
pub async fn into(tree: PathBuf, patterns: &[String], own: PathBuf, repo: &Path) -> Result<Vec<String>, Failure> {
    let (root, mut paths) = if own.is_dir() {
        (own.clone(), names_in(&own, "".as_ref()))
    } else if repo.is_absolute() && repo.join(".git").exists() {
        (repo.to_owned(), git::ignored_in(repo).await?)
    } else {
        return Ok(Vec::new());
    };
    let (wanted, patterns) = (settings::globs(patterns).map_err(io::Error::other)?, patterns.to_vec());
    let copied = blocking(move || -> io::Result<Vec<String>> {
        let mut copied = Vec::new();
        while let Some(path) = paths.pop() {
            let source = root.join(&path);
            if source.symlink_metadata()?.is_dir() {
                // `.env` does not mean the ones in `node_modules`.
                let is_named = |pattern: &String| {
                    Path::new(pattern.trim_start_matches("./").trim_start_matches('/')).starts_with(&path)
                };
                if root == own || wanted.is_match(&path) || patterns.iter().any(is_named) {
                    paths.extend(names_in(&root, &path));
                }
            } else if wanted.is_match(&path) && source.is_file() {
                copy(&source, &tree, &path)?;
                copied.push(path.to_string_lossy().into_owned());
            }
        }
        Ok(copied)
    });
    Ok(copied.await?)
}

fn names_in(root: &Path, folder: &Path) -> Vec<PathBuf> {
    data::entries(&root.join(folder)).filter_map(|path| Some(folder.join(path.file_name()?))).collect()
}

/// Never writes through a link that the worktree holds.
fn copy(source: &Path, tree: &Path, path: &Path) -> io::Result<()> {
    let target = tree.join(path);
    if path.ancestors().skip(1).any(|folder| tree.join(folder).is_symlink()) {
        return Err(io::Error::other(format!("cannot copy {} into a folder that is a link", path.display())));
    }
    target.parent().map_or(Ok(()), fs::create_dir_all)?;
    data::remove(&target)?;
    fs::copy(source, target).map(drop)
}
