//! A job that runs the project's checks on the lease's commit, and reports what they found.

use drover::{
    artefact::{CheckRun, CheckStatus, Checks},
    settings,
    v1::{Check, EvidenceScope, RunChecks},
};

use super::{
    Findings, Job,
    check_workspace::{CheckPurpose, Runs},
    setup,
    source::{Origin, Purpose},
};
use crate::worker::{
    evidence::cannot_start,
    failure::{Failure, FailureKind},
    git::TreePosition,
};

impl Job<'_> {
    pub(super) async fn run_checks(&self, request: &RunChecks, findings: &mut Findings) -> Result<(), Failure> {
        let (origin, work) = self.find_work(Purpose::Check, findings).await?;
        self.start_hooks_of_checks(&origin, &work, findings).await?;
        let due = self.due_checks(&request.checks, &origin, &work).await?;
        let mut report = Checks { commit: work.files.to_string(), ..Checks::default() };
        match self.run_twice_if_needed(&origin, &work, &due).await? {
            Ok(mut runs) => {
                if runs.iter().any(CheckRun::has_failed) {
                    self.compare_base(&origin, &work, &due, &mut runs, request.compare_base).await?;
                } else if request.evidence() != EvidenceScope::Unspecified && !runs.is_empty() {
                    let may_run = request.evidence() == EvidenceScope::Full;
                    report.evidence = Some(self.gather_evidence(&origin, &work, &due, &runs, may_run).await?);
                }
                let mut runs = runs.into_iter();
                let entry =
                    |check| if due.contains(&check) { runs.next() } else { Some(CheckRun::skipped(&check.command)) };
                report.checks = request.checks.iter().filter_map(entry).collect();
            }
            Err(run) => {
                if !self.clock.has_run_out() {
                    let on_base = self.check_workspace(&origin, work.base, CheckPurpose::Base).await?;
                    on_base.map_err(|run| setup::fails_on_base(&run))?;
                }
                report.checks.push(run);
            }
        }
        findings.footer = Some(summary(&report));
        findings.result.commit.clone_from(&report.commit);
        self.report(&report, findings)
    }

    pub(super) async fn due_checks<'c>(
        &self,
        checks: &'c [Check],
        origin: &Origin,
        work: &TreePosition,
    ) -> Result<Vec<&'c Check>, Failure> {
        let (mut changed, mut due) = (Vec::new(), Vec::new());
        if checks.iter().any(|check| !check.paths.is_empty()) {
            // Include other tasks' deliveries: each was checked alone, and they may fail together.
            for (from, to) in [(origin.commit, work.base), (work.base, work.files)] {
                changed.extend(origin.clone.changed_paths(from, to).await?.into_iter().map(|change| change.path));
            }
        }
        for check in checks {
            if applies(check, &changed)? {
                due.push(check);
            } else {
                self.log.write(&format!("[check] {}: skipped, since no changed file matches its paths", check.command));
            }
        }
        Ok(due)
    }

    /// Runs the checks. A failure counts only if it recurs in a new workspace, which has none of the first run's files.
    async fn run_twice_if_needed(
        &self,
        origin: &Origin,
        work: &TreePosition,
        checks: &[&Check],
    ) -> Result<Runs, Failure> {
        if checks.is_empty() {
            return Ok(Ok(Vec::new()));
        }
        let mut runs = match self.run_in_new_workspace(origin, work.files, checks, "check").await? {
            Err(_) if !self.clock.has_run_out() => {
                return self.run_in_new_workspace(origin, work.files, checks, "check").await;
            }
            Err(setup) => return Ok(Err(setup)),
            Ok(runs) => runs,
        };
        let Some(last_failed) = runs.iter().rposition(CheckRun::has_failed) else { return Ok(Ok(runs)) };
        // A check may need what an earlier one has built.
        let again = self.run_in_new_workspace(origin, work.files, &checks[..=last_failed], "check again");
        let again = self.if_in_time(again).await?.and_then(Result::ok).unwrap_or_default();
        for (first, second) in runs.iter_mut().zip(again).filter(|(first, _)| first.has_failed()) {
            if !second.has_failed() {
                *first = CheckRun { status: CheckStatus::Flaky, output: std::mem::take(&mut first.output), ..second };
            }
        }
        Ok(Ok(runs))
    }

    /// Records for each failed check whether it fails on the base too. Without `may_run`, only cached results are used,
    /// unless a check could not start.
    async fn compare_base(
        &self,
        origin: &Origin,
        work: &TreePosition,
        checks: &[&Check],
        runs: &mut [CheckRun],
        may_run: bool,
    ) -> Result<(), Failure> {
        let may_run = (may_run && !self.clock.has_run_out()) || runs.iter().any(cannot_start);
        let on_base = self.results_on_base(origin, work.base, checks, may_run);
        let on_base = if may_run { self.if_in_time(on_base).await?.unwrap_or_default() } else { on_base.await? };
        for (run, on_base) in runs.iter_mut().zip(on_base).filter(|(run, _)| run.has_failed()) {
            let comparable = on_base.filter(|on_base| !on_base.has_failed() || on_base.timed_out == run.timed_out);
            run.fails_on_base = comparable.map(|on_base| on_base.has_failed());
        }
        Ok(())
    }

    /// Runs `work`, and returns `None` if time runs out. This suits extra runs once there is a failure to report.
    async fn if_in_time<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<Option<T>, Failure> {
        if self.clock.has_run_out() {
            return Ok(None);
        }
        match work.await {
            Err(failure) if self.clock.has_run_out() && failure.is_caused_by_project() => Ok(None),
            done => done.map(Some),
        }
    }
}

fn applies(check: &Check, changed: &[String]) -> Result<bool, Failure> {
    let paths = settings::globs(&check.paths).map_err(|error| {
        FailureKind::Failed.because(format!("the paths of the check `{}` are wrong: {error}", check.command))
    })?;
    Ok(check.paths.is_empty() || changed.iter().any(|file| paths.is_match(file)))
}

fn summary(report: &Checks) -> String {
    let statuses = [CheckStatus::Passed, CheckStatus::Flaky, CheckStatus::Failed, CheckStatus::Skipped];
    let counts = statuses.into_iter().filter_map(|status| {
        let count = report.checks.iter().filter(|check| check.status == status).count();
        (count > 0).then(|| format!("{count} {status}"))
    });
    match counts.collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => "Completed: the project has no checks".to_owned(),
        counts => format!("Completed checks: {counts}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_applies_when_a_changed_file_matches() {
        let applies = |paths: &[&str]| {
            let check = Check {
                command: "true".into(),
                paths: paths.iter().map(|&path| path.into()).collect(),
                ..Check::default()
            };
            applies(&check, &["web/src/a.ts".to_owned()])
        };
        for paths in [&[][..], &["web/**"], &["*.ts"], &["web/"], &["api/**", "src"]] {
            assert_eq!(applies(paths), Ok(true), "{paths:?}");
        }
        assert_eq!(applies(&["api/**", "*.rs", "we", "web/*.ts", "/src"]), Ok(false));
        assert!(applies(&["[a"]).is_err());
    }
}
