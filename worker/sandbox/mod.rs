//! Confines a job's programs. A program sees the system, the worker's toolchains and what the job lists, and nothing
//! else: the user's home is replaced by the workspace's own, and the network by a proxy.
//!
//! This module decides what a program may reach. `bubblewrap` and `landlock` each turn that into a `Launch`.

mod bubblewrap;
pub mod gateway;
mod http;
mod landlock;
mod launch;
#[cfg(target_os = "linux")]
pub mod linux;
mod mounts;
pub mod network;
mod tools;

use std::{
    env, fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

pub use bubblewrap::TREE;
use drover::{files::expand_home, sandbox::Method, toolchains};
pub use launch::{ENTER, Files, Grants, Launch, Network};
use mounts::{Mount, Mounts};
use network::{Access, Proxy, Registries};
use rustix::fs::Access as Right;

use crate::worker::{
    data::{self, TaskFolder},
    environment::Environment,
};

/// The name of the file that marks a private folder as having its copy of the user's settings.
const SETTINGS_COPIED: &str = "settings-copied";

pub struct Sandbox {
    pub method: Method,
    /// Holds the files that stand in for the system's.
    folder: PathBuf,
    home: PathBuf,
    /// The worker's own files, which no setting can expose.
    withheld: Vec<PathBuf>,
    /// The paths in /etc that the worker's user may read and others may not, as found when the worker started.
    privileged: Vec<PathBuf>,
    registries: Arc<Registries>,
    has_overlays: OnceLock<bool>,
}

/// The folders of the workspace in which a program runs.
pub struct Folders {
    pub tree: PathBuf,
    /// Whether the tree appears at another path than usual.
    pub is_moved: bool,
    /// Holds the home folder as `HOME`, and each cache outside the home under the name of the cache's variable.
    pub private: PathBuf,
    /// Read-only folders whose files show where `tree` has none, from the topmost down.
    pub under_tree: Vec<PathBuf>,
    /// Like `under_tree`, for `private`.
    pub under_private: Vec<PathBuf>,
}

/// What one program may reach, besides the system and the toolchains.
pub struct Permissions {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// What the program must not see, though it is part of the system or a toolchain.
    pub hide: Vec<PathBuf>,
    /// Present for an agent.
    pub agent: Option<AgentFiles>,
    pub network: Access,
}

/// What an agent's program needs from the user's files. Showing the agent's whole folder would expose the login and
/// other conversations, and let the agent leave a hook for the user's next session.
#[derive(Default)]
pub struct AgentFiles {
    /// Where the agent keeps its state. The task's `agent_folder` is shown at this path.
    pub folder: Option<PathBuf>,
    /// The name and content of each file to write into that folder.
    pub made: Vec<(&'static str, String)>,
    /// The user's files that the agent may read.
    pub shown: Vec<PathBuf>,
    /// The folders at the top of the workspace's home in which an earlier program could have left instructions.
    pub cleared: &'static [&'static str],
}

impl Sandbox {
    pub fn new(method: Method, folder: PathBuf, withheld: Vec<PathBuf>) -> io::Result<Self> {
        let home = env::home_dir().filter(|home| home.is_absolute() && home.parent().is_some());
        let home = home.unwrap_or_else(|| "/home/drover".into());
        if method.has_fixed_paths() {
            bubblewrap::write_stand_ins(&folder, &home)?;
        }
        let privileged = if method.is_on() { privileged_in("/etc".into()) } else { Vec::new() };
        let registries = Arc::new(Registries::find(&home));
        Ok(Self { method, folder, home, withheld, privileged, registries, has_overlays: OnceLock::new() })
    }

    pub fn has_overlays(&self) -> bool {
        let Method::Bubblewrap(program) = &self.method else { return false };
        *self.has_overlays.get_or_init(|| bubblewrap::try_overlay(program, &self.folder).unwrap_or(false))
    }

    /// The path at which a task's programs find its tree.
    pub fn tree_of(&self, task: &TaskFolder) -> PathBuf {
        if self.method.has_fixed_paths() { TREE.into() } else { task.tree() }
    }

    /// Returns the text of each settings file of the user's that is copied into a new home.
    pub fn copied_settings(&self) -> Vec<String> {
        tools::settings(&self.home).filter_map(|file| tools::harmless_text(&file)).collect()
    }

    /// Expands a leading `~/` in a path from the settings.
    pub fn expand(&self, path: &str) -> PathBuf {
        expand_home(path, &self.home)
    }

    /// Prepares the sandbox for one program. The worker must have a sandbox, and no process of the task may be running
    /// in one. Keep the returned proxy for as long as the program runs.
    pub fn confine(
        &self,
        command: &[String],
        environment: &mut Environment,
        task: &TaskFolder,
        folders: &Folders,
        reach: Permissions,
    ) -> io::Result<(Launch, Option<Proxy>)> {
        let mut mounts = self.private_folders(folders)?;
        self.show(&mut mounts, &reach.read, &reach.write);
        if let Some(files) = reach.agent {
            self.admit_agent(&mut mounts, command, task, files)?;
        }
        reach.hide.iter().for_each(|path| mounts.set(path, Mount::Hidden));
        self.hide_credentials(&mut mounts);
        let (network, proxy) = reach.network.set_up(environment, &self.registries)?;
        environment.set("HOME", &self.home);
        let launch = match &self.method {
            Method::Bubblewrap(bubblewrap) => {
                let folder = bubblewrap::show_tree(&mut mounts, task, folders);
                environment.set("TMPDIR", "/tmp");
                environment.set("PWD", &folder);
                let files = bubblewrap::files(bubblewrap, mounts, &self.folder, &network)?;
                Launch { files, folder, temporary: None, network }
            }
            _ => {
                mounts.set(&folders.tree, Mount::Write);
                let temporary = landlock::redirect(environment, &mounts, &network);
                let files = landlock::files(&mounts, Some(&temporary))?;
                Launch { files, folder: folders.tree.clone(), temporary: Some(temporary), network }
            }
        };
        Ok((launch, proxy))
    }

    /// Prepares a sandbox for the worker's own git, which sees each folder at its real path, and has no home or
    /// network.
    pub fn for_git(&self, read: &[PathBuf], write: &[PathBuf]) -> io::Result<Option<Launch>> {
        let mut mounts = Mounts::default();
        self.show(&mut mounts, read, write);
        self.hide_credentials(&mut mounts);
        let files = match &self.method {
            Method::Bubblewrap(bubblewrap) => bubblewrap::files(bubblewrap, mounts, &self.folder, &Network::Offline)?,
            Method::Landlock { .. } => landlock::files(&mounts, None)?,
            Method::None => return Ok(None),
        };
        Ok(Some(Launch { files, folder: "/".into(), temporary: None, network: Network::Offline }))
    }

    fn show(&self, mounts: &mut Mounts, read: &[PathBuf], write: &[PathBuf]) {
        for path in toolchains::shown(&self.home) {
            mounts.offer(&path, Mount::Read);
        }
        for (paths, mount) in [(read, Mount::Read), (write, Mount::Write)] {
            paths.iter().for_each(|path| mounts.set(path, mount.clone()));
        }
    }

    fn hide_credentials(&self, mounts: &mut Mounts) {
        let settings = tools::settings(&self.home).filter(|file| tools::harmless_text(file).is_none());
        for path in tools::credentials(&self.home).chain(settings).chain(self.privileged.iter().cloned()) {
            mounts.offer(&path, Mount::Hidden);
        }
        self.withheld.iter().for_each(|path| mounts.set(path, Mount::Hidden));
    }

    /// A home lasts as long as its workspace, so that what setup downloads is there for later programs.
    fn private_folders(&self, folders: &Folders) -> io::Result<Mounts> {
        let mut mounts = Mounts::default();
        let private = |name: &str| {
            let under = folders.under_private.iter().map(|lower| lower.join(name)).filter(|lower| lower.exists());
            Mount::Private { folder: folders.private.join(name), under: under.collect() }
        };
        for temporary in ["/tmp", "/var/tmp"] {
            mounts.set(temporary.as_ref(), Mount::Empty);
        }
        mounts.set(&self.home, private("HOME"));
        for (variable, cache) in tools::caches().filter(|(_, cache)| !cache.starts_with(&self.home)) {
            mounts.offer(&cache, private(variable));
        }
        // A copy of a prepared base has the settings already, and perhaps setup's changes to them.
        let is_filled = |private: &Path| private.join(SETTINGS_COPIED).exists();
        if !is_filled(&folders.private) && !folders.under_private.iter().any(|lower| is_filled(lower)) {
            for file in tools::settings(&self.home) {
                if let Some((content, copy)) = tools::harmless_text(&file).zip(mounts.behind(&file)) {
                    let relative = copy.strip_prefix(&folders.private).map_err(io::Error::other)?;
                    fs::create_dir_all(&folders.private)?;
                    mounts::clear_path(&folders.private, relative, None)?;
                    copy.parent().map_or(Ok(()), fs::create_dir_all)?;
                    fs::write(copy, content)?;
                }
            }
            fs::create_dir_all(&folders.private)?;
            fs::write(folders.private.join(SETTINGS_COPIED), "")?;
        }
        Ok(mounts)
    }

    fn admit_agent(
        &self,
        mounts: &mut Mounts,
        command: &[String],
        task: &TaskFolder,
        files: AgentFiles,
    ) -> io::Result<()> {
        // Setup may have written a registry's token into the task's home.
        for path in tools::credentials(&self.home).chain(tools::settings(&self.home)) {
            match mounts.behind(&path).filter(|own| own.exists() && tools::harmless_text(own).is_none()) {
                Some(own) if own.is_dir() => mounts.set(&path, Mount::Empty),
                Some(_) => mounts.set(&path, Mount::File(self.folder.join(bubblewrap::EMPTY))),
                None => {}
            }
        }
        if let Some(home) = mounts.behind(&self.home) {
            files.cleared.iter().try_for_each(|name| data::remove(&home.join(name)))?;
        }
        let programs = command.iter().map(PathBuf::from).filter(|path| path.is_absolute());
        for path in programs.flat_map(|file| toolchains::program(file, &self.home)) {
            mounts.offer(&path, Mount::Read);
        }
        if let Some(place) = &files.folder {
            let folder = task.agent_folder();
            fs::create_dir_all(&folder)?;
            for (name, content) in &files.made {
                data::remove(&folder.join(name))?;
                fs::write(folder.join(name), content)?;
            }
            mounts.set(place, Mount::Private { folder, under: Vec::new() });
        }
        files.shown.iter().for_each(|path| mounts.set(path, Mount::Read));
        Ok(())
    }
}

fn privileged_in(root: PathBuf) -> Vec<PathBuf> {
    let (mut folders, mut privileged) = (vec![root], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in data::entries(&folder) {
            let Ok(found) = path.symlink_metadata() else { continue };
            let is_public = found.mode() & 0o004 != 0;
            if is_public && found.is_dir() {
                folders.push(path);
            } else if !is_public && found.len() > 0 && is_readable(&path) {
                privileged.push(path);
            }
        }
    }
    privileged
}

fn is_readable(path: &Path) -> bool {
    [Right::READ_OK, Right::EXEC_OK].into_iter().any(|right| rustix::fs::access(path, right).is_ok())
}
