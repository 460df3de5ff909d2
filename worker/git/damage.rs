//! Detects a damaged clone, and recreates it.

use std::time::Instant;

use super::{BareClone, GitError, Result, clone::create};
use crate::worker::data::blocking;

/// The prefixes of `git fsck`'s remarks on intact but badly written objects, which many old histories have.
const REMARKS: [&str; 3] = ["error in ", "warning in ", "notice:"];

/// Phrases in the error of a fetch or push that may point to the clone, rather than to the network or the remote.
const SIGNS_OF_DAMAGE: [&str; 8] = [
    "corrupt",
    "bad object",
    "object file",
    "packfile",
    "packed-refs",
    "unresolved delta",
    "bad config",
    "necessary objects",
];

impl GitError {
    pub fn may_be_damaged_clone(&self) -> bool {
        match self {
            Self::Unreachable(message) | Self::Unusable(message) => {
                SIGNS_OF_DAMAGE.iter().any(|sign| message.contains(sign))
            }
            Self::Command { .. } | Self::Library(_) | Self::BaseLost(_) | Self::BadCheckpoint(_) => true,
            _ => false,
        }
    }
}

impl BareClone {
    /// Checks every object, and replaces a damaged clone with an empty one. Returns whether the clone has been replaced
    /// after `since`, by this call or another.
    pub async fn rebuild_if_damaged(&self, since: Instant) -> Result<bool> {
        let mut rebuilt = self.rebuilt.lock().await;
        if rebuilt.is_some_and(|time| time > since) {
            return Ok(true);
        }
        let checked = self.git().args(["fsck", "--no-dangling", "--no-progress"]).output().await?;
        let is_damage = |line: &str| !REMARKS.iter().any(|remark| line.starts_with(remark));
        let found_damage = !checked.stdout.is_empty() || checked.stderr.lines().any(is_damage);
        if checked.succeeded() || checked.code.is_none() || !found_damage {
            return Ok(false);
        }
        let (mut fetched, path) = (self.fetched.lock().await, self.path.clone());
        blocking(move || create(&path)).await?;
        (*fetched, *rebuilt) = (None, Some(Instant::now()));
        Ok(true)
    }
}
