//! What a job's programs may connect to, and how a worker learns the hosts that a project needs.

use std::sync::atomic::Ordering;

use drover::{hosts::Host, v1::Check};

use super::{Job, check_workspace::CheckPurpose, source::Origin};
use crate::worker::{
    failure::Failure,
    git::TreePosition,
    sandbox::network::{Access, Rules, listeners::LocalPorts},
    workspace::{Reuse, Workspace},
};

impl Job<'_> {
    pub(super) fn is_sealed(&self) -> bool {
        self.lease.sandbox.as_ref().is_some_and(|sandbox| sandbox.sealed_network)
    }

    /// In a sealed network, notes whether `work` changes a manifest, a file of `setup_when`, or a file that a setup
    /// command names. Such a change could make setup download whatever the agent likes.
    pub(super) async fn note_changed_setup(&self, workspace: &Workspace, work: &TreePosition) -> Result<(), Failure> {
        if self.is_sealed() {
            let changed = workspace.worktree.clone.changed_paths(work.base, work.files).await?;
            let is_named = |path: &str| self.lease.setup.iter().any(|command| command.contains(path));
            let is_changed = Reuse::changes_setup(&changed, &self.lease.setup_when)
                || changed.iter().any(|change| is_named(&change.path));
            workspace.has_changed_setup.store(is_changed, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Returns a program's network access. `more` are hosts that only this program may reach. Connections to the
    /// `unneeded` hosts are refused silently.
    pub(super) fn network(
        &self,
        workspace: &Workspace,
        is_setup: bool,
        more: Vec<Host>,
        unneeded: &'static [&'static str],
    ) -> Access {
        let settings = self.lease.sandbox.clone().unwrap_or_default();
        if settings.open_network {
            return Access::Open;
        }
        // Allow all of the slot's ports: a service may listen from a process that `before_job` did not start, as Docker
        // does for a container.
        let slot = self.slot.as_ref().filter(|_| !self.lease.before_job.is_empty());
        let local = LocalPorts {
            listed: slot.into_iter().flat_map(|slot| slot.ports()).collect(),
            services: self.service_ids(),
        };
        let learns = workspace.learns_hosts.load(Ordering::Relaxed);
        let is_setup_of_base = is_setup && !workspace.has_changed_setup.load(Ordering::Relaxed);
        Access::Listed(Rules {
            listed: settings.hosts.iter().filter_map(|entry| entry.parse().ok()).chain(more).collect(),
            local,
            unneeded,
            learns,
            is_sealed: self.is_sealed() && !learns && !is_setup_of_base,
            record: self.hosts.clone(),
        })
    }

    /// Call this after a failure. If hosts were refused, it runs setup and `checks` on the base, which this worker may
    /// never have done. Returns whether the base uses one of those hosts, so that a retry can reach it.
    pub(super) async fn learn_refused_hosts(&self, origin: &Origin, checks: &[&Check]) -> Result<bool, Failure> {
        if self.hosts.refused().is_empty() || self.clock.has_run_out() {
            return Ok(false);
        }
        if self.is_sealed() {
            // The hosts stay refused, but a retry has what the checks download on the base.
            let is_first = !checks.is_empty() && !self.has_probed_base_hosts.swap(true, Ordering::Relaxed);
            let is_cold = self.prepared_base(origin).await?.is_some_and(|base| !base.look_for_warm_part());
            if is_first && is_cold {
                self.warm_base(origin, checks).await?;
            }
            return Ok(is_first && is_cold);
        }
        let bases = self.project_bases().await?;
        let has_run =
            !checks.is_empty() && checks.iter().all(|check| bases.results().at(check, origin.commit).is_some());
        if !has_run && !self.has_probed_base_hosts.swap(true, Ordering::Relaxed) {
            self.log.write("Running on the base, to learn whether it uses the hosts that were refused");
            let _lock = self.lock_base_work(&bases, "checks").await?;
            if let Err(failure) = self.run_on_base(origin, origin.commit, checks, CheckPurpose::Base).await
                && !failure.is_caused_by_project()
            {
                return Err(failure);
            }
        }
        Ok(self.hosts.forget_learned())
    }
}
