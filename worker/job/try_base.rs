//! A job that validates a project's settings: its checks must pass on the base, and fail when the source is corrupted.

use std::sync::atomic::Ordering;

use drover::{artefact::BaseTrial, paths, v1::Check};

use super::{Findings, Job, check_workspace::CheckPurpose, source::Purpose};
use crate::worker::failure::Failure;

/// No language accepts this as a program.
const SPOILED: &str = ")]} drover spoiled this file on purpose, to see the checks fail {[(\n";

impl Job<'_> {
    pub(super) async fn try_base(&self, findings: &mut Findings) -> Result<(), Failure> {
        let (origin, work) = self.find_work(Purpose::Check, findings).await?;
        self.start_hooks_of_checks(&origin, &work, findings).await?;
        let commit = origin.commit;

        let checks: Vec<&Check> = self.lease.base_checks.iter().collect();
        let runs = match self.warm_base(&origin, &checks).await? {
            Some(runs) => runs,
            None => self.run_on_base(&origin, commit, &checks, CheckPurpose::Base).await?.0,
        };
        let passing = checks.iter().zip(&runs).filter(|(_, run)| !run.has_failed());
        let passing: Vec<&Check> = passing.map(|(check, _)| *check).collect();
        let variant = origin.clone.overwritten(commit, paths::is_source, SPOILED).await?;
        let mut spoiled = Ok(Vec::new());
        if variant != commit && !passing.is_empty() {
            self.log.write("Spoiling every source file, to see the checks fail");
            // The errors are intended, and would only alarm the person who watches.
            self.hides_output.store(true, Ordering::Relaxed);
            spoiled = self.run_in_new_workspace(&origin, variant, &passing, "check on spoiled source").await?;
        }
        findings.footer = Some("Completed the trial".to_owned());
        self.report(
            &BaseTrial { checks: runs, spoiled_fails_setup: spoiled.is_err(), spoiled: spoiled.unwrap_or_default() },
            findings,
        )
    }
}
