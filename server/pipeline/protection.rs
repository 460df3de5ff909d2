//! Protected paths. A person approves their content, so a revision that leaves them alone needs no new approval.

use drover::{
    limits,
    settings::{PhaseKind, Settings, globs},
    text, v1,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Code, Step};

const FILES_NAMED: usize = 20;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Protected {
    /// The first few.
    pub files: Vec<String>,
    /// Of all their paths and contents.
    pub digest: String,
}

/// The protected files that a commit changes, if any.
pub(super) fn find(settings: &Settings, committed: &v1::Committed) -> Option<Protected> {
    let patterns = globs(&settings.protected).ok().filter(|patterns| !patterns.is_empty())?;
    if committed.files.len() >= limits::CHANGED_FILES {
        let files = vec![format!("perhaps any, since it changes {} files or more", limits::CHANGED_FILES)];
        return Some(Protected { files, digest: committed.commit.clone() });
    }
    let touched: Vec<_> = committed.files.iter().filter(|file| patterns.is_match(&file.path)).collect();
    let digest = touched
        .iter()
        .fold(Sha256::new(), |digest, file| digest.chain_update(format!("{}\0{}\0", file.path, file.object)));
    let files = touched.iter().take(FILES_NAMED).map(|file| text::printable(&file.path).into_owned()).collect();
    (!touched.is_empty()).then(|| Protected { files, digest: hex::encode(digest.finalize()) })
}

impl Step<'_> {
    fn protected(&self) -> Option<&Protected> {
        self.task.work.change.as_ref()?.protected.as_ref()
    }

    /// Blocks a push that a person has yet to approve. Returns whether it did.
    pub(super) fn block_if_protected(&mut self) -> bool {
        let is_due = self.task.phase().kind == PhaseKind::Deliver;
        let Some(unapproved) = self.protected().filter(|it| is_due && it.digest != self.task.work.approved_digest)
        else {
            return false;
        };
        let what = format!("The change touches protected files: {}.", unapproved.files.join(", "));
        self.block(Code::ProtectedPath, &what);
        true
    }

    pub(super) fn approve_protected(&mut self) {
        self.task.work.approved_digest = self.protected().map(|protected| protected.digest.clone()).unwrap_or_default();
    }
}
