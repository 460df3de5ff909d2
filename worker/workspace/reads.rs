//! Finds out which tracked files setup reads, by their access times.

use std::{
    collections::HashSet,
    fs::{self, File, FileTimes},
    io,
    path::Path,
    time::SystemTime,
};

use super::files;

/// If setup reads more files than this, nearly any change would touch one of them, so no list is kept.
const MAX_READS: usize = 2000;

/// Whether the file system of `folder` updates a file's access time on the first read after a write.
pub fn are_recorded(folder: &Path) -> io::Result<bool> {
    let probe = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&probe, "probe")?;
    File::open(&probe)?.set_times(FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH))?;
    fs::read(&probe)?;
    Ok(probe.as_file().metadata()?.accessed()? > SystemTime::UNIX_EPOCH)
}

/// Lists the files and folders of `tree`. Call this before `reset_access_times`, since listing a folder reads it.
pub fn watched(tree: &Path) -> io::Result<Vec<String>> {
    files::tracked(tree, &HashSet::new()).map(|entry| Ok(files::git_path(tree, &entry?))).collect()
}

/// Gives `paths` the access time `time`. A path whose time cannot be set will count as read.
pub fn reset_access_times(tree: &Path, paths: &[String], time: SystemTime) {
    paths.iter().for_each(|path| drop(files::set_time(&tree.join(path.trim_start_matches('/')), time)));
}

/// Returns the `paths` that were read, listed or removed after `time`, or `None` if there are too many.
pub fn since(tree: &Path, mut paths: Vec<String>, time: SystemTime) -> Option<Vec<String>> {
    let accessed = |path: &str| tree.join(path.trim_start_matches('/')).symlink_metadata()?.accessed();
    paths.retain(|path| !accessed(path).is_ok_and(|accessed| accessed <= time));
    (paths.len() <= MAX_READS).then_some(paths)
}
