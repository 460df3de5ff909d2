//! A worker's prepared bases: finding, adding and evicting them. File locks guard them, because `drover init` and
//! `drover run` prepare one for the local worker from another process.
//!
//! ```text
//! PROJECT.hosts           see `sandbox::network`
//! PROJECT/KEY/            one folder for each set of inputs other than the commit, such as the setup commands
//!     setup.lock, checks.lock
//!     base-ID/            see `prepared`
//!     results/            see `results`
//! ```

use std::{
    cmp::Reverse,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{BaseResults, PreparedBase, SetupRecord, Workspace};
use crate::worker::{
    data::{self, blocking},
    git,
};

/// Several bases are kept, because a project's tasks may start from a few commits with different dependencies at the
/// same time.
const KEPT_PER_PROJECT: usize = 3;
/// An older base is not used, because a fresh clone would get newer versions of unlocked dependencies and toolchains.
const MAX_BASE_AGE: Duration = Duration::from_hours(7 * 24);
const LOCK_POLL: Duration = Duration::from_millis(25);

pub struct Bases(pub PathBuf);

/// The bases of one project that were prepared from the same inputs.
pub struct ProjectBases(PathBuf);

impl Bases {
    /// Returns the project's bases for `key`, which is a digest of the inputs to setup.
    pub fn of(&self, project: &str, key: &str) -> ProjectBases {
        let name: String = project.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).collect();
        ProjectBases(self.0.join(format!("{name}.project")).join(key))
    }

    /// The file that lists the hosts which the project's bases have used.
    pub fn hosts_file(&self, project: &str) -> PathBuf {
        self.0.join(format!("{}.hosts", project.replace('/', "")))
    }

    /// Removes the bases and results that were last used longer ago than `keep`.
    pub async fn remove_unused(&self, keep: Duration) {
        let root = self.0.clone();
        blocking(move || {
            for key in data::entries(&root).flat_map(|project| data::entries(&project)) {
                bases_in(&key).filter(|base| idle_time(base) >= keep).for_each(|base| drop(remove_if_unused(&base)));
                BaseResults(key.join("results")).remove_older(keep);
                if bases_in(&key).next().is_none() && data::unchanged_for(&key) >= keep.max(MAX_BASE_AGE) {
                    drop(data::remove(&key));
                }
            }
        })
        .await;
    }

    /// Removes the base that has been idle for longest. Returns false if no base is idle.
    pub async fn evict_one(&self) -> bool {
        let root = self.0.clone();
        blocking(move || {
            let projects = data::entries(&root);
            let mut bases: Vec<_> = projects.flat_map(|project| bases_of_project(&project)).collect();
            bases.sort_by_cached_key(|base| Reverse(idle_time(base)));
            bases.iter().any(|base| remove_if_unused(base).is_ok())
        })
        .await
    }
}

impl ProjectBases {
    pub fn results(&self) -> BaseResults {
        BaseResults(self.0.join("results"))
    }

    /// Lists the bases that are young enough to use, newest first.
    pub fn list(&self) -> Vec<(PathBuf, SetupRecord)> {
        let mut bases: Vec<_> =
            bases_in(&self.0).filter_map(|base| Some((base.clone(), PreparedBase::peek(&base)?))).collect();
        bases.retain(|(_, record)| record.source_time.elapsed().is_ok_and(|age| age < MAX_BASE_AGE));
        bases.sort_by_key(|(_, record)| Reverse(record.source_time));
        bases
    }

    /// Opens a base that `list` returned. A damaged base is removed.
    pub async fn open(&self, base: PathBuf) -> Option<PreparedBase> {
        blocking(move || {
            let opened = PreparedBase::open(base.clone());
            if opened.is_none() && remove_if_unused(&base).is_err() {
                // Other jobs are still using the base. Removing its record keeps new jobs from choosing it.
                drop(fs::remove_file(base.join("setup.json")));
            }
            opened
        })
        .await
    }

    /// Turns a workspace in which setup has run into a base, and removes the project's least recently used bases.
    pub async fn add(&self, workspace: Workspace, setup: SetupRecord) -> git::Result<PreparedBase> {
        let folder = self.0.join(format!("base-{}", uuid::Uuid::new_v4().simple()));
        PreparedBase::store(folder.clone(), workspace, setup).await?;
        let base = self.open(folder).await.ok_or_else(|| io::Error::other("the new prepared base cannot be read"))?;
        let project = self.0.parent().map(Path::to_owned).unwrap_or_default();
        tokio::task::spawn_blocking(move || {
            let mut bases = bases_of_project(&project);
            bases.sort_by_cached_key(|base| idle_time(base));
            bases.iter().skip(KEPT_PER_PROJECT).for_each(|base| drop(remove_if_unused(base)));
        });
        Ok(base)
    }

    /// Waits until no other job holds the lock of this name. `on_wait` is called once if one does.
    pub async fn lock(&self, name: &str, on_wait: impl FnOnce()) -> io::Result<File> {
        fs::create_dir_all(&self.0)?;
        let (lock, mut on_wait) = (File::create(self.0.join(format!("{name}.lock")))?, Some(on_wait));
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) => on_wait.take().into_iter().for_each(|tell| tell()),
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }
}

fn bases_in(key: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    data::entries(key).filter(|path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"base-")))
}

fn bases_of_project(project: &Path) -> Vec<PathBuf> {
    data::entries(project).flat_map(|key| bases_in(&key)).collect()
}

fn idle_time(base: &Path) -> Duration {
    data::unchanged_for(&base.join("lock")).min(data::unchanged_for(base))
}

fn remove_if_unused(base: &Path) -> io::Result<()> {
    let lock = File::options().append(true).create(true).open(base.join("lock"))?;
    lock.try_lock()?;
    // Remove the record first, so that a base that an interrupted removal leaves incomplete is never used.
    data::remove(&base.join("setup.json"))?;
    tracing::info!("removing the prepared base {}", base.display());
    data::remove(base)
}
