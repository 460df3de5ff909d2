//! What a job's programs may connect to, and how a worker learns the hosts that a project needs.

use std::sync::atomic::Ordering;

use drover::{hosts::Host, v1::Check};

use super::{Job, check_workspace::CheckPurpose, source::Origin};
use crate::worker::{
    failure::Failure,
    sandbox::network::{Access, Rules, listeners::LocalPorts},
    workspace::Workspace,
};

impl Job<'_> {
    /// Returns a program's network access. `more` are hosts that only this program may reach. Connections to the
    /// `unneeded` hosts are refused silently.
    pub(super) fn network(&self, workspace: &Workspace, more: Vec<Host>, unneeded: &'static [&'static str]) -> Access {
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
        Access::Listed(Rules {
            listed: settings.hosts.iter().filter_map(|entry| entry.parse().ok()).chain(more).collect(),
            local,
            unneeded,
            learns: workspace.learns_hosts.load(Ordering::Relaxed),
            record: self.hosts.clone(),
        })
    }

    /// Call this after a failure. If hosts were refused, it runs setup and `checks` on the base, which this worker may
    /// never have done. Returns whether the base uses one of those hosts, so that a retry can reach it.
    pub(super) async fn learn_refused_hosts(&self, origin: &Origin, checks: &[&Check]) -> Result<bool, Failure> {
        if self.hosts.refused().is_empty() || self.clock.has_run_out() {
            return Ok(false);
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
