//! Tells whether a clone is damaged, and makes such a one anew.

use std::time::Instant;

use super::{BareClone, GitError, Result, clone::create};
use crate::worker::data::blocking;

/// How `git fsck` begins its remarks on sound objects that were badly written, as many old histories have.
const REMARKS: [&str; 3] = ["error in ", "warning in ", "notice:"];

/// What a fetch or a push says when the fault may be the clone's, and not the network's or the remote's.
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
    pub fn may_be_damage(&self) -> bool {
        match self {
            Self::Unreachable(words) | Self::Unusable(words) => SIGNS_OF_DAMAGE.iter().any(|sign| words.contains(sign)),
            Self::Command { .. } | Self::Library(_) | Self::BaseLost(_) | Self::BadCheckpoint(_) => true,
            _ => false,
        }
    }
}

impl BareClone {
    /// Checks every object, and replaces a damaged clone with an empty one. Answers whether that has happened `since`.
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
