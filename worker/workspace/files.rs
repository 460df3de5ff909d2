//! Walks over a workspace's files: to copy, date, measure and compare them. No walk follows a link.

use std::{
    collections::HashSet,
    fs::{self, File},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    os::unix::fs::{MetadataExt, symlink},
    path::Path,
    time::SystemTime,
};

use drover::paths;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};
use walkdir::{DirEntry, WalkDir};

/// Bounds the search of one ignored folder.
const MAX_ENTRIES_SEARCHED: usize = 50_000;

fn path_in<'a>(root: &Path, entry: &'a DirEntry) -> &'a Path {
    entry.path().strip_prefix(root).unwrap_or(entry.path())
}

/// Copies what `from` has, `to` lacks and `wanted` accepts, with its modes and times. It makes a reflink where the
/// file system can, and never a hard link, through which a write would reach the original.
pub fn copy_missing(from: &Path, to: &Path, wanted: fn(&Path) -> bool) -> io::Result<()> {
    fs::create_dir_all(to)?;
    let (mut entries, mut new_folders) = (WalkDir::new(from).min_depth(1).into_iter(), Vec::new());
    while let Some(entry) = entries.next().transpose()? {
        let (kind, target) = (entry.file_type(), to.join(path_in(from, &entry)));
        let present = target.symlink_metadata().ok();
        if !wanted(path_in(from, &entry)) || present.as_ref().is_some_and(|present| !present.is_dir()) {
            if kind.is_dir() {
                entries.skip_current_dir();
            }
        } else if present.is_some() {
        } else if kind.is_dir() {
            fs::create_dir(&target)?;
            new_folders.push((target, entry.metadata()?));
        } else if kind.is_symlink() {
            symlink(entry.path().read_link()?, target)?;
        } else if kind.is_file() {
            let mut source = File::open(entry.path())?;
            let (found, mut copy) = (source.metadata()?, File::create_new(target)?);
            io::copy(&mut source, &mut copy)?;
            copy.set_permissions(found.permissions())?;
            copy.set_modified(found.modified()?)?;
        }
    }
    // Folders stay writable, so that a later copy can add to them.
    new_folders.iter().try_for_each(|(folder, found)| File::open(folder)?.set_modified(found.modified()?))
}

/// Gives the files in `changed` the present time, and all others but the `ignored` ones `time`.
pub fn set_times(
    tree: &Path,
    time: SystemTime,
    changed: &HashSet<String>,
    ignored: &HashSet<String>,
) -> io::Result<()> {
    let now = SystemTime::now();
    let changed_folders: HashSet<&Path> = changed.iter().flat_map(|path| Path::new(path).ancestors()).collect();
    for entry in tracked(tree, ignored) {
        let entry = entry?;
        // A folder counts as changed if anything in it has, and a file if the submodule that it is in has.
        let path = path_in(tree, &entry);
        let is_changed =
            changed_folders.contains(path) || path.ancestors().any(|it| changed.contains(&*it.to_string_lossy()));
        set_time(entry.path(), if is_changed { now } else { time })?;
    }
    Ok(())
}

/// The files and folders of `tree` other than git's own and the `ignored` ones.
pub fn tracked(tree: &Path, ignored: &HashSet<String>) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    let is_tracked = |entry: &DirEntry| entry.file_name() != ".git" && !ignored.contains(&git_path(tree, entry));
    WalkDir::new(tree).into_iter().filter_entry(is_tracked)
}

/// Sets the times of the last write and the last read.
pub fn set_time(path: &Path, time: SystemTime) -> io::Result<()> {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let time = Timespec { tv_sec: since.as_secs().cast_signed(), tv_nsec: since.subsec_nanos().into() };
    Ok(utimensat(CWD, path, &Timestamps { last_access: time, last_modification: time }, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// The entry's path as git lists it: from the tree's root, and with a slash after a folder.
pub fn git_path(tree: &Path, entry: &DirEntry) -> String {
    format!("{}{}", path_in(tree, entry).to_string_lossy(), if entry.file_type().is_dir() { "/" } else { "" })
}

/// Returns up to `most` files at or below `path` that were written from the time `since`, or that `earlier` names.
pub fn written_since(tree: &Path, path: &str, since: SystemTime, earlier: &[String], most: usize) -> Vec<String> {
    let walk = WalkDir::new(tree.join(path.trim_end_matches('/'))).follow_root_links(false).into_iter();
    let entries = walk.filter_entry(|entry| !paths::is_tool_output(&git_path(tree, entry)));
    let files = entries.take(MAX_ENTRIES_SEARCHED).flatten().filter(|entry| !entry.file_type().is_dir());
    let is_new =
        |entry: &DirEntry| entry.metadata().is_ok_and(|found| crate::worker::data::change_time(&found) >= since);
    let named = files.map(|entry| (is_new(&entry), git_path(tree, &entry)));
    named.filter(|(is_new, name)| *is_new || earlier.contains(name)).map(|(_, name)| name).take(most).collect()
}

/// Whether there is a file below `folder`.
pub fn has_any(folder: &Path) -> bool {
    WalkDir::new(folder).into_iter().flatten().any(|entry| entry.file_type().is_file())
}

pub fn disk_bytes(folder: &Path) -> u64 {
    WalkDir::new(folder).into_iter().flatten().filter_map(|entry| Some(entry.metadata().ok()?.blocks() * 512)).sum()
}

/// A number that changes when a file below one of `folders` is added, removed, resized or written.
pub fn fingerprint(folders: &[impl AsRef<Path>]) -> io::Result<u64> {
    let (hasher, mut sum) = (BuildHasherDefault::<DefaultHasher>::default(), 0_u64);
    for folder in folders.iter().map(AsRef::as_ref) {
        for entry in WalkDir::new(folder) {
            let entry = entry?;
            let found = entry.metadata()?;
            let content = found.is_file().then(|| (found.len(), found.mtime(), found.mtime_nsec()));
            // A sum does not depend on the order of the walk.
            sum = sum.wrapping_add(hasher.hash_one((path_in(folder, &entry).as_os_str(), content)));
        }
    }
    Ok(sum)
}

/// Moves each of `paths` that exists from below `from` to the same place below `to`.
pub fn move_all(from: &Path, paths: &[String], to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for path in paths.iter().map(|path| path.trim_end_matches('/')) {
        let (source, target) = (from.join(path), to.join(path));
        if source.symlink_metadata().is_ok() {
            target.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::rename(source, target)?;
        }
    }
    Ok(())
}
