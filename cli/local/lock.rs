//! File locks, which the kernel frees however their holder dies.

use std::{
    fs::{File, TryLockError},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep};

/// How often local state is looked at while it is awaited.
pub const POLL: Duration = Duration::from_millis(10);

fn open(path: &Path) -> Result<File> {
    let file = File::options().read(true).append(true).create(true).mode(0o600).open(path);
    file.with_context(|| format!("cannot use {}; choose a folder of your own with --data", path.display()))
}

/// Takes the lock alone, unless others hold it for all of `patience`.
pub async fn exclusive(path: &Path, patience: Duration) -> Result<Option<File>> {
    let (file, start) = (open(path)?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) if start.elapsed() >= patience => return Ok(None),
            Err(TryLockError::WouldBlock) => sleep(POLL).await,
            Err(TryLockError::Error(error)) => {
                return Err(error)
                    .with_context(|| format!("cannot lock {}; put --data on a local disk", path.display()));
            }
        }
    }
}

pub fn shared(path: &Path) -> Result<File> {
    let file = open(path)?;
    file.lock_shared().with_context(|| format!("cannot lock {}", path.display()))?;
    Ok(file)
}

/// Whether somebody holds the lock alone. Creates nothing.
pub fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Whether `condition` came true within `patience`.
pub async fn until(patience: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() >= patience {
            return false;
        }
        sleep(POLL).await;
    }
    true
}
