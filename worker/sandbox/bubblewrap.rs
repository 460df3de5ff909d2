//! Confines a program with bubblewrap, which gives it a file system, processes and a network of its own.

use std::{
    ffi::{OsStr, OsString},
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use drover::sandbox::ISOLATION;

use super::{
    Files, Folders, Network,
    mounts::{Mount, Mounts, clear_path},
};
use crate::worker::data::{self, TaskFolder};

/// Where the tree of every workspace appears.
pub const TREE: &str = "/drover/tree";
const MOVED_TREE: &str = "/drover/clone";
/// The user id that root gets in the sandbox. Programs that run as root try to change files' owners, and fail.
const USER_FOR_ROOT: &str = "1000";
/// The name of the empty file that is shown in place of a hidden file.
pub const EMPTY: &str = "empty";

/// Writes the files that stand in for the system's.
pub fn write_stand_ins(folder: &Path, home: &Path) -> io::Result<()> {
    let (users, system) = (fs::read_to_string("/etc/passwd").unwrap_or_default(), rustix::system::uname());
    fs::create_dir_all(folder)?;
    fs::write(folder.join(EMPTY), "")?;
    fs::write(folder.join("passwd"), format!("drover:x:{USER_FOR_ROOT}:0::{}:/bin/sh\n{users}", home.display()))?;
    fs::write(
        folder.join("hosts"),
        format!("127.0.0.1 localhost {}\n::1 localhost\n", system.nodename().to_string_lossy()),
    )?;
    fs::write(folder.join("resolv.conf"), "nameserver 127.0.0.1\n")
}

/// Overlays need bubblewrap 0.11, Linux 5.11 and a file system that suits them.
pub fn try_overlay(program: &Path, folder: &Path) -> io::Result<bool> {
    let [lower, upper, work] = ["lower", "upper", "work"].map(|name| folder.join("overlay").join(name));
    data::remove(&folder.join("overlay"))?;
    [&lower.join("folder"), &upper, &work].into_iter().try_for_each(fs::create_dir_all)?;
    let mut trial = Command::new(program);
    trial.args(["--ro-bind", "/", "/"]).args(ISOLATION).arg("--overlay-src").arg(lower).arg("--overlay");
    // Replacing a folder of the lower layer needs extended attributes, so the trial does that.
    trial.args([upper, work]).args(["/tmp", "--", "sh", "-c", "rmdir /tmp/folder && mkdir /tmp/folder"]);
    Ok(trial.stdin(Stdio::null()).output()?.status.success())
}

/// Mounts the worktree, and returns its path inside the sandbox.
pub fn show_tree(mounts: &mut Mounts, task: &TaskFolder, folders: &Folders) -> PathBuf {
    let tree = Path::new(if folders.is_moved { MOVED_TREE } else { TREE });
    mounts.set(tree, Mount::Private { folder: folders.tree.clone(), under: folders.under_tree.clone() });
    // The tree and the artefacts stay neighbours, by whichever path a program reaches them.
    mounts.set(&task.tree(), Mount::Link(TREE.into()));
    for name in drover::artefact::FOLDERS {
        mounts.set(&Path::new(TREE).with_file_name(name), Mount::Link(task.root.join(name)));
    }
    tree.into()
}

/// `stand_ins` is the folder that `write_stand_ins` has filled.
pub fn files(program: &Path, mut mounts: Mounts, stand_ins: &Path, network: &Network) -> io::Result<Files> {
    let mut argv = vec![OsString::from(program)];
    argv.extend(ISOLATION.map(OsString::from));
    let mut replaced = if matches!(network, Network::Open) { vec![] } else { vec!["hosts", "resolv.conf"] };
    if rustix::process::geteuid().is_root() {
        argv.extend(["--uid", USER_FOR_ROOT].map(OsString::from));
        replaced.push("passwd");
    }
    for name in replaced {
        mounts.set(&Path::new("/etc").join(name), Mount::File(stand_ins.join(name)));
    }
    argv.extend(arguments(mounts, &stand_ins.join(EMPTY))?);
    Ok(Files::Bubblewrap(argv))
}

/// `empty` is an empty file.
fn arguments(mounts: Mounts, empty: &Path) -> io::Result<Vec<OsString>> {
    let (mut made, mut arguments) = (Mounts::default(), Vec::new());
    for (path, mount) in mounts.0 {
        let above = made.nearest(path.ancestors());
        let is_shown = matches!(above, Some((_, Mount::Read | Mount::Write)));
        let here = path.as_os_str();
        let (option, source): (&str, Option<&OsStr>) = match &mount {
            Mount::Read if matches!(above, Some((_, Mount::Read))) => continue,
            Mount::Link(_) if is_shown => continue,
            Mount::Hidden if !is_shown => continue,
            _ if is_shown && !path.exists() => continue,
            Mount::Read => ("--ro-bind", Some(here)),
            Mount::Write => (if path.starts_with("/dev") { "--dev-bind" } else { "--bind" }, Some(here)),
            Mount::Hidden if !path.is_dir() => ("--ro-bind", Some(empty.as_os_str())),
            Mount::Hidden | Mount::Empty => ("--tmpfs", None),
            Mount::Private { folder, under } => {
                fs::create_dir_all(folder)?;
                (if under.is_empty() { "--bind" } else { "--overlay" }, Some(folder.as_os_str()))
            }
            Mount::File(file) => ("--ro-bind", Some(file.as_os_str())),
            Mount::Link(target) => ("--symlink", Some(target.as_os_str())),
        };
        if let Some((place, Mount::Private { folder, under })) = above {
            let is_folder = source.is_none_or(|source| Path::new(source).is_dir());
            let kind = (!matches!(mount, Mount::Link(_))).then_some(is_folder);
            let relative = path.strip_prefix(place).map_err(io::Error::other)?;
            clear_path(folder, relative, kind)?;
            // A prepared base already holds the symlinks that its own sandbox made.
            if kind.is_none() && under.iter().any(|lower| lower.join(relative).is_symlink()) {
                continue;
            }
        }
        let mut work = None;
        if let Mount::Private { folder, under } = &mount
            && !under.is_empty()
        {
            // Bubblewrap takes the lowest layer first. The kernel needs an empty work folder beside the top layer.
            arguments.extend(under.iter().rev().flat_map(|lower| ["--overlay-src".into(), lower.into()]));
            fs::create_dir_all(work.insert(folder.with_added_extension("work")))?;
        }
        let work = work.as_deref().map(Path::as_os_str);
        arguments.extend([option.as_ref()].into_iter().chain(source).chain(work).chain([here]).map(OsStr::to_owned));
        made.0.insert(path, mount);
    }
    Ok(arguments)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_kept_and_only_what_would_show_is_hidden() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["home/tools/keys", "home/.ssh", "own"] {
            fs::create_dir_all(root.join(name)).unwrap();
        }
        symlink("home/../home", root.join("link")).unwrap();
        symlink("/etc", root.join("own/tools")).unwrap();
        let mut mounts = Mounts::default();
        mounts.set(&root.join("link"), Mount::Private { folder: root.join("own"), under: Vec::new() });
        for (name, mount) in [
            ("link/tools", Mount::Read),
            ("absent", Mount::Read),
            ("home/tools/keys", Mount::Hidden),
            ("home/.ssh", Mount::Hidden),
        ] {
            mounts.offer(&root.join(name), mount);
        }
        assert_eq!(mounts.behind(&root.join("link/.npmrc")), Some(root.join("own/.npmrc")));

        let arguments = arguments(mounts, &root).unwrap().join(OsStr::new(" "));
        assert_eq!(
            arguments.to_str().unwrap().replace(root.to_str().unwrap(), ""),
            "--bind /own /home --ro-bind /home/tools /home/tools --tmpfs /home/tools/keys --symlink home/../home /link"
        );
        assert!(!root.join("own/tools").is_symlink());
    }
}
