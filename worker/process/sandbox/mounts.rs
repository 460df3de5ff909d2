//! What a sandbox shows at each path. A path is shown where it is on the worker, behind the same links.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use crate::data;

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

#[derive(Default)]
pub struct Mounts(BTreeMap<PathBuf, Mount>);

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

    fn nearest<'a>(&self, mut paths: impl Iterator<Item = &'a Path>) -> Option<(&PathBuf, &Mount)> {
        paths.find_map(|path| self.0.get_key_value(path))
    }

    /// Bubblewrap's arguments. `empty` is an empty file. No process of the task may be running.
    pub fn into_arguments(self, empty: &Path) -> io::Result<Vec<OsString>> {
        let (mut made, mut arguments) = (Self::default(), Vec::new());
        // A folder sorts before what it holds.
        for (path, mount) in self.0 {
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
                let way = path.strip_prefix(place).map_err(io::Error::other)?;
                clear_the_way(folder, way, kind)?;
                // A prepared base keeps the links that its own sandbox made.
                if kind.is_none() && under.iter().any(|lower| lower.join(way).is_symlink()) {
                    continue;
                }
            }
            let mut work = None;
            if let Mount::Private { folder, under } = &mount
                && !under.is_empty()
            {
                // Bubblewrap takes the lowest folder first. The kernel needs an empty one beside the topmost.
                arguments.extend(under.iter().rev().flat_map(|lower| ["--overlay-src".into(), lower.into()]));
                fs::create_dir_all(work.insert(folder.with_added_extension("work")))?;
            }
            let work = work.as_deref().map(Path::as_os_str);
            arguments
                .extend([option.as_ref()].into_iter().chain(source).chain(work).chain([here]).map(OsStr::to_owned));
            made.0.insert(path, mount);
        }
        Ok(arguments)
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

/// Bubblewrap makes its mount points in a private folder, and would follow a link that a program had left there.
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

        let arguments = mounts.into_arguments(&root).unwrap().join(OsStr::new(" "));
        assert_eq!(
            arguments.to_str().unwrap().replace(root.to_str().unwrap(), ""),
            "--bind /own /home --ro-bind /home/tools /home/tools --tmpfs /home/tools/keys --symlink home/../home /link"
        );
        assert!(!root.join("own/tools").is_symlink());
    }
}
