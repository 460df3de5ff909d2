//! The worker's data folder, which one worker holds at a time.
//!
//! ```text
//! lock, instance
//! bases/PROJECT/          see `workspace`
//! clones/PROJECT-HASH/    see `git`
//! files/PROJECT/          what a project's `copy` takes
//! sandbox/                files that stand in for the system's
//! scratch/                workspaces that last one job
//! tasks/ID/               tree/, plan/, review/ and meta/: what agents and people see
//! state/ID/               what the worker alone keeps of a task, until it is released
//! ```

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

pub use drover::files::remove;
use drover::text;
use rustix::fs::{Mode, OFlags};

#[derive(Debug, thiserror::Error)]
pub enum DataError {
    #[error("another worker uses the data folder {0}; stop it, or give this one its own --data")]
    Taken(PathBuf),
    #[error("cannot use the data folder {0}: {1}; give --data a folder that this user may write")]
    Unusable(PathBuf, io::Error),
}

pub struct DataFolder {
    root: PathBuf,
    /// Lets the server tell a restart of this worker from another worker with the same name.
    pub instance: String,
    _lock: File,
}

impl DataFolder {
    pub fn open(path: &Path) -> Result<Self, DataError> {
        let unusable = |error| DataError::Unusable(path.to_owned(), error);
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(unusable)?;
        let root = path.canonicalize().map_err(unusable)?;
        if root.to_str().is_none_or(|root| root.contains('\n')) {
            return Err(unusable(io::Error::other("its path is not one line of UTF-8")));
        }
        let lock = File::create(root.join("lock")).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => DataError::Taken(path.to_owned()),
            TryLockError::Error(error) => unusable(error),
        })?;
        let instance = instance(&root.join("instance")).map_err(unusable)?;
        // A killed worker leaves its temporary workspaces.
        drop(remove(&root.join("scratch")));
        Ok(Self { root, instance, _lock: lock })
    }

    pub fn bases(&self) -> PathBuf {
        self.root.join("bases")
    }

    pub fn scratch(&self) -> PathBuf {
        self.root.join("scratch")
    }

    pub fn clones(&self) -> PathBuf {
        self.root.join("clones")
    }

    /// The folder from which a project's `copy` setting takes files. The worker's operator fills it.
    pub fn files(&self, project: &str) -> PathBuf {
        self.root.join("files").join(project)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn tasks(&self) -> PathBuf {
        self.root.join("tasks")
    }

    /// Returns `None` for an id that is not safe to use in a path.
    pub fn task(&self, id: &str) -> Option<TaskFolder> {
        text::is_name(id).then(|| TaskFolder {
            id: id.to_owned(),
            root: self.tasks().join(id),
            state: self.root.join("state").join(id),
        })
    }

    /// The tasks that have run here and are not yet released.
    pub fn held_tasks(&self) -> Vec<String> {
        let entries = fs::read_dir(self.root.join("state")).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    /// Lists the folders of all tasks, including released ones.
    pub fn task_folders(&self) -> Vec<TaskFolder> {
        entries(&self.tasks()).filter_map(|path| self.task(path.file_name()?.to_str()?)).collect()
    }

    /// The default of `--min-free-disk`: 1 GiB, or a twentieth of a small disk.
    pub fn default_min_free(&self) -> u64 {
        rustix::fs::statvfs(&self.root).map_or(0, |disk| disk.f_blocks.saturating_mul(disk.f_frsize) / 20).min(1 << 30)
    }

    pub fn free_bytes(&self) -> i64 {
        let free = rustix::fs::statvfs(&self.root).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        free.try_into().unwrap_or(i64::MAX)
    }
}

fn instance(path: &Path) -> io::Result<String> {
    if let Some(kept) = fs::read_to_string(path).ok().filter(|kept| text::is_name(kept.trim())) {
        return Ok(kept.trim().to_owned());
    }
    let new = uuid::Uuid::new_v4().to_string();
    fs::write(path, format!("{new}\n"))?;
    Ok(new)
}

#[derive(Clone, Debug)]
pub struct TaskFolder {
    pub id: String,
    pub root: PathBuf,
    pub state: PathBuf,
}

impl TaskFolder {
    pub fn artefact_folders(&self) -> Vec<PathBuf> {
        drover::artefact::FOLDERS.iter().map(|folder| self.root.join(folder)).collect()
    }

    pub fn tree(&self) -> PathBuf {
        self.root.join("tree")
    }

    pub fn meta(&self, name: &str) -> PathBuf {
        self.root.join("meta").join(name)
    }

    /// The folder that replaces a sandboxed agent's own, such as `~/.claude`. It is empty when a job starts.
    pub fn agent_folder(&self) -> PathBuf {
        self.state.join("agent")
    }

    /// The folder that holds the agent's instructions and skills, as the base commit has them.
    pub fn agent_setup(&self) -> PathBuf {
        self.state.join("agent-setup")
    }

    /// A file that is locked for as long as any process of the task lives.
    pub fn process_lock(&self) -> PathBuf {
        self.state.join("processes.lock")
    }

    /// A file that records how far the workspace has been set up.
    pub fn setup_mark(&self) -> PathBuf {
        self.state.join("set-up")
    }

    /// A file that exists while the worktree may hold work that the server lacks.
    pub fn unsaved_mark(&self) -> PathBuf {
        self.state.join("unsaved")
    }
}

/// Renames whatever is at `path` to an unused name beside it, and returns that name.
pub fn move_aside(path: &Path) -> io::Result<Option<PathBuf>> {
    if path.symlink_metadata().is_err() {
        return Ok(None);
    }
    let aside = unused_aside(path)?;
    fs::rename(path, &aside)?;
    Ok(Some(aside))
}

/// Returns an unused name beside `path`. What has such a name is removed when its retention ends.
pub fn unused_aside(path: &Path) -> io::Result<PathBuf> {
    let mut names = (1..u32::MAX).map(|number| path.with_added_extension(format!("aside-{number}")));
    Ok(names.find(|name| name.symlink_metadata().is_err()).ok_or(io::ErrorKind::AlreadyExists)?)
}

/// Opens a file that another process may have replaced, without following a link or blocking on a pipe.
pub fn open_no_follow(options: &mut fs::OpenOptions, path: &Path) -> io::Result<File> {
    options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}

/// Opens a regular file below `root` to read it, and follows no link on the way.
pub fn open_within(root: &Path, path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut opened = rustix::fs::open(root, flags, Mode::empty())?;
    for part in path {
        opened = rustix::fs::openat(opened, part, flags, Mode::empty())?;
    }
    let file = File::from(opened);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
}

/// Reads a JSON file that the worker wrote. Returns `None` if the file is missing or damaged.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

pub fn write_json(path: &Path, value: &impl serde::Serialize) -> io::Result<()> {
    fs::write(path, serde_json::to_vec(value)?)
}

pub fn is_aside(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.as_encoded_bytes().starts_with(b"aside-"))
}

/// Lists a folder's entries. A folder that cannot be read counts as empty.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Returns how long ago `path` was last written or renamed, or `Duration::MAX` if nothing is there.
pub fn unchanged_for(path: &Path) -> Duration {
    let Ok(found) = path.symlink_metadata() else { return Duration::MAX };
    change_time(&found).elapsed().unwrap_or_default()
}

/// When a file was last written or renamed. No program can set this time back.
pub fn change_time(found: &fs::Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH
        + Duration::new(found.ctime().try_into().unwrap_or(0), found.ctime_nsec().try_into().unwrap_or(0))
}

/// Runs `work` on a thread that may block.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller.
        Err(Err(_)) => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_data_folder_has_one_worker_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let first = DataFolder::open(folder.path()).unwrap();
        assert!(matches!(DataFolder::open(folder.path()), Err(DataError::Taken(_))));
        assert_eq!(instance(&folder.path().join("instance")).unwrap(), first.instance);
        assert!(first.task("../7").is_none());
    }
}
