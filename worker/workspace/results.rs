//! Caches each check's result on commits of the base, so that the check runs there only once: `results/CHECK/COMMIT`.

use std::{fs, io, path::PathBuf, time::Duration};

use drover::{artefact::CheckRun, v1::Check};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::worker::{data, git::Oid};

/// A cached failure expires soon, because its cause may be a problem on this machine that somebody is about to fix.
const FAILURE_TTL: Duration = Duration::from_mins(10);
/// A cached timeout lasts longer than a failure, because running into it again is expensive.
const TIMEOUT_TTL: Duration = Duration::from_hours(24);

pub struct BaseResults(pub(super) PathBuf);

#[derive(Deserialize, Serialize)]
struct Entry {
    run: CheckRun,
    /// The build output that the checks left and git would not ignore.
    leftovers: Vec<String>,
}

impl BaseResults {
    fn folder(&self, check: &Check) -> PathBuf {
        self.0.join(hex::encode(&Sha256::digest(format!("{}\0{}", check.command, check.report))[..8]))
    }

    fn newest(&self, check: &Check) -> Option<Entry> {
        data::read_json(&data::entries(&self.folder(check)).min_by_key(|path| data::unchanged_for(path))?)
    }

    pub fn at(&self, check: &Check, commit: Oid) -> Option<CheckRun> {
        let path = self.folder(check).join(commit.to_string());
        let Entry { run, .. } = data::read_json(&path)?;
        let ttl = if run.timed_out { TIMEOUT_TTL } else { FAILURE_TTL };
        (!run.has_failed() || data::unchanged_for(&path) < ttl).then_some(run)
    }

    /// Whether the check passed the last time that it ran on any commit of the base.
    pub fn passed_last_time(&self, check: &Check) -> bool {
        self.newest(check).is_some_and(|entry| !entry.run.has_failed())
    }

    pub fn leftovers(&self, checks: &[Check]) -> Vec<String> {
        checks.iter().filter_map(|check| self.newest(check)).flat_map(|entry| entry.leftovers).collect()
    }

    pub fn put(&self, check: &Check, commit: Oid, run: &CheckRun, leftovers: &[String]) -> io::Result<()> {
        fs::create_dir_all(self.folder(check))?;
        data::write_json(
            &self.folder(check).join(commit.to_string()),
            &Entry { run: run.clone(), leftovers: leftovers.into() },
        )
    }

    pub(super) fn remove_older(&self, keep: Duration) {
        let results = data::entries(&self.0).flat_map(|check| data::entries(&check));
        results.filter(|path| data::unchanged_for(path) >= keep).for_each(|path| drop(data::remove(&path)));
    }
}
