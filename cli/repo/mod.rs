//! Access to the user's repository. Drover never changes its working tree, index or HEAD, except in a `TaskClone`.

pub mod detect;
mod dirty;
pub mod history;
mod settings;
pub mod task_clone;

use std::{
    ffi::OsStr,
    fmt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
pub use drover::settings::FILE_NAME;
use drover::text;
pub use settings::SettingsFile;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

pub struct Repo {
    /// A URL or an absolute path, as a worker is given it.
    pub location: String,
    kind: Kind,
}

#[derive(PartialEq)]
enum Kind {
    Checkout,
    Bare,
    Remote,
}

/// The commit that work starts from.
pub struct Tip {
    /// Absent for a checkout's detached HEAD.
    pub branch: Option<String>,
    pub commit: String,
}

impl fmt::Display for Tip {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({:.12})", self.branch.as_deref().unwrap_or("HEAD"), self.commit)
    }
}

/// A repository's files: the user's own checkout, or a copy that lasts as long as this value.
pub enum Files {
    Checkout(PathBuf),
    Copy(TempDir),
}

impl Files {
    pub fn path(&self) -> &Path {
        match self {
            Self::Checkout(path) => path,
            Self::Copy(folder) => folder.path(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git: {0}; install it (`apt install git`, `brew install git`)")]
    Missing(std::io::Error),
    #[error("{0}")]
    Failed(String),
}

pub fn git<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Result<String, GitError> {
    git_with(&[], arguments)
}

fn git_with<S: AsRef<OsStr>>(
    variables: &[(&str, &OsStr)],
    arguments: impl IntoIterator<Item = S>,
) -> Result<String, GitError> {
    output_of(git_command().args(arguments).envs(variables.iter().copied()))
}

fn git_command() -> Command {
    let mut command = Command::new("git");
    // Without optional locks, `status` does not rewrite the index.
    command.stdin(Stdio::null()).env("GIT_OPTIONAL_LOCKS", "0").env("GIT_TERMINAL_PROMPT", "0");
    command.env("LC_ALL", "C").env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    command
}

fn output_of(command: &mut Command) -> Result<String, GitError> {
    let output = command.output().map_err(GitError::Missing)?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches('\n').to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(GitError::Failed(text(&output.stderr))) }
}

/// By git's own rule: a colon before any slash makes a URL.
fn is_url(location: &str) -> bool {
    location.split_once(':').is_some_and(|(before, _)| !before.contains('/')) && !Path::new(location).exists()
}

impl Repo {
    /// Takes any folder within a repository, or a URL. A URL is not contacted yet.
    pub fn locate(location: &str) -> Result<Self> {
        if is_url(location) {
            ensure!(
                !url::Url::parse(location).is_ok_and(|url| url.password().is_some()),
                "the repository's URL holds a password; leave it out, and use a git credential helper or SSH"
            );
            return Ok(Self { location: location.into(), kind: Kind::Remote });
        }
        let shown = std::path::absolute(location).unwrap_or_else(|_| location.into());
        let not_one = || {
            anyhow!("{} is not a git repository; name one with --repo, or make one with `git init`", shown.display())
        };
        ensure!(Path::new(location).is_dir(), not_one());
        let ask = |question| match git(["-C", location, "rev-parse", question]) {
            Err(GitError::Failed(stderr)) if stderr.contains("not a git repository") => Err(not_one()),
            result => Ok(result?),
        };
        Ok(match ask("--is-inside-work-tree")?.as_str() {
            "true" => Self { location: ask("--show-toplevel")?, kind: Kind::Checkout },
            _ => Self { location: ask("--absolute-git-dir")?, kind: Kind::Bare },
        })
    }

    /// Returns a checkout's `origin` repository. Any other repository, or a checkout with no origin, is its own
    /// upstream.
    pub fn upstream(self) -> Result<Self> {
        match self.checkout().and_then(|_| self.origin_url()) {
            Some(url) => Self::locate(&url),
            None => Ok(self),
        }
    }

    /// The URL of a local repository's `origin`.
    pub fn origin_url(&self) -> Option<String> {
        let url = self.is_local().then(|| git(["-C", &self.location, "config", "--get", "remote.origin.url"]))?;
        url.ok().filter(|url| is_url(url))
    }

    pub fn is_local(&self) -> bool {
        self.kind != Kind::Remote
    }

    pub fn checkout(&self) -> Option<&Path> {
        (self.kind == Kind::Checkout).then(|| Path::new(&self.location))
    }

    /// The name of the project that `run` keeps for this repository.
    pub fn project_name(&self) -> String {
        project_name(&self.location)
    }

    /// Where work starts from: the branch `named`, or else HEAD.
    pub fn tip(&self, named: Option<&str>) -> Result<Tip> {
        let location = &self.location;
        let refs = git(["ls-remote", "--symref", "--", location, "HEAD", "refs/heads/*"])
            .map_err(|error| self.unreadable(error))?;
        let refs: Vec<(&str, &str)> = refs.lines().filter_map(|line| line.split_once('\t')).collect();
        ensure!(!refs.is_empty(), "{location} has no commit yet; make one with `git add . && git commit`");
        let branches = || refs.iter().filter_map(|(commit, name)| Some((name.strip_prefix("refs/heads/")?, *commit)));
        let head = refs.iter().find(|(_, name)| *name == "HEAD").map(|(target, _)| *target);
        let remedy = "name one with --base, or with `base` in drover.toml";
        let Some(base) = named.or(head.and_then(|target| target.strip_prefix("ref: refs/heads/"))) else {
            let commit = head.filter(|_| self.checkout().is_some());
            let commit =
                commit.with_context(|| format!("HEAD in {location} is on no branch with a commit; {remedy}"))?;
            return Ok(Tip { branch: None, commit: commit.into() });
        };
        let Some((_, commit)) = branches().find(|(name, _)| *name == base) else {
            let guess =
                text::nearest(base, branches().map(|(name, _)| name)).map(|near| format!(" (did you mean `{near}`?)"));
            bail!("{location} has no branch `{base}`{} to use as the base; {remedy}", guess.unwrap_or_default());
        };
        Ok(Tip { branch: Some(base.into()), commit: commit.into() })
    }

    /// The files of the checkout, or else those of `branch` or the default branch.
    pub fn files(&self, branch: Option<&str>) -> Result<Files> {
        if let Some(checkout) = self.checkout() {
            return Ok(Files::Checkout(checkout.into()));
        }
        let copy = TempDir::with_prefix("drover-").context("cannot make a temporary folder")?;
        let branch = branch.map(|branch| format!("--branch={branch}"));
        let options =
            ["clone", "--quiet", "--depth=1"].into_iter().chain(branch.as_deref()).chain(["--", &self.location]);
        git(options.map(OsStr::new).chain([copy.path().as_os_str()])).map_err(|error| self.unreadable(error))?;
        Ok(Files::Copy(copy))
    }

    /// Files that differ from HEAD, other than the settings, which are read from the checkout.
    pub fn uncommitted(&self) -> Result<Vec<String>> {
        if self.checkout().is_none() {
            return Ok(Vec::new());
        }
        let status = git(["-C", &self.location, "status", "--porcelain", "-z", "--no-renames"])?;
        let paths = status.split('\0').filter_map(|entry| entry.get(3..));
        Ok(paths.filter(|path| *path != FILE_NAME).map(String::from).collect())
    }

    fn unreadable(&self, error: GitError) -> anyhow::Error {
        match error {
            GitError::Missing(_) => error.into(),
            GitError::Failed(stderr) => anyhow!(
                "cannot read the repository {}: {}; check its address, and that git reaches it with no prompt",
                self.location,
                stderr.lines().next().unwrap_or_default().trim_start_matches("fatal: "),
            ),
        }
    }
}

fn project_name(location: &str) -> String {
    let last = location.trim_end_matches(".git").trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
    let words: Vec<&str> = last.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let stem = if words.is_empty() { "repo".into() } else { words.join("-") };
    format!("{stem:.48}-{}", hex::encode(&Sha256::digest(location)[..3]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_told_from_paths() {
        assert!(["https://example.com/a.git", "git@example.com:a/b", "file:///srv/a"].into_iter().all(is_url));
        assert!(![".", "/srv/a:b", "./a:b", "shop"].into_iter().any(is_url));
    }

    #[test]
    fn every_location_gives_a_valid_name_of_its_own() {
        assert!(project_name("git@example.com:ann/my shop.git").starts_with("my-shop-"));
        assert_ne!(project_name("/a/shop"), project_name("/b/shop"));
        for location in ["/", "/srv/店", "/srv/.hidden", &"x".repeat(200)] {
            assert!(text::is_name(&project_name(location)), "{location}");
        }
    }
}
