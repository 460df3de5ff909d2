//! A worktree's own `.git` folder, which lets a job's programs use git as in an ordinary clone.
//!
//! The worker writes the folder directly, following gitrepository-layout(5), and recreates it at each reset. That
//! undoes whatever a program did to it, and never writes through a symlink that a program left there.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use drover::limits;
use git2::Oid;

use super::{
    Result, Worktree,
    checkout::{SETTINGS_FILE, config_entry},
    remote::{TAGS, refs_under},
};
use crate::worker::data::{self, blocking};

/// A sandbox may show files with another owner and inode than the index records. `checkStat` and `trustctime` keep git
/// from rereading every file because of that.
const SETTINGS: &str = "\
[core]\n\tbare = false\n\tlogAllRefUpdates = true\n\tcheckStat = minimal\n\ttrustctime = false
[user]\n\tname = drover\n\temail = drover@localhost
[gc]\n\tauto = 0
[submodule]\n\tactive = .
[filter \"lfs\"]\n\tprocess = git-lfs filter-process
[remote \"origin\"]\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n\tpushurl = only-drover-pushes
";

impl Worktree {
    fn dot_git(&self) -> PathBuf {
        self.tree.join(".git")
    }

    /// The folders of the clones from which git reads history, in the worktree and its submodules.
    pub fn object_folders(&self) -> Vec<PathBuf> {
        let folders = |clone: &Path| [clone.join("objects"), clone.join("lfs/objects")];
        let submodules = self.submodules();
        submodules.iter().flat_map(|it| folders(&it.worktree.clone.path)).chain(folders(&self.clone.path)).collect()
    }

    /// Records the remote's branches and tags as last fetched, for the next reset. The `base` branch also becomes a
    /// local branch, at the given commit.
    pub async fn read_refs(&self, base: Option<(&str, Oid)>) -> Result<()> {
        let refs = self.clone.with(|repo| {
            let lists = [("refs/remotes/origin/", "refs/remotes/origin/"), (TAGS, "refs/tags/")];
            let mut refs = String::new();
            for (kept_under, shown_under) in lists {
                refs.extend(
                    refs_under(repo, kept_under)?.iter().map(|(name, id)| format!("{id} {shown_under}{name}\n")),
                );
            }
            Ok(refs)
        });
        let mut refs = refs.await?;
        refs.extend(
            base.filter(|(name, _)| *name != self.branch).map(|(name, id)| format!("{id} refs/heads/{name}\n")),
        );
        *self.refs() = (refs, base.map(|(name, _)| name.to_owned()));
        Ok(())
    }

    /// Writes the `.git` folder, with `head` as HEAD and a copy of the worker's index.
    pub async fn show(&self, head: Oid) -> Result<()> {
        let (mut refs, base) = self.refs().clone();
        let head = match self.branch.as_str() {
            "" => head.to_string(),
            branch => {
                refs.push_str(&format!("{head} refs/heads/{branch}\n"));
                format!("ref: refs/heads/{branch}")
            }
        };
        let from_clone = |name: &str| fs::read(self.clone.path.join(name)).unwrap_or_default();
        let files = [
            ("HEAD", format!("{head}\n").into()),
            ("packed-refs", refs.into()),
            (
                "refs/remotes/origin/HEAD",
                base.map(|base| format!("ref: refs/remotes/origin/{base}\n")).unwrap_or_default().into(),
            ),
            ("config", fs::read(self.kept_settings()).unwrap_or_else(|_| self.first_settings().into())),
            // LFS finds the clone's objects by this path too, but only if it is absolute.
            ("objects/info/alternates", format!("{}\n", self.clone.path.join("objects").display()).into()),
            ("shallow", from_clone("shallow")),
            ("info/attributes", from_clone("info/attributes")),
            ("info/exclude", [from_clone("info/exclude"), fs::read(self.exclude_file()).unwrap_or_default()].concat()),
        ];
        let (dot_git, index, sparse) = (self.dot_git(), self.index(), self.sparse.clone());
        let write = move || -> io::Result<()> {
            data::remove(&dot_git)?;
            for folder in ["hooks", "info", "objects/info", "objects/pack", "refs/heads", "refs/remotes/origin"] {
                fs::create_dir_all(dot_git.join(folder))?;
            }
            for (name, content) in files.iter().filter(|(_, content)| !content.is_empty()) {
                fs::write(dot_git.join(name), content)?;
            }
            sparse.write(&dot_git)?;
            copy_index(&index, &dot_git.join("index"))
        };
        Ok(blocking(write).await?)
    }

    fn first_settings(&self) -> String {
        // The address may hold a password, or a token in place of the user's name.
        let mut address = self.clone.url.clone();
        if let Ok(mut url) = url::Url::parse(&address)
            && url.set_password(None).is_ok()
            && (!url.scheme().starts_with("http") || url.set_username("").is_ok())
        {
            address = url.into();
        }
        let sparse = if self.sparse.is_whole() { "" } else { "[core]\n\tsparseCheckout = true\n" };
        let format = if self.clone.uses_sha256() { "1\n[extensions]\n\tobjectFormat = sha256" } else { "0" };
        // Git must read line endings as the worker's git wrote them.
        let taken_over = git2::Config::open(&self.clone.path.join(SETTINGS_FILE)).ok();
        let entry = |name: &&str| config_entry(name, &taken_over.as_ref()?.get_string(name).ok()?);
        let endings: String = ["core.autocrlf", "core.eol"].iter().filter_map(entry).collect();
        format!(
            "[core]\n\trepositoryformatversion = {format}\n{SETTINGS}{sparse}{endings}{}",
            config_entry("remote.origin.url", &address).unwrap_or_default()
        )
    }

    /// The path of the saved `.git/config` that resets restore, if setup has changed that file.
    pub fn kept_settings(&self) -> PathBuf {
        self.state.join("git-config")
    }

    /// Saves what setup wrote to `.git/config`, so that it survives resets.
    pub fn keep_settings(&self) -> Result<()> {
        match self.read_own("config") {
            Some(settings) if settings != self.first_settings() => Ok(fs::write(self.kept_settings(), settings)?),
            _ => Ok(()),
        }
    }

    /// Returns the commit that HEAD names, if HEAD is detached.
    pub(super) fn detached_head(&self) -> Option<Oid> {
        super::oid(self.read_own("HEAD")?.trim()).ok()
    }

    /// How long ago the newest entry of `git stash` was made, if there is one.
    pub fn stash_age(&self) -> Option<std::time::Duration> {
        self.read_own("logs/refs/stash").filter(|entries| !entries.is_empty())?;
        Some(data::unchanged_for(&self.dot_git().join("logs/refs/stash")))
    }

    /// Reads a file of the `.git` folder with care, since a program may have replaced it with anything.
    pub(super) fn read_own(&self, name: &str) -> Option<String> {
        let file = data::open_within(&self.tree, &Path::new(".git").join(name)).ok()?;
        io::read_to_string(file.take(limits::SETTINGS as u64)).ok()
    }
}

/// Preserves the modification time, from which git knows the entries whose stat data it cannot trust.
pub(super) fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    File::options().write(true).open(to)?.set_modified(from.metadata()?.modified()?)
}
