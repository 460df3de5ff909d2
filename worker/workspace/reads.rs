//! Finds out which tracked files setup reads, by their access times.

use std::{
    collections::HashSet,
    fs::{self, File, FileTimes},
    io,
    path::Path,
    time::SystemTime,
};

use super::files;

/// With more, nearly any change would be to one of them.
const MOST_NAMED: usize = 2000;

/// Whether the file system of `folder` notes that a file is read for the first time since it was written.
pub fn are_noted(folder: &Path) -> io::Result<bool> {
    let probe = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&probe, "probe")?;
    File::open(&probe)?.set_times(FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH))?;
    fs::read(&probe)?;
    Ok(probe.as_file().metadata()?.accessed()? > SystemTime::UNIX_EPOCH)
}

/// The files and folders of `tree`, as a walk finds them. It must come before `forget`, since it reads the folders.
pub fn watched(tree: &Path) -> io::Result<Vec<String>> {
    files::tracked(tree, &HashSet::new()).map(|entry| Ok(files::git_path(tree, &entry?))).collect()
}

/// Gives `paths` the access time `time`. One that cannot be given it will count as read.
pub fn forget(tree: &Path, paths: &[String], time: SystemTime) {
    paths.iter().for_each(|path| drop(files::set_time(&tree.join(path.trim_start_matches('/')), time)));
}

/// Those of `paths` that were read, listed or removed after `time`, unless they are too many.
pub fn since(tree: &Path, mut paths: Vec<String>, time: SystemTime) -> Option<Vec<String>> {
    let accessed = |path: &str| tree.join(path.trim_start_matches('/')).symlink_metadata()?.accessed();
    paths.retain(|path| !accessed(path).is_ok_and(|accessed| accessed <= time));
    (paths.len() <= MOST_NAMED).then_some(paths)
}
