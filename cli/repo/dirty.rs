//! Makes a branch for a checkout's uncommitted changes or detached HEAD, so that a worker can fetch it like any other
//! base.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{Repo, git, git_with};

impl Repo {
    /// Commits every unignored file on top of HEAD, using a temporary index. Returns the new branch's name.
    pub fn branch_with_uncommitted(&self) -> Result<String> {
        let folder = TempDir::with_prefix("drover-").context("cannot make a temporary folder")?;
        let index = folder.path().join("index");
        let run = |arguments: &[&str]| {
            git_with(&[("GIT_INDEX_FILE", index.as_os_str())], [&["-C", &self.location], arguments].concat())
                .context("cannot commit the uncommitted changes")
        };
        // The user's index knows which files a sparse checkout leaves out.
        let user_index =
            Path::new(&self.location).join(git(["-C", &self.location, "rev-parse", "--git-path", "index"])?);
        if user_index.exists() {
            fs::copy(&user_index, &index)?;
            // The modification time is kept, because git uses it to tell which index entries it cannot trust.
            fs::File::options().write(true).open(&index)?.set_modified(user_index.metadata()?.modified()?)?;
        }
        run(&["add", "--all"])?;
        let tree = run(&["write-tree"])?;
        let fallback = ["-c", "user.name=drover", "-c", "user.email=drover@localhost"];
        let identity = if run(&["var", "GIT_AUTHOR_IDENT"]).is_ok() { &[][..] } else { &fallback };
        let commit = run(&[identity, &["commit-tree", &tree, "-p", "HEAD", "-m", "Uncommitted changes"]].concat())?;
        self.branch_at("drover-dirty", &commit)
    }

    /// Creates a branch at `commit`, and returns its name.
    pub fn branch_at(&self, prefix: &str, commit: &str) -> Result<String> {
        let branch = format!("{prefix}/{commit:.10}");
        let made = git(["-C", &self.location, "update-ref", &format!("refs/heads/{branch}"), commit]);
        made.with_context(|| format!("cannot make the branch {branch}"))?;
        Ok(branch)
    }
}
