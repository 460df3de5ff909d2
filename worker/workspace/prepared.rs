//! One prepared base on the disk. Each part is added atomically by a rename, and never changes afterwards.
//!
//! ```text
//! lock          shared by all who use the base; its time is that of the last use
//! setup.json
//! output/       the untracked files that setup made in the tree
//! home/         the home folder as setup left it
//! warm/         added by the first run of the checks: warm.json, caches/ from the tree, and the downloads in home/
//! ```

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::OnceLock,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use super::{Workspace, downloads, files};
use crate::worker::{
    data::{self, blocking},
    git,
};

/// Files that mark the build folder of a tool which knows all that each of its outputs depends on: Cargo and CMake.
/// Anything else that a check wrote could be stale without its tool noticing, as after a header changes under `make`.
const SIGNS_OF_A_SOUND_CACHE: [&str; 2] = [".rustc_info.json", "CMakeCache.txt"];

/// What a workspace needs to know about setup when it reuses the base's output instead of running setup itself.
#[derive(Deserialize, Serialize)]
pub struct SetupRecord {
    pub commit: String,
    /// The time that every tracked file had.
    pub source_time: SystemTime,
    /// The files that setup made and that git would not ignore.
    pub generated: Vec<String>,
    /// The `.git/config` that setup left, if it changed that.
    pub git_settings: Option<String>,
    /// Whether setup changed tracked files. A prepared base does not keep such changes.
    pub edits_sources: bool,
    /// The tracked files that setup read and the folders that it listed, if that is known. The root is `/`.
    pub reads: Option<Vec<String>>,
    /// The empty folders that setup made.
    pub folders: Vec<String>,
}

/// A record, with the fingerprint of the folders that it describes.
#[derive(Deserialize, Serialize)]
struct Sealed<T> {
    record: T,
    fingerprint: u64,
}

pub struct PreparedBase {
    folder: PathBuf,
    pub setup: SetupRecord,
    /// The paths of the build caches. They are set once the base is known to have its `warm/` part.
    caches: OnceLock<Vec<String>>,
    _lock: File,
}

impl PreparedBase {
    /// Makes a base in `folder` by moving the files out of a workspace in which setup has run.
    pub(super) async fn store(folder: PathBuf, workspace: Workspace, setup: SetupRecord) -> git::Result<()> {
        let ignored = workspace.worktree.ignored().await?;
        Ok(store_part(&workspace, folder, "output", ignored, "setup.json", setup).await?)
    }

    /// Reads the record of the base in `folder`, without verifying the base's files.
    pub(super) fn peek(folder: &Path) -> Option<SetupRecord> {
        data::read_json::<Sealed<_>>(&folder.join("setup.json")).map(|sealed| sealed.record)
    }

    /// Opens the base, which cannot be removed while the returned value lives. Returns `None` if it is damaged or gone.
    pub(super) fn open(folder: PathBuf) -> Option<Self> {
        let lock = File::create(folder.join("lock")).ok().filter(|lock| lock.try_lock_shared().is_ok())?;
        lock.set_modified(SystemTime::now()).ok()?;
        let setup = read_part(&folder, "output", "setup.json")?;
        let base = Self { folder, setup, caches: OnceLock::new(), _lock: lock };
        base.look_for_warm_part();
        Some(base)
    }

    /// Whether the checks have run on the base. Another job may have done that since it was opened.
    pub fn look_for_warm_part(&self) -> bool {
        let folder = self.folder.join("warm");
        if !self.is_warm() && folder.exists() {
            match read_part(&folder, "caches", "warm.json") {
                Some(caches) => drop(self.caches.set(caches)),
                // Removing a damaged `warm/` makes the checks run on the base again.
                None => drop(data::remove(&folder)),
            }
        }
        self.is_warm()
    }

    pub fn is_warm(&self) -> bool {
        self.caches.get().is_some()
    }

    /// Stores the downloads and the reliable build caches from a copy of this base in which the checks have run.
    pub async fn store_warm_part(&self, workspace: Workspace) -> git::Result<()> {
        let (tree, mut caches) = (&workspace.worktree.tree, workspace.worktree.ignored().await?);
        caches.retain(|path| {
            path.ends_with('/') && SIGNS_OF_A_SOUND_CACHE.iter().any(|sign| tree.join(path).join(sign).exists())
        });
        let home = workspace.home();
        blocking(move || downloads::keep_only(&home)).await?;
        store_part(&workspace, self.folder.join("warm"), "caches", caches.clone(), "warm.json", caches.clone()).await?;
        drop(self.caches.set(caches));
        Ok(())
    }

    /// Whether the checks left a build cache or a download.
    pub fn has_caches(&self) -> bool {
        self.build_caches().is_some() || files::has_any(&self.folder.join("warm/home"))
    }

    pub(super) fn output(&self) -> PathBuf {
        self.folder.join("output")
    }

    /// The layers of the home folder, from the topmost down.
    pub(super) fn homes(&self) -> Vec<PathBuf> {
        self.is_warm().then_some("warm/home").into_iter().chain(["home"]).map(|name| self.folder.join(name)).collect()
    }

    /// Returns the folder of the build caches and their paths in it, if there are any caches.
    pub fn build_caches(&self) -> Option<(PathBuf, &[String])> {
        self.caches
            .get()
            .filter(|caches| !caches.is_empty())
            .map(|caches| (self.folder.join("warm/caches"), &caches[..]))
    }
}

/// Moves `paths` of the workspace's tree to `files` in `folder`, and its home beside them.
async fn store_part<T: Serialize + Send + 'static>(
    workspace: &Workspace,
    folder: PathBuf,
    files: &'static str,
    paths: Vec<String>,
    record_name: &'static str,
    record: T,
) -> io::Result<()> {
    let (tree, home, draft) =
        (workspace.worktree.tree.clone(), workspace.home(), workspace.worktree.state.join("draft"));
    blocking(move || {
        files::move_all(&tree, &paths, &draft.join(files))?;
        fs::create_dir_all(&home)?;
        fs::rename(home, draft.join("home"))?;
        let fingerprint = files::fingerprint(&[draft.join(files), draft.join("home")])?;
        data::write_json(&draft.join(record_name), &Sealed { record, fingerprint })?;
        folder.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::rename(draft, folder)
    })
    .await
}

/// Returns the part's record, unless its files have changed since they were stored.
fn read_part<T: serde::de::DeserializeOwned>(folder: &Path, files: &str, record_name: &str) -> Option<T> {
    let Sealed { record, fingerprint } = data::read_json(&folder.join(record_name))?;
    (files::fingerprint(&[folder.join(files), folder.join("home")]).ok()? == fingerprint).then_some(record)
}
