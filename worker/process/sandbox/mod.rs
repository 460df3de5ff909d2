//! Puts a program in a bubblewrap sandbox. It shows the system, the worker's toolchains and what the job lists, and
//! nothing else: the user's home is replaced by the workspace's own.

mod mounts;
mod tools;

use std::{
    env,
    ffi::OsString,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::OnceLock,
};

use drover::sandbox::ISOLATION;
use mounts::{Mount, Mounts};
use rustix::fs::Access;

use super::Program;
use crate::data::{self, TaskFolder};

/// Who root is inside. Programs that take themselves for root try to change files' owners, and fail.
const USER_FOR_ROOT: &str = "1000";

/// Marks private folders that have their copy of the user's settings.
const SETTINGS_COPIED: &str = "settings-copied";
/// Where the tree of every workspace appears.
pub const TREE: &str = "/drover/tree";
const MOVED_TREE: &str = "/drover/clone";

pub struct Sandbox {
    bubblewrap: PathBuf,
    /// Holds the files that stand in for the system's.
    folder: PathBuf,
    home: PathBuf,
    /// The worker's own, which no setting shows.
    withheld: Vec<PathBuf>,
    /// What the worker's user may read in /etc and others may not, as it was when the worker started.
    privileged: Vec<PathBuf>,
    has_overlays: OnceLock<bool>,
}

/// The folders of the workspace in which a program runs.
pub struct Folders {
    pub tree: PathBuf,
    /// Whether the tree appears at another path than usual.
    pub is_moved: bool,
    /// Holds the home folder as `HOME`, and each cache outside it under the name of its variable.
    pub private: PathBuf,
    /// Read-only folders whose files show where `tree` has none, from the topmost down.
    pub under_tree: Vec<PathBuf>,
    /// The same for `private`.
    pub under_private: Vec<PathBuf>,
}

/// What one program may reach, besides the system and the toolchains.
#[derive(Default)]
pub struct Reach {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Present for an agent.
    pub login: Option<Login>,
    pub is_offline: bool,
}

/// What an agent's program needs from its user's files. Its whole folder would show other conversations and the tokens
/// of other services, and let it leave a hook for the user's next session.
#[derive(Default)]
pub struct Login {
    /// Where it keeps its state. It gets the task's `agent_folder` there.
    pub folder: Option<PathBuf>,
    /// Written into that folder, by name.
    pub made: Vec<(&'static str, String)>,
    /// Files of JSON with tokens, which it may renew.
    pub tokens: Vec<PathBuf>,
    /// For it to read.
    pub settings: Vec<PathBuf>,
}

impl Login {
    /// One whose files are all in its folder.
    pub fn within(folder: Option<PathBuf>, tokens: &[&str], settings: &[&str]) -> Self {
        let paths = |names: &[&str]| names.iter().filter_map(|name| Some(folder.as_ref()?.join(name))).collect();
        Self { tokens: paths(tokens), settings: paths(settings), folder, made: Vec::new() }
    }
}

impl Sandbox {
    pub fn new(bubblewrap: PathBuf, folder: PathBuf, withheld: Vec<PathBuf>) -> io::Result<Self> {
        let home = env::home_dir().filter(|home| home.is_absolute() && home.parent().is_some());
        let home = home.unwrap_or_else(|| "/home/drover".into());
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("empty"), "")?;
        let users = fs::read_to_string("/etc/passwd").unwrap_or_default();
        fs::write(folder.join("passwd"), format!("drover:x:{USER_FOR_ROOT}:0::{}:/bin/sh\n{users}", home.display()))?;
        Ok(Self {
            bubblewrap,
            folder,
            home,
            withheld,
            privileged: privileged_in("/etc".into()),
            has_overlays: OnceLock::new(),
        })
    }

    /// Overlays need bubblewrap 0.11, Linux 5.11 and a file system that suits them, so the first call tries one.
    pub fn has_overlays(&self) -> bool {
        let try_one = || -> io::Result<bool> {
            let [lower, upper, work] = ["lower", "upper", "work"].map(|name| self.folder.join("overlay").join(name));
            data::remove(&self.folder.join("overlay"))?;
            [&lower.join("folder"), &upper, &work].into_iter().try_for_each(fs::create_dir_all)?;
            let mut trial = Command::new(&self.bubblewrap);
            trial.args(["--ro-bind", "/", "/"]).args(ISOLATION).arg("--overlay-src").arg(lower).arg("--overlay");
            // Replacing a lower folder takes extended attributes.
            trial.args([upper, work]).args(["/tmp", "--", "sh", "-c", "rmdir /tmp/folder && mkdir /tmp/folder"]);
            Ok(trial.stdin(Stdio::null()).output()?.status.success())
        };
        *self.has_overlays.get_or_init(|| try_one().unwrap_or(false))
    }

    /// The text of the user's files of settings that a new home gets a copy of.
    pub fn copied_settings(&self) -> Vec<String> {
        tools::settings(&self.home).filter_map(|file| tools::harmless_text(&file)).collect()
    }

    /// A path of the settings, which may begin with `~/`.
    pub fn expand(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| path.into(), |rest| self.home.join(rest))
    }

    /// No process of the task may be running in a sandbox.
    pub fn enclose(&self, program: &mut Program, task: &TaskFolder, folders: &Folders, reach: Reach) -> io::Result<()> {
        let mut mounts = self.private_folders(folders)?;
        let tree = if folders.is_moved { MOVED_TREE } else { TREE };
        mounts.set(tree.as_ref(), Mount::Private { folder: folders.tree.clone(), under: folders.under_tree.clone() });
        // The tree and the artefacts stay neighbours, by whichever path a program reaches them.
        mounts.set(&task.tree(), Mount::Link(TREE.into()));
        for name in drover::artefact::FOLDERS {
            mounts.set(&Path::new(TREE).with_file_name(name), Mount::Link(task.root.join(name)));
        }
        for path in tools::SYSTEM.split_whitespace().map(PathBuf::from).chain(tools::toolchains(&self.home)) {
            mounts.offer(&path, Mount::Read);
        }
        let listed = [(&reach.read, Mount::Read), (&reach.write, Mount::Write)];
        for (paths, mount) in listed {
            paths.iter().for_each(|path| mounts.set(path, mount.clone()));
        }
        if let Some(login) = reach.login {
            self.admit_agent(&mut mounts, &program.command, task, login)?;
        }
        let settings = tools::settings(&self.home).filter(|file| tools::harmless_text(file).is_none());
        for path in tools::credentials(&self.home).chain(settings).chain(self.privileged.iter().cloned()) {
            mounts.offer(&path, Mount::Hidden);
        }
        self.withheld.iter().for_each(|path| mounts.set(path, Mount::Hidden));

        let mut options = Vec::from(ISOLATION);
        options.extend(reach.is_offline.then_some("--unshare-net"));
        if rustix::process::geteuid().is_root() {
            options.extend(["--uid", USER_FOR_ROOT]);
            mounts.set("/etc/passwd".as_ref(), Mount::File(self.folder.join("passwd")));
        }
        let mut command = vec![self.bubblewrap.clone().into_os_string()];
        command.extend(options.into_iter().map(OsString::from));
        command.extend(mounts.into_arguments(&self.folder.join("empty"))?);
        command.extend(["--chdir".into(), tree.into()]);
        program.sandbox = command;
        program.environment.retain(|(name, _)| !["HOME", "TMPDIR", "PWD"].contains(&name.as_str()));
        program.environment.extend([
            ("HOME".into(), self.home.clone().into()),
            ("TMPDIR".into(), "/tmp".into()),
            ("PWD".into(), tree.into()),
        ]);
        Ok(())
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
                    let way = copy.strip_prefix(&folders.private).map_err(io::Error::other)?;
                    fs::create_dir_all(&folders.private)?;
                    mounts::clear_the_way(&folders.private, way, None)?;
                    copy.parent().map_or(Ok(()), fs::create_dir_all)?;
                    fs::write(copy, content)?;
                }
            }
            fs::create_dir_all(&folders.private)?;
            fs::write(folders.private.join(SETTINGS_COPIED), "")?;
        }
        Ok(mounts)
    }

    fn admit_agent(&self, mounts: &mut Mounts, command: &[String], task: &TaskFolder, login: Login) -> io::Result<()> {
        // Setup may have written a registry's token into the task's home.
        for path in tools::credentials(&self.home).chain(tools::settings(&self.home)) {
            match mounts.behind(&path).filter(|own| own.exists() && tools::harmless_text(own).is_none()) {
                Some(own) if own.is_dir() => mounts.set(&path, Mount::Empty),
                Some(_) => mounts.set(&path, Mount::File(self.folder.join("empty"))),
                None => {}
            }
        }
        let files = command.iter().map(PathBuf::from).filter(|path| path.is_absolute());
        for path in files.flat_map(|file| tools::program(file, &self.home)) {
            mounts.offer(&path, Mount::Read);
        }
        if let Some(place) = &login.folder {
            let folder = task.agent_folder();
            fs::create_dir_all(&folder)?;
            for (name, content) in &login.made {
                data::remove(&folder.join(name))?;
                fs::write(folder.join(name), content)?;
            }
            mounts.set(place, Mount::Private { folder, under: Vec::new() });
        }
        login.settings.iter().for_each(|path| mounts.set(path, Mount::Read));
        login.tokens.iter().for_each(|path| mounts.set(path, Mount::Write));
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
    [Access::READ_OK, Access::EXEC_OK].into_iter().any(|way| rustix::fs::access(path, way).is_ok())
}
