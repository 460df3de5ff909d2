//! Decides how much of a prepared base a workspace may start with. The workspace must still behave as a fresh clone
//! would.

use drover::{paths, settings};

use crate::worker::git::ChangedPath;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reuse {
    /// Whether to reuse what setup made in the tree and the home folder. If not, only download caches are kept.
    pub setup_output: bool,
    /// Whether to reuse what the checks built.
    pub build_caches: bool,
    pub skips_setup: bool,
}

impl Reuse {
    pub const NOTHING: Self = Self { setup_output: false, build_caches: false, skips_setup: false };

    /// Decides for a commit that differs from the prepared base's in `changed`. `reads` is what setup read on the base.
    pub fn decide(changed: &[ChangedPath], setup: &[String], setup_when: &[String], reads: Option<&[String]>) -> Self {
        // A dependency that was removed must really be gone.
        if Self::changes_setup(changed, setup_when) {
            return Self::NOTHING;
        }
        let skips_setup = changed.is_empty() || setup.is_empty() || !setup_when.is_empty();
        // Tools leave in place what they once made from a file that has since been removed.
        let has_removals = changed.iter().any(|change| change.was_removed);
        // A tool may treat its output as up to date though an input has changed, as `make` does with an unlisted
        // header.
        let is_fresh = reads.is_some_and(|reads| !changed.iter().any(|change| was_read(change, reads)));
        Self { setup_output: skips_setup || (!has_removals && is_fresh), build_caches: !has_removals, skips_setup }
    }

    /// Whether a manifest, a lockfile or a file of `setup_when` is among `changed`.
    pub fn changes_setup(changed: &[ChangedPath], setup_when: &[String]) -> bool {
        let listed = settings::globs(setup_when).ok();
        let is_listed = |path: &str| listed.as_ref().is_none_or(|listed| listed.is_match(path));
        changed.iter().any(|change| paths::is_manifest(&change.path) || is_listed(&change.path))
    }
}

/// A new file counts as read if a folder above it was listed.
fn was_read(change: &ChangedPath, reads: &[String]) -> bool {
    let is_above = |read: &str| read == "/" || (read.ends_with('/') && change.path.starts_with(read));
    reads.iter().any(|read| *read == change.path || (change.was_added && is_above(read)))
}
