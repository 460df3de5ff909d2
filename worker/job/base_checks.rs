//! Runs checks on the base, once for all tasks: to warm the build caches, detect a broken base, and count its tests.

use drover::{
    artefact::CheckRun,
    v1::{Check, Refusal},
};

use super::{Job, check_workspace::CheckPurpose, setup, source::Origin};
use crate::worker::{
    evidence::cannot_start,
    failure::{Failure, FailureKind},
    git::{self, Oid},
    workspace::{BaseResults, Workspace},
};

const LABEL: &str = "check on the base";

impl Job<'_> {
    /// Checks the base, and returns a notice of its failing checks for a committing agent's prompt. A check that is
    /// limited to some paths may never apply to the task, so it is left out.
    pub(super) async fn check_base(&self, origin: &Origin) -> Result<String, Failure> {
        let checks: Vec<&Check> = self.lease.base_checks.iter().filter(|check| check.paths.is_empty()).collect();
        if checks.is_empty() {
            return Ok(String::new());
        }
        self.warm_base(origin, &checks).await?;
        let bases = self.project_bases().await?;
        let results = bases.results();
        let is_known = |check: &&Check| results.passed_last_time(check) || results.at(check, origin.commit).is_some();
        if !checks.iter().all(is_known) {
            let _lock = self.lock_base_work(&bases, "checks").await?;
            if !checks.iter().all(is_known) {
                let (runs, _) = self.run_on_base(origin, origin.commit, &checks, CheckPurpose::Base).await?;
                keep_timeout(&results, origin.commit, &checks, &runs)?;
            }
        }
        let runs = checks.iter().filter_map(|check| results.at(check, origin.commit));
        Ok(notice(&runs.filter(CheckRun::has_failed).collect::<Vec<_>>()))
    }

    /// Runs the checks on the prepared base, unless that has been done, and keeps what they build.
    pub(super) async fn warm_base(&self, origin: &Origin, checks: &[&Check]) -> Result<Option<Vec<CheckRun>>, Failure> {
        let base = self.prepared_base(origin).await?;
        let Some(base) = base.filter(|base| !base.look_for_warm_part()) else { return Ok(None) };
        let (bases, commit) = (self.project_bases().await?, git::oid(&base.setup.commit)?);
        let _lock = self.lock_base_work(&bases, "checks").await?;
        if base.look_for_warm_part() {
            return Ok(None);
        }
        let (runs, workspace) = self.run_on_base(origin, commit, checks, CheckPurpose::WarmUp).await?;
        keep_timeout(&bases.results(), commit, checks, &runs)?;
        base.store_warm_part(workspace).await?;
        Ok(Some(runs).filter(|_| commit == origin.commit))
    }

    /// Returns the known results of `checks` on `commit`. With `may_run`, the checks run if any result is unknown.
    pub(super) async fn results_on_base(
        &self,
        origin: &Origin,
        commit: Oid,
        checks: &[&Check],
        may_run: bool,
    ) -> Result<Vec<Option<CheckRun>>, Failure> {
        let results = self.project_bases().await?.results();
        let known: Vec<_> = checks.iter().map(|check| results.at(check, commit)).collect();
        if !may_run || known.iter().all(Option::is_some) {
            return Ok(known);
        }
        let mut runs = self.run_on_base(origin, commit, checks, CheckPurpose::Base).await?.0.into_iter();
        Ok(checks.iter().map(|_| runs.next().filter(|run| !run.timed_out)).collect())
    }

    /// Runs `checks` on `commit` and caches the results. The caller decides whether to cache a timeout, since the job
    /// may just have had little time left.
    pub(super) async fn run_on_base(
        &self,
        origin: &Origin,
        commit: Oid,
        checks: &[&Check],
        purpose: CheckPurpose,
    ) -> Result<(Vec<CheckRun>, Workspace), Failure> {
        let check_workspace = self.check_workspace(origin, commit, purpose).await?;
        let mut check_workspace = check_workspace.map_err(|run| setup::fails_on_base(&run))?;
        let runs = self.run_in(&mut check_workspace, checks, LABEL).await?;
        if let Some(run) = runs.iter().find(|run| cannot_start(run)) {
            let message = format!("the check `{}` cannot start on the base:\n{}", run.command, run.end_of_output());
            return Err(FailureKind::Refused(Refusal::CheckCannotStart).because(message));
        }
        let results = self.project_bases().await?.results();
        for (check, run) in checks.iter().zip(&runs).filter(|(_, run)| !run.timed_out) {
            results.put(check, commit, run, &check_workspace.leftovers)?;
        }
        Ok((runs, check_workspace.workspace))
    }
}

/// Caches the runs that timed out. Call this only for runs that had the whole time limit.
fn keep_timeout(results: &BaseResults, commit: Oid, checks: &[&Check], runs: &[CheckRun]) -> std::io::Result<()> {
    let mut timeouts = checks.iter().zip(runs).filter(|(_, run)| run.timed_out);
    timeouts.try_for_each(|(check, run)| results.put(check, commit, run, &[]))
}

fn notice(failed: &[CheckRun]) -> String {
    if failed.is_empty() {
        return String::new();
    }
    let describe = |run: &CheckRun| {
        let output: String = run.end_of_output().lines().map(|line| format!("    {line}\n")).collect();
        format!("{}\n\n{output}\n", run.headline())
    };
    format!(
        "\n\n## Checks that already fail on the base\n\n{}Your change is delivered only if they pass. Fix them if that \
         is part of the task. If it is not, or if they contradict the task, hand the task back with a question.\n",
        failed.iter().map(describe).collect::<String>()
    )
}
