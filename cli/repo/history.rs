//! A private copy of a repository, in which a replay reads past commits and builds the commits that it checks.

use std::{
    fs::File,
    io::{Seek, Write},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use drover::{files, paths};

use super::{Repo, git, git_command, output_of, task_clone::add_objects};

/// The branch of an extract that holds its base.
pub const BASE_BRANCH: &str = "main";

pub struct History {
    git_dir: PathBuf,
}

/// A past commit, with the files that differ from its first parent.
pub struct PastCommit {
    pub id: String,
    pub parent: String,
    pub files: Vec<String>,
}

impl History {
    /// Makes the copy at `git_dir` if there is none, and fetches `tip` into it.
    pub fn open(git_dir: &Path, repo: &Repo, tip: &str) -> Result<Self> {
        let history = Self { git_dir: git_dir.into() };
        let format = if tip.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        init(git_dir, format)?;
        let fetch = ["fetch", "--quiet", "--no-tags", "--update-shallow", "--", &repo.location];
        output_of(history.command(&fetch).arg(format!("+{tip}:refs/heads/{BASE_BRANCH}")))
            .map_err(|error| repo.unreadable(error))?;
        Ok(history)
    }

    pub fn path(&self) -> &Path {
        &self.git_dir
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = git_command();
        command.arg("--git-dir").arg(&self.git_dir).args(arguments);
        command
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        Ok(output_of(&mut self.command(arguments))?)
    }

    /// Lists the newest `count` commits of the base's own line, in which a merge stands for the work that it merged.
    pub fn newest(&self, count: usize) -> Result<impl Iterator<Item = Result<PastCommit>>> {
        let list =
            self.git(&["rev-list", "--first-parent", "--parents", "-n", &count.to_string(), BASE_BRANCH, "--"])?;
        let lines: Vec<Vec<String>> = list.lines().map(|line| line.split(' ').map(String::from).collect()).collect();
        Ok(lines.into_iter().filter(|ids| ids.len() > 1).map(|ids| {
            let files = self.git(&["diff-tree", "-r", "-z", "--name-only", &ids[1], &ids[0]])?;
            let files = files.split_terminator('\0').map(String::from).collect();
            Ok(PastCommit { id: ids[0].clone(), parent: ids[1].clone(), files })
        }))
    }

    /// Returns the commit's message, or for a merge the messages of the commits that it merged.
    pub fn message(&self, commit: &PastCommit) -> Result<String> {
        let range = format!("{}..{}", commit.parent, commit.id);
        let options = ["--no-merges", "--reverse", "--no-commit-header", "--encoding=UTF-8", "--format=%B"];
        self.git(&[&["rev-list"], &options[..], &[&range, "--"]].concat())
    }

    /// Returns the text of a file, or "" if the commit has no such file.
    pub fn text(&self, commit: &str, path: &str) -> String {
        self.git(&["cat-file", "blob", &format!("{commit}:{path}")]).unwrap_or_default()
    }

    /// Returns one of the base's files that is kept in Git LFS, if it has any.
    pub fn file_in_lfs(&self) -> Option<String> {
        let find =
            |words: &str, paths: &str| self.git(&["grep", "-I", "-l", "-e", words, BASE_BRANCH, "--", paths]).ok();
        find("filter=lfs", "*.gitattributes")?;
        let pointers = find("^oid sha256:[0-9a-f]*$", "*")?;
        Some(pointers.lines().next()?.split_once(':')?.1.to_owned())
    }

    pub fn added_tests(&self, base: &str, commit: &str) -> Result<Vec<String>> {
        let added = self.git(&["diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", base, commit])?;
        Ok(added.split_terminator('\0').filter(|path| paths::is_test(path)).map(String::from).collect())
    }

    /// Makes a child of `commit` whose test files are those of `answer`. It also keeps the `own_tests` that
    /// `answer` lacks.
    pub fn with_tests_of(&self, commit: &str, answer: &str, own_tests: &[String]) -> Result<String> {
        let changes = self.git(&["diff-tree", "-r", "-z", "--raw", commit, answer])?;
        let mut entries = tempfile::tempfile_in(&self.git_dir)?;
        for [change, path] in Vec::from_iter(changes.split('\0')).as_chunks().0 {
            // The mode of a file that `answer` lacks is 0, which removes the file.
            if let [_, mode, _, object, status] = Vec::from_iter(change.split(' '))[..]
                && paths::is_test(path)
                && !(status == "D" && own_tests.iter().any(|file| file == path))
            {
                write!(entries, "{mode} {object}\t{path}\0")?;
            }
        }
        entries.rewind()?;
        let folder = tempfile::tempdir_in(&self.git_dir)?;
        let indexed = |arguments: &[&str]| {
            let mut command = self.command(arguments);
            command.env("GIT_INDEX_FILE", folder.path().join("index"));
            command
        };
        output_of(&mut indexed(&["read-tree", commit]))?;
        output_of(indexed(&["update-index", "-z", "--index-info"]).stdin(entries))?;
        let tree = output_of(&mut indexed(&["write-tree"]))?;
        let identity = ["-c", "user.name=drover", "-c", "user.email=drover@localhost"];
        self.git(
            &[&identity[..], &["commit-tree", "--no-gpg-sign", "-m", "Add the tests", "-p", commit, &tree]].concat(),
        )
    }

    /// Replaces `git_dir` with a repository that holds only `base` and `work`, with their ancestors.
    pub fn extract(&self, git_dir: &Path, base: &str, work: Option<&str>) -> Result<()> {
        files::remove(git_dir).with_context(|| format!("cannot remove {}", git_dir.display()))?;
        init(git_dir, &format!("--object-format={}", self.git(&["rev-parse", "--show-object-format"])?))?;
        let extract = Self { git_dir: git_dir.into() };
        let mut fetch = extract.command(&["-c", "protocol.version=2", "fetch", "--quiet", "--no-tags"]);
        fetch.args(["--update-shallow", "--"]).arg(&self.git_dir).arg(format!("{base}:refs/heads/{BASE_BRANCH}"));
        Ok(output_of(fetch.args(work.map(|work| format!("{work}:refs/heads/work")))).map(drop)?)
    }

    pub fn add_work(&self, pack: File) -> Result<()> {
        add_objects(&self.git_dir, pack)
    }
}

fn init(git_dir: &Path, format: &str) -> Result<()> {
    let options = ["init", "--quiet", "--bare", "--template=", "--initial-branch", BASE_BRANCH, format, "--"];
    git(options.iter().map(AsRef::as_ref).chain([git_dir.as_os_str()]))?;
    Ok(())
}
