//! Runs the project's checks, each on exactly the lease's commit, and reports what they found.

use std::time::Instant;

use drover::{
    artefact::{CheckRun, CheckStatus, Checks},
    settings,
    v1::{Artefact, Check, RunChecks},
};

use super::{Findings, Job, artefacts, programs::Role, setup::BrokenSetup, shell::ShellRun, source::Purpose};
use crate::{
    failure::{Failure, FailureKind},
    git::{Work, Worktree},
    process::Exit,
};

impl Job<'_> {
    pub(super) async fn run_checks(&self, run: &RunChecks, findings: &mut Findings) -> Result<(), Failure> {
        let (worktree, work) = self.prepare(Purpose::Read, findings).await?;
        let mut changed = Vec::new();
        if run.checks.iter().any(|check| !check.paths.is_empty()) {
            changed = worktree.clone.changed_paths(work.base, work.files).await?;
            // What other tasks delivered was checked one by one, and may fail together.
            let start = self.before_deliveries(&worktree.clone, &findings.result.base, work.base).await?;
            if start != work.base {
                changed.extend(worktree.clone.changed_paths(start, work.base).await?);
            }
        }
        let mut report = Checks { commit: work.files.to_string(), checks: Vec::new() };
        for check in &run.checks {
            let mut entry = CheckRun {
                command: check.command.clone(),
                status: CheckStatus::Skipped,
                exit_code: None,
                seconds: 0.0,
                output: String::new(),
                fails_on_base: None,
            };
            if applies(check, &changed)? {
                // With a failure to report, running out of time only shortens the list.
                if self.is_out_of_time() && report.failed().next().is_some() {
                    break;
                }
                if let Some(BrokenSetup { command, run }) = self.try_to_set_up(&worktree, &work).await? {
                    let (status, exit_code) = (CheckStatus::Failed, Some(run.exit.number()));
                    report.checks.push(CheckRun { command, status, exit_code, output: run.output, ..entry });
                    break;
                }
                self.check(&mut entry, &worktree, &work).await?;
            } else {
                self.log.write(&format!("[check] {}: skipped, since no changed file matches its paths", check.command));
            }
            report.checks.push(entry);
        }
        if run.compare_base && report.failed().next().is_some() {
            self.compare_base(&mut report, &worktree, &work).await?;
        }

        findings.footer = Some(summary(&report));
        findings.result.commit.clone_from(&report.commit);
        if let Some(name) = self.lease.outputs.first() {
            let json = serde_json::to_string_pretty(&report).map_err(std::io::Error::other)? + "\n";
            let artefact = Artefact { name: name.clone(), content: self.secrets.masker().bytes(json.as_bytes()) };
            artefacts::write(&self.task.root, &artefact)?;
            findings.result.artefacts.push(artefact);
        }
        Ok(())
    }

    /// Runs a check, and once more if it fails.
    async fn check(&self, entry: &mut CheckRun, worktree: &Worktree, work: &Work) -> Result<(), Failure> {
        for (label, status_if_passed) in [("check", CheckStatus::Passed), ("check again", CheckStatus::Flaky)] {
            let began = Instant::now();
            let run = self.run_afresh(label, &entry.command, worktree, work).await?;
            entry.seconds = (began.elapsed().as_secs_f64() * 1000.0).round() / 1000.0;
            entry.exit_code = match (&run.exit, &run.interruption) {
                (Exit::Code(code), None) => Some(*code),
                _ => None,
            };
            if run.passed() {
                entry.status = status_if_passed;
                break;
            }
            (entry.status, entry.output) = (CheckStatus::Failed, run.output);
            if let Some(timeout) = run.interruption {
                entry.output.push_str(&format!("[{}]\n", timeout.message));
                break;
            }
        }
        Ok(())
    }

    async fn compare_base(&self, report: &mut Checks, worktree: &Worktree, work: &Work) -> Result<(), Failure> {
        let base = Work::clean(work.base, work.base);
        for entry in report.checks.iter_mut().filter(|entry| entry.status == CheckStatus::Failed) {
            if !self.is_out_of_time() {
                let run = self.run_afresh("check on the base", &entry.command, worktree, &base).await?;
                entry.fails_on_base = run.interruption.is_none().then_some(!run.passed());
            }
        }
        Ok(())
    }

    /// Undoes what earlier commands changed, so that no run passes on files that the commit lacks.
    /// A check that hangs is a finding, so the timeout is no error here.
    async fn run_afresh(&self, label: &str, command: &str, tree: &Worktree, work: &Work) -> Result<ShellRun, Failure> {
        self.reset(tree, work).await?;
        self.log.write(&format!("[{label}] {command}"));
        let run = self.shell(Role::Check, command).await?;
        match &run.interruption {
            Some(halt) if halt.kind != FailureKind::Failed => return Err(halt.clone()),
            Some(timeout) => self.log.write(&format!("[{label}] failed: {}", timeout.message)),
            None if run.passed() => self.log.write(&format!("[{label}] passed")),
            None => self.log.write(&format!("[{label}] failed: it {}", run.exit)),
        }
        Ok(run)
    }

    fn is_out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= tokio::time::Instant::now())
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
            let check = Check { command: "true".into(), paths: paths.iter().map(|&path| path.into()).collect() };
            applies(&check, &["web/src/a.ts".to_owned()])
        };
        for paths in [&[][..], &["web/**"], &["*.ts"], &["web/"], &["api/**", "src"]] {
            assert_eq!(applies(paths), Ok(true), "{paths:?}");
        }
        assert_eq!(applies(&["api/**", "*.rs", "we", "web/*.ts", "/src"]), Ok(false));
        assert!(applies(&["[a"]).is_err());
    }
}
