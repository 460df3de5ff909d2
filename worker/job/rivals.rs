//! A race's candidates in a job that compares them: fetches their work, and runs each against the others' new tests.

use drover::{
    artefact::{CheckRun, RaceTests, RivalRun},
    v1::{Check, Rival, TestRivals},
};

use super::{
    Findings, Job,
    evidence::time_for_a_run,
    source::{Origin, Purpose},
};
use crate::worker::{
    evidence::TestChanges,
    failure::{Failure, FailureKind},
    git::{self, BareClone, TreePosition},
};

/// A rival whose work is in the project's clone.
struct Fetched<'a> {
    rival: &'a Rival,
    origin: Origin,
    work: TreePosition,
    tests: TestChanges,
}

impl Job<'_> {
    /// Brings the rivals' commits into a clone that has just fetched.
    pub(super) async fn download_rivals(&self, clone: &BareClone) -> Result<(), Failure> {
        for Rival { number, checkpoint, .. } in &self.source.rivals {
            let checkpoint = checkpoint.clone().unwrap_or_default();
            self.download_pack(clone, &checkpoint, *number).await?;
            let (base, commit) = (git::oid(&checkpoint.base_commit)?, git::oid(&checkpoint.commit)?);
            self.unless_interrupted(clone.fetch_changes(self, base, commit)).await?;
        }
        Ok(())
    }

    pub(super) async fn test_rivals(&self, request: &TestRivals, findings: &mut Findings) -> Result<(), Failure> {
        let (origin, work) = self.find_work(Purpose::Check, findings).await?;
        self.start_hooks_of_checks(&origin, &work, findings).await?;
        let mut rivals = Vec::new();
        for rival in &self.source.rivals {
            rivals.push(self.read_rival(rival, &origin).await?);
        }
        let mut report = RaceTests::default();
        for author in rivals.iter().filter(|author| !author.tests.new_tests.is_empty()) {
            // Tests that ran on only some candidates would count against those alone, so they are left out whole.
            match self.run_on_others(author, &rivals, &request.checks).await {
                Ok(runs) => report.runs.extend(runs),
                Err(failure) if failure.is_caused_by_project() => {
                    let why = failure.message.lines().next().unwrap_or_default().trim_end_matches([':', '.']);
                    report
                        .notes
                        .push(format!("The new tests of candidate {} were left out: {why}.", author.rival.number));
                }
                Err(failure) => return Err(failure),
            }
        }
        if self.clock.has_run_out() {
            // The candidates whose tests ran first would otherwise have an advantage.
            let note = "The candidates' tests were left out, since there was no time to run them all.";
            report = RaceTests { runs: Vec::new(), notes: vec![note.into()] };
        }
        let passed = report.runs.iter().filter(|run| run.passed).count();
        findings.footer = Some(format!("Completed: {passed} passed, {} failed", report.runs.len() - passed));
        self.report(&report, findings)
    }

    async fn read_rival<'r>(&self, rival: &'r Rival, task: &Origin) -> Result<Fetched<'r>, Failure> {
        let (clone, checkpoint) = (task.clone.clone(), rival.checkpoint.clone().unwrap_or_default());
        let work = TreePosition::clean(git::oid(&checkpoint.base_commit)?, git::oid(&checkpoint.commit)?);
        let tests = TestChanges::between(&clone, work.base, work.files).await?;
        let commit = self.before_deliveries(&clone, &task.branch, work.base).await?;
        Ok(Fetched { rival, origin: Origin { clone, branch: task.branch.clone(), commit }, work, tests })
    }

    async fn run_on_others(
        &self,
        author: &Fetched<'_>,
        rivals: &[Fetched<'_>],
        checks: &[Check],
    ) -> Result<Vec<RivalRun>, Failure> {
        let mut runs = Vec::new();
        for other in rivals.iter().filter(|other| other.rival.number != author.rival.number) {
            // The second run lacks the candidate's own new test files, which may clash with the author's. It also
            // keeps a flaky test from deciding a race.
            let passed = self.passes_tests_of(other, author, checks, false).await?
                || self.passes_tests_of(other, author, checks, true).await?;
            runs.push(RivalRun { candidate: other.rival.number, tests_of: author.rival.number, passed });
        }
        Ok(runs)
    }

    async fn passes_tests_of(
        &self,
        candidate: &Fetched<'_>,
        author: &Fetched<'_>,
        checks: &[Check],
        without_own_tests: bool,
    ) -> Result<bool, Failure> {
        let Fetched { rival, origin, work, tests } = candidate;
        let own_tests = tests.added.iter().filter(|_| without_own_tests);
        let removed = author.tests.renamed_from.iter().chain(own_tests).cloned().collect();
        let variant = origin.clone.variant(work.files, removed, author.tests.new_tests.clone()).await?;
        let due = self.due_checks(checks, origin, &TreePosition::clean(work.base, variant)).await?;
        let label = format!("candidate {} with the tests of {}", rival.number, author.rival.number);
        let limit = self.clock.shorten("the run", time_for_a_run(rival.check_seconds.max(author.rival.check_seconds)));
        let runs = self.run_in_new_workspace(origin, variant, &due, &label).await;
        drop(limit);
        // A run that hangs has failed, unless the whole job is out of time.
        self.ensure_not_interrupted().await?;
        match runs? {
            Ok(runs) => Ok(!runs.iter().any(CheckRun::has_failed)),
            Err(setup) => Err(FailureKind::Failed.because(format!("`{}` {}", setup.command, setup.verdict()))),
        }
    }
}
