//! What a job's programs may connect to, and how a worker learns the hosts that a project needs.

use std::sync::atomic::Ordering;

use drover::{hosts::Host, v1::Check};

use super::{Job, check_workspace::Use, source::Origin};
use crate::worker::{
    failure::Failure,
    sandbox::network::{Access, Rules, listeners::LocalPorts},
    workspace::Workspace,
};

impl Job<'_> {
    /// `more` are hosts for this program alone. It is refused the `unneeded` ones without a word.
    pub(super) fn network(&self, workspace: &Workspace, more: Vec<Host>, unneeded: &'static [&'static str]) -> Access {
        let settings = self.lease.sandbox.clone().unwrap_or_default();
        if settings.open_network {
            return Access::Open;
        }
        // Docker, for one, listens for a container from a process that is not the command's.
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

    /// After a failure: if hosts were refused, runs setup and `checks` on the base, which this worker may never have
    /// done. Answers whether the base uses one of those hosts, so that another try can reach it.
    pub(super) async fn learn_refused_hosts(&self, origin: &Origin, checks: &[&Check]) -> Result<bool, Failure> {
        if self.hosts.refused().is_empty() || self.clock.has_run_out() {
            return Ok(false);
        }
        let bases = self.project_bases().await?;
        let has_run =
            !checks.is_empty() && checks.iter().all(|check| bases.results().at(check, origin.commit).is_some());
        if !has_run && !self.has_asked_base.swap(true, Ordering::Relaxed) {
            self.log.write("Running on the base, to learn whether it uses the hosts that were refused");
            let _turn = self.take_turn(&bases, "checks").await?;
            if let Err(failure) = self.run_on_base(origin, origin.commit, checks, Use::Base).await
                && !failure.is_the_projects()
            {
                return Err(failure);
            }
        }
        Ok(self.hosts.forget_learned())
    }
}
