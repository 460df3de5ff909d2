//! One bare clone per project, made once however many tasks ask for it at the same time.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Instant, SystemTime},
};

use git2::{Repository, RepositoryInitOptions, RepositoryOpenFlags};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use super::{Result, checkout, command::Git, lfs};
use crate::worker::data::{self, blocking};

/// Overrides those of the user's settings that would run a program, or make the index miss a change.
const SETTINGS: [(&str, &str); 15] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.ignoreStat", "false"),
    ("core.splitIndex", "false"),
    ("core.sparseCheckout", "false"),
    ("core.sparseCheckoutCone", "true"),
    ("index.sparse", "false"),
    ("checkout.workers", "0"),
    ("filter.lfs.process", lfs::FILTER),
    ("filter.lfs.required", "true"),
    ("submodule.recurse", "false"),
    ("maintenance.auto", "false"),
    ("gc.autoDetach", "false"),
    ("user.useConfigOnly", "true"),
    ("include.path", checkout::SETTINGS_FILE),
];

pub struct Clones {
    pub(super) root: PathBuf,
    pub(super) open: Mutex<HashMap<PathBuf, Arc<BareClone>>>,
}

impl Clones {
    pub fn new(root: PathBuf) -> Self {
        Self { root, open: Mutex::default() }
    }

    /// Returns the project's clone, which is empty until its first fetch. A clone that cannot be opened is recreated. A
    /// `filter` makes it a partial clone.
    pub async fn get(&self, project: &str, url: &str, filter: &str) -> Result<Arc<BareClone>> {
        let name: String = project.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).collect();
        let path = self.root.join(format!("{name}-{}", hex::encode(&Sha256::digest([url, filter].concat())[..6])));
        let mut open = self.open.lock().await;
        let (folder, is_first_use) = (path.clone(), !open.contains_key(&path));
        blocking(move || {
            if Repository::open_bare(&folder).is_err() {
                return create(&folder);
            }
            if is_first_use {
                remove_locks(&folder);
                upgrade(&folder)?;
            }
            // Retention counts from the last use.
            Ok(fs::File::open(&folder)?.set_modified(SystemTime::now())?)
        })
        .await?;
        let new =
            || BareClone { path: path.clone(), url: url.to_owned(), filter: filter.to_owned(), ..BareClone::default() };
        Ok(open.entry(path.clone()).or_insert_with(|| Arc::new(new())).clone())
    }
}

#[derive(Default)]
pub struct BareClone {
    pub(super) path: PathBuf,
    /// The remote's URL. It is never written to disk, since it may hold a password.
    pub(super) url: String,
    /// The filter of a partial clone. Empty for a full clone.
    pub(super) filter: String,
    /// When the last successful fetch began. The lock is held throughout a fetch.
    pub(super) fetched: Mutex<Option<Instant>>,
    /// When the clone was last recreated. The lock is held throughout a check for damage.
    pub(super) rebuilt: Mutex<Option<Instant>>,
}

impl BareClone {
    pub(super) fn git(&self) -> Git {
        Git::new(&self.path)
    }

    /// The clone must be empty.
    pub(super) fn use_sha256(&self) -> Result<()> {
        let mut settings = git2::Config::open(&self.path.join("config"))?;
        settings.set_i32("core.repositoryFormatVersion", 1)?;
        Ok(settings.set_str("extensions.objectFormat", "sha256")?)
    }

    pub(super) fn uses_sha256(&self) -> bool {
        let format =
            git2::Config::open(&self.path.join("config")).and_then(|it| it.get_string("extensions.objectFormat"));
        format.is_ok_and(|format| format == "sha256")
    }

    /// Runs `work` with git2 on a blocking thread.
    pub(super) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Repository) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.path.clone();
        blocking(move || work(&open(&path)?)).await
    }
}

/// Avoids `open_bare` for a shallow clone, since that fast path of libgit2 does not read where the history ends.
fn open(clone: &Path) -> Result<Repository, git2::Error> {
    if !clone.join("shallow").exists() {
        return Repository::open_bare(clone);
    }
    let flags = RepositoryOpenFlags::BARE | RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT;
    Repository::open_ext(clone, flags, &[] as &[&Path])
}

/// Creates an empty clone atomically, and moves aside whatever was at `path`.
pub(super) fn create(path: &Path) -> Result<()> {
    if let Some(aside) = data::move_aside(path)? {
        tracing::warn!("a clone was damaged and is made anew; the old one is now {}", aside.display());
    }
    let draft = path.with_added_extension("new");
    data::remove(&draft)?;
    Repository::init_opts(&draft, RepositoryInitOptions::new().bare(true).external_template(false))?;
    write_settings(&draft)?;
    Ok(fs::rename(draft, path)?)
}

fn write_settings(clone: &Path) -> Result<()> {
    let mut settings = git2::Config::open(&clone.join("config"))?;
    Ok(SETTINGS.into_iter().try_for_each(|(name, value)| settings.set_str(name, value))?)
}

/// A clone of version 1 lacks a setting, and holds `view/`, the git folder that its worktrees shared.
fn upgrade(clone: &Path) -> Result<()> {
    if clone.join("view").exists() {
        write_settings(clone)?;
        data::remove(&clone.join("view"))?;
    }
    Ok(())
}

/// Removes the locks on refs and settings that a killed git left. No other git may be changing refs.
pub(super) fn remove_locks(git_dir: &Path) {
    fn remove_in(folder: &Path, deep: bool) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "lock") {
                data::remove(&path)?;
            } else if deep && path.is_dir() {
                remove_in(&path, deep)?;
            }
        }
        Ok(())
    }
    if let Err(cause) = remove_in(git_dir, false).and_then(|()| remove_in(&git_dir.join("refs"), true)) {
        tracing::warn!(%cause, "cannot clear stale locks in {}", git_dir.display());
    }
}
