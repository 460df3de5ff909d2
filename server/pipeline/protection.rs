//! Protected paths. A person approves their content, so a revision that leaves them alone needs no new approval.

use drover::{
    limits,
    settings::{PhaseKind, Settings, globs},
    text, v1,
};
use sha2::{Digest, Sha256};

use super::Transition;
use crate::server::model::{Code, Protected};

const FILES_NAMED: usize = 20;
/// Returns the protected files that a commit changes, if any.
pub(super) fn find(settings: &Settings, committed: &v1::Committed) -> Option<Protected> {
    let patterns = globs(&settings.protected).ok().filter(|patterns| !patterns.is_empty())?;
    if committed.files.len() >= limits::CHANGED_FILES {
        let files = vec![format!("perhaps any, since it changes {} files or more", limits::CHANGED_FILES)];
        return Some(Protected { files, count: 1, digest: committed.commit.clone() });
    }
    // A rename removes one path and adds another, and either may be protected.
    let entries = committed.files.iter().flat_map(|file| [(&*file.old_path, ""), (&*file.path, &*file.object)]);
    let mut touched: Vec<_> = entries.filter(|(path, _)| !path.is_empty() && patterns.is_match(path)).collect();
    touched.sort_unstable();
    let digest =
        touched.iter().fold(Sha256::new(), |digest, (path, object)| digest.chain_update(format!("{path}\0{object}\0")));
    let files = touched.iter().take(FILES_NAMED).map(|(path, _)| text::printable(path).into_owned()).collect();
    (!touched.is_empty()).then(|| Protected {
        files,
        count: touched.len() as i32,
        digest: hex::encode(digest.finalize()),
    })
}

impl Transition<'_> {
    /// Blocks a push that a person has yet to approve. Returns whether it did.
    pub(super) fn block_if_protected(&mut self) -> bool {
        let is_due = self.task.phase().kind == PhaseKind::Deliver && self.task.work.hand_back.is_none();
        let Some(unapproved) = self.task.protected().filter(|it| is_due && it.digest != self.task.work.approved_digest)
        else {
            return false;
        };
        let more = match unapproved.count - unapproved.files.len() as i32 {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let what = format!(
            "The change touches protected files: {}{more} (digest {}).",
            unapproved.files.join(", "),
            unapproved.short_digest()
        );
        self.block(Code::ProtectedPath, &what);
        true
    }

    pub(super) fn approve_protected(&mut self) {
        self.task.work.approved_digest =
            self.task.protected().map(|protected| protected.digest.clone()).unwrap_or_default();
    }
}
