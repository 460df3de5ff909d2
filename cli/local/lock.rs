//! File locks, which the kernel frees however their holder dies.

use std::{
    fs::{File, TryLockError},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep};

/// The interval for polling local state.
pub const POLL: Duration = Duration::from_millis(10);

fn open(path: &Path) -> Result<File> {
    let file = File::options().read(true).append(true).create(true).mode(0o600).open(path);
    file.with_context(|| format!("cannot use {}; choose a folder of your own with --data", path.display()))
}

/// Takes the lock exclusively. Returns `None` if others hold it for all of `max_wait`.
pub async fn exclusive(path: &Path, max_wait: Duration) -> Result<Option<File>> {
    let (file, start) = (open(path)?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) if start.elapsed() >= max_wait => return Ok(None),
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

/// Returns whether some process holds the lock exclusively. It never creates the file.
pub fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Polls `condition`, and returns whether it became true within `max_wait`.
pub async fn until(max_wait: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() >= max_wait {
            return false;
        }
        sleep(POLL).await;
    }
    true
}
