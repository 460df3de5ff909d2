//! The files of a worktree that no commit holds, and the rules that keep generated ones out of commits.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use drover::{paths, text};
use walkdir::WalkDir;

use super::{
    Result, Worktree,
    command::{entries, joined},
};
use crate::worker::data;

/// An untracked folder with more files than this is ignored as a whole, since git tries every rule on every file.
const MOST_FILES_NAMED: usize = 200;

const COPIES: &str = "copies";

impl Worktree {
    /// The file of ignore rules that apply to this worktree alone.
    pub(super) fn exclude_file(&self) -> PathBuf {
        self.state.join("exclude")
    }

    /// The files that git ignores, in submodules too. A folder ends in a slash, and stands for all that it holds.
    pub async fn ignored(&self) -> Result<Vec<String>> {
        self.list_untracked(&["--ignored", "--directory"]).await
    }

    /// Like `ignored`, for the untracked files that git does not ignore.
    pub async fn unignored(&self) -> Result<Vec<String>> {
        self.list_untracked(&["--directory", "--no-empty-directory"]).await
    }

    /// Like `unignored`, but lists a small folder file by file, so that a file which an agent adds there is not hidden.
    pub async fn generated(&self) -> Result<Vec<String>> {
        let (outermost, mut generated) = (self.unignored().await?, Vec::new());
        let is_open = |path: &String| path.ends_with('/') && !paths::is_build_output(path);
        let files = if outermost.iter().any(is_open) { self.list_untracked(&[]).await? } else { Vec::new() };
        for path in outermost {
            let inside: Vec<_> = files.iter().filter(|file| file.starts_with(&path)).take(MOST_FILES_NAMED).collect();
            if is_open(&path) && inside.len() < MOST_FILES_NAMED {
                generated.extend(inside.into_iter().cloned());
            } else {
                generated.push(path);
            }
        }
        Ok(generated)
    }

    /// Makes all that setup created survive resets, and keeps it out of commits. Returns the paths that git did not
    /// already ignore.
    pub async fn keep_generated(&self) -> Result<Vec<String>> {
        let generated = self.generated().await?;
        self.ignore(&generated)?;
        self.keep_settings()?;
        // Empty folders are recreated instead of ignored, since ignoring one would hide an agent's files in it.
        let outermost = self.list_untracked(&["--directory"]).await?;
        let walks = outermost.iter().flat_map(|folder| {
            let walk = WalkDir::new(self.tree.join(folder)).into_iter();
            walk.filter_entry(|it| it.file_type().is_dir() && !paths::is_tool_output(&it.path().to_string_lossy()))
        });
        let empty = walks.flatten().filter(|folder| data::entries(folder.path()).next().is_none());
        let names = empty.filter_map(|folder| Some(folder.path().strip_prefix(&self.tree).ok()?.to_str()?.to_owned()));
        self.keep_folders(&names.take(MOST_FILES_NAMED).collect::<Vec<_>>())?;
        Ok(generated)
    }

    /// Returns every private file that `copy` has brought in. Not even `git add --force` puts one into a snapshot.
    pub fn copies(&self) -> Vec<String> {
        let list = fs::read_to_string(self.state.join(COPIES)).unwrap_or_default();
        list.split_terminator('\0').map(str::to_owned).collect()
    }

    pub fn note_copies(&self, names: Vec<String>) -> Result<()> {
        let all: BTreeSet<String> = self.copies().into_iter().chain(names).collect();
        Ok(fs::write(self.state.join(COPIES), joined(&Vec::from_iter(all)))?)
    }

    pub(super) fn list_of_folders(&self) -> PathBuf {
        self.state.join("folders.json")
    }

    /// Sets the folders that each reset recreates, since git would remove them while they are empty.
    pub fn keep_folders(&self, folders: &[String]) -> Result<()> {
        Ok(data::write_json(&self.list_of_folders(), &folders)?)
    }

    pub fn kept_folders(&self) -> Vec<String> {
        data::read_json(&self.list_of_folders()).unwrap_or_default()
    }

    pub(super) fn make_kept_folders(&self) -> Result<()> {
        for folder in self.kept_folders() {
            let mut parent = PathBuf::new();
            for part in Path::new(&folder) {
                // The commit may have put a file or a symlink in place of a parent folder.
                if self.has_folder(&parent) && self.tree.join(&parent).join(part).symlink_metadata().is_err() {
                    fs::create_dir(self.tree.join(&parent).join(part))?;
                }
                parent.push(part);
            }
        }
        Ok(())
    }

    /// Removes every file that the index lacks, ignored ones too, other than those in `kept` and in submodules.
    pub async fn remove_untracked(&self, kept: &[String]) -> Result<()> {
        let rules = kept.iter().map(|path| format!("--exclude={}", rule_for(path).trim_end_matches('\n')));
        self.git(&self.index())?.args(["clean", "-ffdxq"]).args(rules).run().await.map(drop)
    }

    async fn list_untracked(&self, options: &[&str]) -> Result<Vec<String>> {
        let (submodules, mut paths) = (self.submodules(), Vec::new());
        for worktree in [self].into_iter().chain(submodules.iter().map(|submodule| &submodule.worktree)) {
            let git = worktree.git(&worktree.index())?.args(["ls-files", "-z", "--others", "--exclude-standard"]);
            let (listed, prefix) = (git.args(options).run().await?, self.path_of(worktree));
            paths.extend(entries(&listed).filter_map(|path| Some(format!("{prefix}{}", str::from_utf8(path).ok()?))));
        }
        Ok(paths)
    }

    /// Makes git ignore `paths` from now on, for the worker and for programs. Resets then keep them.
    pub fn ignore(&self, paths: &[String]) -> Result<()> {
        let submodules = self.submodules();
        for worktree in [self].into_iter().chain(submodules.iter().map(|submodule| &submodule.worktree)) {
            let (known, prefix) =
                (fs::read_to_string(worktree.exclude_file()).unwrap_or_default(), self.path_of(worktree));
            let own = paths.iter().filter(|path| !path.contains('\n')).filter_map(|path| path.strip_prefix(&prefix));
            let rules: BTreeSet<String> =
                own.map(rule_for).chain(known.lines().map(|rule| format!("{rule}\n"))).collect();
            if !rules.is_empty() {
                fs::write(worktree.exclude_file(), String::from_iter(rules))?;
            }
        }
        Ok(())
    }

    /// Where a submodule lies in this worktree, ending in a slash. Empty for the worktree itself.
    fn path_of(&self, inner: &Self) -> String {
        let parts = inner.tree.strip_prefix(&self.tree).into_iter().flatten();
        parts.map(|part| format!("{}/", part.to_string_lossy())).collect()
    }
}

fn rule_for(path: &str) -> String {
    // Python makes a `__pycache__` in each package that it loads, including packages that an agent adds later.
    if path.ends_with("__pycache__/") {
        return "__pycache__/\n".to_owned();
    }
    format!("/{}\n", text::escape(path, "\\*?[ "))
}
