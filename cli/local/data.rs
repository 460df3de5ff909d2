//! The data folder: its layout, and which process runs the system from it.

use std::{
    env, fmt,
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use drover::{files, text, v1::Task};
use serde::{Deserialize, Serialize};

use super::lock;
use crate::{contexts::Contexts, output::format::shell_word};

const OWNER_LOCK: &str = "system.lock";
const RECORD: &str = "system.json";

#[derive(Clone, Debug, PartialEq)]
pub struct DataFolder(PathBuf);

/// The command that keeps a system running.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Keeper {
    Up,
    Run,
}

/// The content of `system.json`, which a system writes once it is ready.
#[derive(Debug, Deserialize, Serialize)]
pub struct SystemRecord {
    pub url: String,
    pub pid: u32,
    pub keeper: Keeper,
    /// A digest of `--database-url`, which may hold a password.
    pub database: Option<String>,
    pub sandbox: String,
}

/// The sole right to run a system from the folder.
pub struct Ownership {
    record: PathBuf,
    _lock: File,
}

impl fmt::Display for DataFolder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

impl DataFolder {
    pub fn at(path: &Path) -> Result<Self> {
        Ok(Self(std::path::absolute(path).context("--data names no folder")?))
    }

    pub fn usual() -> Result<Self> {
        let xdg = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let base = xdg.or_else(|| Some(env::home_dir()?.join(".local/share")));
        Self::at(&base.context("there is no home folder to keep drover's data in; give --data")?.join("drover"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }

    pub fn create(&self) -> Result<()> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(self.join("logs"));
        created
            .map_err(|error| anyhow::anyhow!("cannot use {self} for data: {error}; choose another folder with --data"))
    }

    pub fn log(&self, program: &str) -> PathBuf {
        self.join(format!("logs/{program}.log"))
    }

    pub fn worker(&self, name: &str) -> PathBuf {
        self.join("workers").join(name)
    }

    /// The task's folder, if its last worker is one of this folder's.
    pub fn task_folder(&self, task: &Task) -> Option<PathBuf> {
        let is_safe = text::is_name(&task.worker) && text::is_name(&task.id);
        Some(self.worker(&task.worker).join("tasks").join(&task.id)).filter(|folder| is_safe && folder.is_dir())
    }

    /// Removes the workers' clones and prepared bases of a project that will run no further job.
    pub fn remove_project_caches(&self, project: &str) -> io::Result<()> {
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_own = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.rsplit_once(['-', '.']).is_some_and(|(start, _)| start == project)
        };
        let folders =
            entries(self.join("workers")).flat_map(|worker| ["clones", "bases"].map(|name| worker.join(name)));
        folders.flat_map(entries).filter(is_own).try_for_each(|path| files::remove(&path))
    }

    /// Waits for the worker to remove an ended task's worktree. A failed clean-up is harmless, so this gives up after a
    /// time.
    pub async fn await_release(&self, task: &Task) {
        if let Some(folder) = self.task_folder(task) {
            lock::until(Duration::from_secs(30), || !folder.join("tree").exists()).await;
        }
    }

    pub fn admin_token(&self) -> io::Result<String> {
        text::read_file(&self.join("admin.token"), 4096)
    }

    /// A `drover` command line that reaches this folder.
    pub fn command(&self, arguments: &str) -> String {
        let is_redirected = ["DROVER_DATA", "DROVER_CONTEXT"].iter().any(|name| env::var_os(name).is_some())
            || !Contexts::read().is_ok_and(|contexts| contexts.current.is_none());
        if !is_redirected && Self::usual().is_ok_and(|usual| usual == *self) {
            return format!("drover {arguments}");
        }
        format!("drover {arguments} --data {}", shell_word(&self.to_string()))
    }

    pub fn is_owned(&self) -> bool {
        lock::is_held(&self.join(OWNER_LOCK))
    }

    /// Returns the record of the system that is ready now. A record left behind by a dead process is ignored.
    pub fn running(&self) -> Option<SystemRecord> {
        serde_json::from_slice(&fs::read(self.join(RECORD)).ok()?).ok().filter(|_| self.is_owned())
    }

    pub async fn own(&self) -> Result<Ownership> {
        self.create()?;
        // The wait is needed because clients hold the lock for an instant when they test it.
        let Some(lock) = lock::exclusive(&self.join(OWNER_LOCK), Duration::from_millis(500)).await? else {
            match self.running() {
                Some(SystemRecord { keeper: Keeper::Up, url, pid, .. }) => {
                    bail!(
                        "`drover up` already runs from {self}, at {url} (process {pid}); use it, or give another --data"
                    )
                }
                _ => bail!(
                    "another drover is using {self}, such as `run`, `open` or `list --watch`; end it or wait, or give another --data"
                ),
            }
        };
        let ownership = Ownership { record: self.join(RECORD), _lock: lock };
        ownership.withdraw();
        Ok(ownership)
    }
}

impl Ownership {
    pub fn announce(&self, record: &SystemRecord) -> Result<()> {
        let written = fs::write(&self.record, serde_json::to_vec(record)?);
        written.with_context(|| format!("cannot write {}", self.record.display()))
    }

    pub fn withdraw(&self) {
        let _ = fs::remove_file(&self.record);
    }
}
