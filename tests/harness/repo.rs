//! Real git repositories.

use std::path::{Path, PathBuf};

use super::{Scratch, write};

/// A person's checkout, which is also the remote that workers fetch from and push to.
#[derive(Clone)]
pub struct Repo {
    pub path: PathBuf,
    scratch: Scratch,
}

impl Repo {
    /// Creates a repository with a single commit on `main`.
    pub fn new(scratch: &Scratch, name: &str) -> Self {
        let repo = Self::empty(scratch, name);
        repo.commit(&[("README.md", "A small project.\n"), (".gitignore", "/build\n")]);
        repo
    }

    pub fn empty(scratch: &Scratch, name: &str) -> Self {
        let repo = Self::at(scratch, &scratch.path(name));
        std::fs::create_dir_all(&repo.path).unwrap();
        repo.git(&["init", "--initial-branch", "main"]);
        repo
    }

    /// Refers to an existing repository, such as a worker's worktree.
    pub fn at(scratch: &Scratch, path: &Path) -> Self {
        Self { path: path.into(), scratch: scratch.clone() }
    }

    pub fn url(&self) -> &str {
        self.path.to_str().unwrap()
    }

    /// Runs git, which must succeed, and gives its stdout without the last newline.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let mut git = self.scratch.command("git");
        git.args(["-c", "user.name=Tester", "-c", "user.email=tester@example.invalid"]);
        let output = git.args(args).current_dir(&self.path).output().unwrap();
        assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    /// Commits these files on the current branch, and gives the commit.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (name, content) in files {
            write(self.path.join(name), content);
            self.git(&["add", name]);
        }
        self.git(&["commit", "--message", "Change some files"]);
        self.tip("HEAD")
    }

    #[track_caller]
    pub fn tip(&self, revision: &str) -> String {
        self.git(&["rev-parse", "--verify", revision])
    }

    #[track_caller]
    pub fn show(&self, revision: &str, path: &str) -> String {
        self.git(&["show", &format!("{revision}:{path}")])
    }

    #[track_caller]
    pub fn files(&self, revision: &str) -> Vec<String> {
        self.git(&["ls-tree", "-r", "--name-only", revision]).lines().map(String::from).collect()
    }

    /// The branches that drover made.
    pub fn task_branches(&self) -> Vec<String> {
        self.git(&["branch", "--list", "--format=%(refname:short)", "drover/*"]).lines().map(String::from).collect()
    }
}
