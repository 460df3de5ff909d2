//! What a sandbox shows at each path. A path is shown where it is on the worker, behind the same links.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use crate::worker::data;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

#[derive(Clone, Debug, PartialEq)]
pub enum Mount {
    Read,
    Write,
    /// A folder in memory.
    Empty,
    /// Covers what a mount above would show.
    Hidden,
    /// A folder of the workspace's own stands in, and may be written. Where it has no file, those `under` it show.
    Private {
        folder: PathBuf,
        under: Vec<PathBuf>,
    },
    /// A file of the worker's stands in.
    File(PathBuf),
    Link(PathBuf),
}

/// A folder sorts before what it holds.
#[derive(Default)]
pub struct Mounts(pub BTreeMap<PathBuf, Mount>);

impl Mounts {
    /// Replaces what was to be at `path`. What does not exist is not shown.
    pub fn set(&mut self, path: &Path, mount: Mount) {
        if let Some(real) = self.reach(path, &mount) {
            self.0.insert(real, mount);
        }
    }

    /// The same, unless something is to be there already.
    pub fn offer(&mut self, path: &Path, mount: Mount) {
        if let Some(real) = self.reach(path, &mount) {
            self.0.entry(real).or_insert(mount);
        }
    }

    /// Adds the links on the way to `path`, and answers where they lead.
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

/// The real path, which need not exist, and each link on the way with its target.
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

/// Whoever makes a mount point or a file in a private folder would follow a link that a program had left there.
/// `is_folder` is absent if nothing may be at the end of the way.
pub fn clear_the_way(folder: &Path, way: &Path, is_folder: Option<bool>) -> io::Result<()> {
    let (mut path, end) = (folder.to_owned(), folder.join(way));
    for part in way {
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
