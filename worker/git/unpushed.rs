//! Squashes unpushed commits, so that a file which the newest commit no longer holds cannot block a push.

use git2::{Oid, Sort};

use super::{BareClone, Result, changes};

/// An earlier version of a file counts as a risk from this size on.
const LARGE_FILE: usize = 1 << 20;

/// The parents and message of the commit that replaces the unpushed ones.
pub struct Squash {
    pub parents: Vec<Oid>,
    /// The message of the oldest unpushed commit.
    pub message: String,
}

impl BareClone {
    /// Plans a squash of the commits up to `commit` that neither `base` nor the remote's `branch` has. Unless `always`
    /// is set, a squash is planned only if an earlier commit holds a file that was later removed, or a large file that
    /// was later changed. Such a squash also spares the history of `kept`, which a person wrote.
    pub async fn plan_squash(
        &self,
        commit: Oid,
        base: Oid,
        kept: Option<Oid>,
        branch: &str,
        always: bool,
    ) -> Result<Option<Squash>> {
        let mut parents = match self.remote_tip(branch).await? {
            None => vec![base],
            // A commit on top of that tip would undo what somebody has just pushed.
            Some(pushed) if !self.holds(commit, pushed).await? => return Ok(None),
            Some(pushed) if self.holds(pushed, base).await? => vec![pushed],
            Some(pushed) if self.holds(base, pushed).await? => vec![base],
            Some(pushed) => vec![pushed, base],
        };
        self.with(move |repo| {
            let holds = |newer: Oid, older: Oid| newer == older || repo.graph_descendant_of(newer, older) == Ok(true);
            let is_at_risk = |kept: &Oid| holds(commit, *kept) && !parents.iter().any(|parent| holds(*parent, *kept));
            if let Some(kept) = kept.filter(|kept| !always && is_at_risk(kept)) {
                parents.retain(|parent| !holds(kept, *parent));
                parents.insert(0, kept);
            }
            let mut walk = repo.revwalk()?;
            walk.set_sorting(Sort::TOPOLOGICAL)?;
            walk.push(commit)?;
            parents.iter().try_for_each(|parent| walk.hide(*parent))?;
            let earlier: Vec<Oid> = walk.skip(1).collect::<Result<_, _>>()?;
            let Some(oldest) = earlier.last() else { return Ok(None) };

            let (objects, newest, mut is_needed) = (repo.odb()?, repo.find_commit(commit)?.tree()?, always);
            for id in &earlier {
                for change in changes::between(repo, Some(parents[0]), *id)? {
                    let Some(blob) = change.new else { continue };
                    let is_large = || objects.read_header(blob).is_ok_and(|(size, _)| size >= LARGE_FILE);
                    is_needed |= changes::blob_at(&newest, &change.path).is_none_or(|now| now != blob && is_large());
                }
            }
            let message = String::from_utf8_lossy(repo.find_commit(*oldest)?.message_bytes()).into_owned();
            Ok(is_needed.then_some(Squash { parents, message }))
        })
        .await
    }
}
