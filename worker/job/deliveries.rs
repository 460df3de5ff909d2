//! Merges other tasks' delivered work into the base of a round that builds on it. Without a forge, that base is a
//! commit that the remote may not have.

use drover::v1::{Delivery, Refusal};

use super::{Job, short_list};
use crate::worker::{
    failure::{Failure, FailureKind},
    git::{self, BareClone, Oid},
};

impl Job<'_> {
    /// Returns the `tip` of the base `branch`, merged with every delivery that the round builds on.
    pub(super) async fn with_deliveries(&self, clone: &BareClone, branch: &str, tip: Oid) -> Result<Oid, Failure> {
        let refuse = |what: String| FailureKind::Refused(Refusal::DeliveryUnusable).because(what);
        let (mut base, mut parts) = (tip, vec![format!("origin/{branch}")]);
        for delivery in self.deliveries() {
            let (task, commit) = (&delivery.task_id, git::oid(&delivery.commit)?);
            if delivery.base != branch {
                self.log.warn(&format!("the work of task {task} is left out, since its base is {}", delivery.base));
                continue;
            }
            if !clone.has(commit).await? {
                return Err(refuse(format!("The work of task {task} ({commit:.12}) is no longer on the remote")));
            }
            self.log.write(&format!("Building on the work of task {task}, at {commit}"));
            let merge = clone.merge_delivery(self, base, commit, format!("Merge the work of task {task}\n"));
            base = self.unless_interrupted(merge).await?.map_err(|paths| {
                let (rest, paths) = (short_list(&parts), short_list(paths));
                refuse(format!("The work of task {task} conflicts in {paths} with what it is to join: {rest}"))
            })?;
            parts.push(format!("task {task}"));
        }
        Ok(base)
    }

    /// Returns the deliveries that no forge has merged into the base.
    fn deliveries(&self) -> impl Iterator<Item = &Delivery> {
        self.source.builds_on.iter().filter(|delivery| !delivery.commit.is_empty())
    }

    pub(super) fn has_deliveries(&self) -> bool {
        self.deliveries().next().is_some()
    }

    /// Returns the newest commit of `base` that the base `branch` has too. A pack that starts from that commit does not
    /// depend on another task's branch.
    pub(super) async fn before_deliveries(&self, clone: &BareClone, branch: &str, base: Oid) -> Result<Oid, Failure> {
        if !self.has_deliveries() {
            return Ok(base);
        }
        let start = clone.common_ancestor(base, clone.base_tip(branch).await?).await?;
        self.unless_interrupted(clone.fetch_changes(self, start, base)).await?;
        Ok(start)
    }
}
