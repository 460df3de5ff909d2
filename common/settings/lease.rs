//! The parts of a lease that follow from a project's settings alone. The server and `drover init` both make leases.

use super::{Check, Network, PhaseKind, Settings};
use crate::{convert, v1};

impl Check {
    pub fn to_proto(&self) -> v1::Check {
        v1::Check {
            command: self.run.clone(),
            paths: self.paths.clone(),
            report: self.report.clone().unwrap_or_default(),
        }
    }
}

impl Settings {
    /// The phase whose checks also run on the base and yield the evidence: verify, or else the first phase that runs
    /// commands.
    pub fn main_check_phase<'a>(&self, phases: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        let checking = phases.into_iter().filter(|name| self.phase_kind(name) == PhaseKind::Checks);
        checking.min_by_key(|name| *name != "verify")
    }

    /// A lease for `phase` that still lacks its job, its action and the round's work.
    pub fn lease(&self, project: &str, repo: &str, phase: &str, check_phase: Option<&str>) -> v1::Lease {
        let is_sealed = self.sandbox.network == Network::Sealed;
        // In a sealed network an agent has only the downloads of the base's checks, so those run even without verify.
        let check_phase = check_phase.or(is_sealed.then_some("verify"));
        let source = v1::Source {
            project: project.into(),
            repo: repo.into(),
            base: self.base.clone().unwrap_or_default(),
            sparse: self.git.sparse.clone(),
            filter: self.git.filter.clone().unwrap_or_default(),
            submodules: self.git.submodules,
            ..v1::Source::default()
        };
        v1::Lease {
            phase: phase.into(),
            source: Some(source),
            setup: self.setup.clone(),
            setup_when: self.setup_when.clone(),
            setup_env: self.env.setup.clone(),
            checks_env: self.env.checks.clone(),
            before_job: self.before_job.clone(),
            after_job: self.after_job.clone(),
            copy: self.copy.clone(),
            sandbox: Some(v1::Sandbox {
                require: self.sandbox.require,
                read: self.sandbox.read.clone(),
                write: self.sandbox.write.clone(),
                checks_network: self.sandbox.checks_network,
                open_network: self.sandbox.network == Network::Open,
                sealed_network: is_sealed,
                hide: self.sandbox.hide.clone(),
                hosts: self.sandbox.hosts.clone(),
            }),
            base_checks: check_phase.iter().flat_map(|name| self.checks_for(name)).map(Check::to_proto).collect(),
            base_timeout: Some(convert::duration(self.timeout_for(check_phase.unwrap_or(phase)))),
            prompt_only: self.is_prompt_only(phase),
            sign_like_checkout: self.commit.sign.is_none(),
            timeout: Some(convert::duration(self.timeout_for(phase))),
            stall_timeout: Some(convert::duration(self.limits.stall_timeout.0)),
            hook_timeout: self.limits.hook_timeout.map(|timeout| convert::duration(timeout.0)),
            timezone: self.log.timezone.clone(),
            ..v1::Lease::default()
        }
    }
}
