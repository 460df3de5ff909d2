//! Finds out what a change does to the tests, by running the checks on mixtures of its files and the base's.

use std::{path::PathBuf, time::Duration};

use drover::{
    artefact::{CheckRun, Evidence, NewTests, OldTests, TestCounts},
    v1::Check,
};

use super::{Job, source::Origin};
use crate::worker::{
    evidence::{TestChanges, fails_to_build},
    failure::{Failure, FailureKind},
    git::{FileVersion, Oid, TreePosition},
};

/// A test may hang without its fix, so each run is limited to this many times as long as the checks took. The limit is
/// at least `MIN_TIME_LIMIT`.
const TIME_LIMIT_FACTOR: f64 = 5.0;
const MIN_TIME_LIMIT: Duration = Duration::from_mins(5);

struct EvidenceCollector<'a> {
    job: &'a Job<'a>,
    origin: &'a Origin,
    work: &'a TreePosition,
    checks: &'a [&'a Check],
    changes: TestChanges,
    may_run: bool,
    time_for_a_run: Duration,
    on_base: Vec<Option<CheckRun>>,
    evidence: Evidence,
}

impl Job<'_> {
    /// `passed` are the runs of `checks` on the commit. Evidence that cannot be gathered is reported as unknown, and
    /// does not fail the job.
    pub(super) async fn gather_evidence(
        &self,
        origin: &Origin,
        work: &TreePosition,
        checks: &[&Check],
        passed: &[CheckRun],
        may_run: bool,
    ) -> Result<Evidence, Failure> {
        self.unless_interrupted(origin.clone.fetch_changes(self, work.base, work.files)).await?;
        let took: f64 = passed.iter().map(|run| run.seconds).sum();
        let notes = passed.iter().filter_map(|run| run.report_error.clone()).collect();
        let mut collector = EvidenceCollector {
            job: self,
            origin,
            work,
            checks,
            changes: TestChanges::between(&origin.clone, work.base, work.files).await?,
            may_run,
            time_for_a_run: time_for_a_run(took),
            on_base: Vec::new(),
            evidence: Evidence { tests_after: total(passed), notes, ..Evidence::default() },
        };
        let counted = collector.count_before().await;
        collector.note("The base's tests were not counted", counted)?;
        let judged = collector.judge_old_tests().await;
        collector.note("The old tests could not be run with the change", judged)?;
        let judged = collector.judge_new_tests().await;
        collector.note("The new tests could not be run without the change", judged)?;
        self.log.write_all(&collector.evidence.sentences());
        Ok(collector.evidence)
    }
}

impl EvidenceCollector<'_> {
    fn note(&mut self, what: &str, outcome: Result<(), Failure>) -> Result<(), Failure> {
        match outcome {
            Err(failure) if failure.is_caused_by_project() => {
                let why = failure.message.lines().next().unwrap_or_default().trim_end_matches([':', '.']);
                self.evidence.notes.push(format!("{what}: {why}."));
                Ok(())
            }
            outcome => outcome,
        }
    }

    async fn count_before(&mut self) -> Result<(), Failure> {
        let _limit = self.job.clock.shorten("the run", self.time_for_a_run);
        self.on_base = self.job.results_on_base(self.origin, self.work.base, self.checks, self.may_run).await?;
        match self.on_base.iter().cloned().collect::<Option<Vec<_>>>() {
            Some(runs) => self.evidence.tests_before = total(&runs),
            None if self.may_run => return Err(FailureKind::Failed.because("a check timed out")),
            None => {}
        }
        Ok(())
    }

    async fn judge_old_tests(&mut self) -> Result<(), Failure> {
        let TestChanges { old_tests, before_appending, added, rewrites_old_tests, rewrites_inline_tests, .. } =
            &self.changes;
        let all = [&old_tests[..], before_appending].concat();
        // An appended test that adds nothing to the count may have replaced an old one of its name.
        let counts = self.evidence.tests_before.zip(self.evidence.tests_after);
        let first = if counts.is_some_and(|(before, after)| after.ran() <= before.ran()) { &all } else { old_tests };
        if !first.is_empty() {
            if !self.may_run {
                return Ok(());
            }
            let mut fails = self.old_tests_fail(Vec::new(), first).await?;
            // A new test may need a helper that the change adds to an old file.
            if fails && (!added.is_empty() || first.len() < all.len()) {
                fails = self.old_tests_fail(added.clone(), &all).await?;
            }
            if fails {
                self.evidence.old_tests = OldTests::FailWithChange;
                return Ok(());
            }
        }
        if *rewrites_inline_tests {
            self.evidence.notes.push("The change edits tests that share a file with the code.".to_owned());
        } else {
            self.evidence.old_tests = if *rewrites_old_tests { OldTests::PassWithChange } else { OldTests::Untouched };
        }
        Ok(())
    }

    async fn old_tests_fail(&self, removed: Vec<PathBuf>, restored: &[FileVersion]) -> Result<bool, Failure> {
        let runs = self.run(self.work.files, removed, restored, "old tests with the change").await?;
        Ok(runs.iter().any(CheckRun::has_failed))
    }

    async fn judge_new_tests(&mut self) -> Result<(), Failure> {
        let TestChanges { new_tests, renamed_from, changes_code, adds_inline_tests, .. } = &self.changes;
        let mut verdict = if new_tests.is_empty() { NewTests::None } else { NewTests::PassWithoutChange };
        if !new_tests.is_empty() && *changes_code {
            if !self.may_run {
                return Ok(());
            }
            let runs =
                self.run(self.work.base, renamed_from.clone(), new_tests, "new tests without the change").await?;
            let on_base = self.on_base.iter().map(Option::as_ref).chain(std::iter::repeat(None));
            let failed: Vec<_> = runs.iter().zip(on_base).filter(|(run, _)| run.has_failed()).collect();
            let (before, after) = (self.evidence.tests_before, self.evidence.tests_after);
            if failed.iter().any(|(run, on_base)| on_base.is_some_and(|on_base| is_worse(run, on_base))) {
                verdict = NewTests::FailWithoutChange;
                self.evidence.new_tests_fail_to_build = failed.iter().all(|(run, _)| fails_to_build(run));
            } else if !failed.is_empty() {
                return Err(FailureKind::Failed.because("the checks fail on the base without them too"));
            } else if total(&runs) == before
                && before.zip(after).is_some_and(|(before, after)| after.ran() > before.ran())
            {
                return Err(FailureKind::Failed.because("the base's checks do not run them"));
            }
        }
        if *adds_inline_tests && verdict != NewTests::FailWithoutChange {
            return Err(FailureKind::Failed.because("some share a file with the code"));
        }
        self.evidence.new_tests = verdict;
        Ok(())
    }

    /// Runs the checks on `commit`, without the files in `removed` and with those in `written`.
    async fn run(
        &self,
        commit: Oid,
        removed: Vec<PathBuf>,
        written: &[FileVersion],
        label: &str,
    ) -> Result<Vec<CheckRun>, Failure> {
        let _limit = self.job.clock.shorten("the run", self.time_for_a_run);
        let variant = self.origin.clone.variant(commit, removed, written.to_vec()).await?;
        match self.job.run_in_new_workspace(self.origin, variant, self.checks, label).await? {
            Ok(runs) if runs.iter().any(|run| run.timed_out) => Err(FailureKind::Failed.because("a check timed out")),
            Ok(runs) => Ok(runs),
            Err(setup) => Err(FailureKind::Failed.because(format!("`{}` {}", setup.command, setup.verdict()))),
        }
    }
}

pub(super) fn time_for_a_run(check_seconds: f64) -> Duration {
    Duration::from_secs((check_seconds * TIME_LIMIT_FACTOR) as u64).max(MIN_TIME_LIMIT)
}

/// Whether a failed `run` shows a failure that the base lacks.
fn is_worse(run: &CheckRun, on_base: &CheckRun) -> bool {
    !on_base.has_failed() || run.tests.zip(on_base.tests).is_some_and(|(now, before)| now.failed > before.failed)
}

/// Sums the test counts. Returns `None` if a report was unreadable or a run timed out, since a partial sum would look
/// as if tests had disappeared.
fn total(runs: &[CheckRun]) -> Option<TestCounts> {
    let is_whole = runs.iter().all(|run| run.report_error.is_none() && !run.timed_out);
    CheckRun::total_tests(runs).filter(|_| is_whole)
}
