//! A round that builds on other tasks' work. Without a forge its base is then a commit that the remote may not have.

use drover::v1::Refusal;

use super::Job;
use crate::{
    failure::{Failure, FailureKind},
    git::{self, BareClone, Oid},
};

impl Job<'_> {
    /// The `tip` of the base `branch`, with all that the round builds on.
    pub(super) async fn with_deliveries(&self, clone: &BareClone, branch: &str, tip: Oid) -> Result<Oid, Failure> {
        let refuse = |what: String| FailureKind::Refused(Refusal::DeliveryUnusable).because(what);
        let mut base = tip;
        for delivery in self.source.builds_on.iter().filter(|delivery| !delivery.commit.is_empty()) {
            let (task, commit) = (&delivery.task_id, git::oid(&delivery.commit)?);
            if delivery.base != branch {
                self.log.warn(&format!("the work of task {task} is left out, since its base is {}", delivery.base));
                continue;
            }
            if !clone.has(commit).await? {
                return Err(refuse(format!("the work of task {task} ({commit:.12}) is no longer on the remote")));
            }
            self.log.write(&format!("Starting from the work of task {task}, at {commit}"));
            base = clone.merge_delivery(base, commit, format!("Merge the work of task {task}\n")).await?.map_err(
                |paths| {
                    let paths = paths[..paths.len().min(10)].join(", ");
                    refuse(format!(
                        "the work of task {task} conflicts with the base, or with another task's, in {paths}"
                    ))
                },
            )?;
        }
        Ok(base)
    }

    /// Where a checkpoint's pack must begin, so that it needs no branch of another task.
    pub(super) async fn pack_start(&self, clone: &BareClone, base: Oid) -> git::Result<Oid> {
        match self.base_branch.get().filter(|_| !self.source.builds_on.is_empty()) {
            Some(branch) => clone.common_ancestor(base, clone.base_tip(branch).await?).await,
            None => Ok(base),
        }
    }
}
