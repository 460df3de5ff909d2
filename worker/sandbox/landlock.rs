//! Confines a program with Landlock, which can deny a path but cannot show another file there. The workspace's own
//! folders therefore keep their real paths, and the program's variables point to them.

use std::{
    env, fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use super::{
    Files, Grants, Network,
    mounts::{Mount, Mounts, clear_path},
};
use crate::worker::{data, environment::Environment};

const DEVICES: [&str; 7] = ["null", "zero", "full", "random", "urandom", "tty", "ptmx"];

/// Semaphores live here, and no variable can move them. The folder is not granted if the worker keeps files in it.
const SHARED_MEMORY: &str = "/dev/shm";

/// Points the variables at the workspace's own folders. Returns the path of the program's temporary folder, which does
/// not exist yet.
pub fn redirect(environment: &mut Environment, mounts: &Mounts, network: &Network) -> PathBuf {
    for (name, value) in environment.clone().into_variables() {
        if let Some(own) = mounts.behind(value.as_ref()).filter(|_| name != "PATH") {
            environment.set(&name, own.components().as_path());
        }
    }
    // The path of a Unix socket has at most 108 bytes, so this one is short.
    let temporary = env::temp_dir().join(format!("drover-{:08x}", rand::random::<u32>()));
    environment.set("TMPDIR", &temporary);
    // Java reads neither HOME nor TMPDIR.
    let (home, given) = (environment.get("HOME").unwrap_or_default(), environment.get("JAVA_TOOL_OPTIONS"));
    let options =
        format!("-Duser.home=\"{home}\" -Djava.io.tmpdir=\"{}\" {}", temporary.display(), given.unwrap_or_default());
    environment.set("JAVA_TOOL_OPTIONS", options.trim_end());
    if matches!(network, Network::Closed(_)) {
        // Make the resolver use TCP, and look names up as they are written, with no search domain.
        environment.set("RES_OPTIONS", "use-vc ndots:0");
        environment.set("LOCALDOMAIN", ".");
    }
    temporary
}

pub fn files(mounts: &Mounts, temporary: Option<&Path>) -> io::Result<Files> {
    let mut grants = Grants { read: vec!["/proc".into()], ..Grants::default() };
    grants
        .write
        .extend(DEVICES.map(|name| Path::new("/dev").join(name)).into_iter().chain(temporary.map(Path::to_owned)));
    // Programs need `/dev/pts` to open a terminal of their own, but could then also read the user's terminals.
    let is_users = |terminal: &PathBuf| !terminal.ends_with("ptmx") && super::is_readable(terminal);
    if !data::entries("/dev/pts".as_ref()).any(|terminal| is_users(&terminal)) {
        grants.write.push("/dev/pts".into());
    }
    let mut table = Mounts(mounts.0.clone());
    if !table.0.keys().any(|path| path.starts_with(SHARED_MEMORY)) {
        table.offer(SHARED_MEMORY.as_ref(), Mount::Write);
    }
    for (path, mount) in &table.0 {
        if let Some((place, Mount::Private { folder, .. })) = table.nearest(path.ancestors().skip(1)) {
            mirror(folder, path.strip_prefix(place).map_err(io::Error::other)?, path, mount, &table)?;
        }
        match mount {
            Mount::Read | Mount::Write => grant(&mut grants, &table, path, mount),
            Mount::Private { folder, .. } => {
                fs::create_dir_all(folder)?;
                grants.write.push(folder.clone());
            }
            _ => {}
        }
    }
    Ok(Files::Landlock(grants))
}

/// Imitates a mount: puts a symlink at `relative` in a private `folder`, pointing to what the mount would show there.
fn mirror(folder: &Path, relative: &Path, path: &Path, mount: &Mount, mounts: &Mounts) -> io::Result<()> {
    let target = match mount {
        Mount::Read | Mount::Write => Some(path.to_owned()),
        Mount::Private { folder, .. } => Some(folder.clone()),
        Mount::Link(target) => Some(mounts.behind(path).unwrap_or(target.clone())),
        // Landlock cannot cover a file, so the file is removed. It holds a token that setup wrote, and that setup
        // writes again when it next runs.
        Mount::Empty | Mount::File(_) => None,
        Mount::Hidden => return Ok(()),
    };
    let link = folder.join(relative);
    fs::create_dir_all(folder)?;
    clear_path(folder, relative, None)?;
    let Some(target) = target else { return Ok(()) };
    link.parent().map_or(Ok(()), fs::create_dir_all)?;
    symlink(target, link)
}

/// A Landlock right applies to everything below its path, so a folder that holds something with fewer rights is granted
/// entry by entry.
fn grant(grants: &mut Grants, mounts: &Mounts, path: &Path, right: &Mount) {
    let mut below = mounts.0.range(path.to_owned()..).take_while(|(other, _)| other.starts_with(path));
    let is_narrower =
        |mount: &Mount| !matches!(mount, Mount::Write | Mount::Link(_) | Mount::File(_)) && mount != right;
    if !below.any(|(other, mount)| is_narrower(mount) && other.exists()) {
        return if *right == Mount::Write { &mut grants.write } else { &mut grants.read }.push(path.to_owned());
    }
    grants.list.push(path.to_owned());
    // A right on a symlink would apply to the symlink's target.
    let is_plain = |entry: &PathBuf| !entry.is_symlink() && mounts.0.get(entry).is_none_or(|mount| !is_narrower(mount));
    data::entries(path).filter(is_plain).for_each(|entry| grant(grants, mounts, &entry, right));
}
