//! What a sandbox shows at each path. A file keeps the path that it has on the worker, through the same symlinks.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use crate::worker::data;

/// Linux follows at most this many symlinks in a path.
const MOST_LINKS: usize = 40;

#[derive(Clone, Debug, PartialEq)]
pub enum Mount {
    Read,
    Write,
    /// A folder in memory.
    Empty,
    /// Covers what a mount above would show.
    Hidden,
    /// A writable folder of the workspace's is shown instead. Where it has no file, the folders `under` it show
    /// through.
    Private {
        folder: PathBuf,
        under: Vec<PathBuf>,
    },
    /// A file that the worker provides is shown instead.
    File(PathBuf),
    Link(PathBuf),
}

/// The mounts by path, so that a folder sorts before its contents.
#[derive(Default)]
pub struct Mounts(pub BTreeMap<PathBuf, Mount>);

impl Mounts {
    /// Replaces any mount at `path`. A path that does not exist is not shown.
    pub fn set(&mut self, path: &Path, mount: Mount) {
        if let Some(real) = self.reach(path, &mount) {
            self.0.insert(real, mount);
        }
    }

    /// Like `set`, but keeps an existing mount at `path`.
    pub fn offer(&mut self, path: &Path, mount: Mount) {
        if let Some(real) = self.reach(path, &mount) {
            self.0.entry(real).or_insert(mount);
        }
    }

    /// Adds the symlinks that `path` passes through, and returns the real path.
    fn reach(&mut self, path: &Path, mount: &Mount) -> Option<PathBuf> {
        if !path.is_absolute() || (matches!(mount, Mount::Read | Mount::Write | Mount::Hidden) && !path.exists()) {
            return None;
        }
        let (real, links) = follow(path)?;
        for (link, target) in links.into_iter().filter(|_| *mount != Mount::Hidden) {
            self.0.entry(link).or_insert(Mount::Link(target));
        }
        real.parent().is_some().then_some(real)
    }

    /// Where the worker finds what the sandbox has at `path`, if that is in a private folder.
    pub fn behind(&self, path: &Path) -> Option<PathBuf> {
        let (real, _) = follow(path)?;
        match self.nearest(real.ancestors())? {
            (place, Mount::Private { folder, .. }) => Some(folder.join(real.strip_prefix(place).ok()?)),
            _ => None,
        }
    }

    pub fn nearest<'a>(&self, mut paths: impl Iterator<Item = &'a Path>) -> Option<(&PathBuf, &Mount)> {
        paths.find_map(|path| self.0.get_key_value(path))
    }
}

/// Returns the real path, which need not exist, and each symlink passed with its target.
fn follow(path: &Path) -> Option<(PathBuf, Vec<(PathBuf, PathBuf)>)> {
    let (mut real, mut rest, mut links) = (PathBuf::new(), path.to_owned(), Vec::new());
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return Some((real, links)) };
        let mut after = parts.as_path().to_owned();
        match part {
            Component::CurDir => {}
            Component::ParentDir => _ = real.pop(),
            name => real.push(name),
        }
        if let Ok(target) = real.read_link() {
            after = target.join(after);
            links.push((real.clone(), target));
            real.pop();
        }
        if links.len() > MOST_LINKS {
            return None;
        }
        rest = after;
    }
}

/// Removes what blocks the path `relative` in a private `folder`, since making a mount point or a file there would
/// follow a symlink that a program had left. `is_folder` says what may stay at the path's end: `None` for nothing.
pub fn clear_path(folder: &Path, relative: &Path, is_folder: Option<bool>) -> io::Result<()> {
    let (mut path, end) = (folder.to_owned(), folder.join(relative));
    for part in relative {
        fs::set_permissions(&path, Permissions::from_mode(0o700))?;
        path.push(part);
        let Ok(found) = path.symlink_metadata() else { break };
        let fits = match if path == end { is_folder } else { Some(true) } {
            Some(true) => found.is_dir(),
            Some(false) => found.is_file(),
            None => false,
        };
        if !fits {
            return data::remove(&path);
        }
    }
    Ok(())
}
