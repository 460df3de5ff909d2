//! Asks a person's checkout which files it ignores.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{
    Result,
    command::{Git, entries},
};

/// From the checkout's root. A folder stands for all that it holds.
pub async fn ignored_in(checkout: &Path) -> Result<Vec<PathBuf>> {
    let git = Git::new(&checkout.join(".git")).args([OsStr::new("-C"), checkout.as_os_str()]);
    let listed =
        git.args(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]).run().await?;
    Ok(entries(&listed).map(|path| Path::new(OsStr::from_bytes(path)).components().collect()).collect())
}
