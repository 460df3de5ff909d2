//! Verifies settings on a repository's base commit: setup and the checks must pass there, and the checks must fail once
//! the source files are deliberately broken ("spoiled").

mod proposal;

use std::cell::RefCell;

use anyhow::Result;
use drover::{
    artefact::{BaseTrial, CheckRun},
    settings::Settings,
    v1::{JobResult, Lease, Outcome, Refusal, TryBase, lease::Action},
};

use crate::{
    local::{OneJob, read_report},
    output::{self, format},
    repo::{Repo, Tip, detect::Detected},
};

const REPORT: &str = "review/trial.json";

pub struct Trial<'a> {
    pub job: OneJob<'a>,
    pub repo: &'a Repo,
    pub tip: Tip,
    /// The hosts that the base was seen to use.
    pub learned_hosts: RefCell<Vec<String>>,
}

/// A summary of the trial if the settings work, or else the reason that they do not.
pub type Verdict = Result<String, String>;

impl<'a> Trial<'a> {
    pub fn new(job: OneJob<'a>, repo: &'a Repo, tip: Tip) -> Self {
        Self { job, repo, tip, learned_hosts: RefCell::default() }
    }

    /// Tries settings that a person wrote.
    pub async fn of_settings(&self, settings: &Settings) -> Result<Verdict> {
        let result = self.try_base(settings).await?;
        Ok(read(&result)?.and_then(|trial| judge(&trial, &[])))
    }

    /// Tries guessed settings. Removes from `guess` each linter or build step that fails on the base, since the tests
    /// can do without it.
    pub async fn of_guess(&self, guess: &mut Detected) -> Result<Verdict> {
        loop {
            let result = self.try_base(&Settings::parse(&guess.to_toml())?).await?;
            let mut trial = match read(&result)? {
                Ok(trial) => trial,
                Err(failure) if result.refusal() == Refusal::CheckCannotStart => {
                    match leave_out(guess, |command| failure.starts_with(&format!("the check `{command}`"))) {
                        true => continue,
                        false => return Ok(Err(failure)),
                    }
                }
                Err(failure) => return Ok(Err(failure)),
            };
            let has_failed = |command: &str| trial.checks.iter().any(|run| run.command == command && run.has_failed());
            // The checks after one that timed out have not run, so the trial is repeated.
            if leave_out(guess, has_failed) && trial.checks.iter().any(|run| run.timed_out) {
                continue;
            }
            trial.checks.retain(|run| guess.checks.iter().any(|check| check.run == run.command));
            let optional = guess.checks.iter().filter(|check| check.is_optional).map(|check| check.run.as_str());
            return Ok(judge(&trial, &optional.collect::<Vec<_>>()));
        }
    }

    async fn try_base(&self, settings: &Settings) -> Result<JobResult> {
        output::note(&format!("Trying setup and the checks on {}", self.tip));
        let lease = self.lease(settings, "trial", Action::TryBase(TryBase {}));
        let result = self.job.run(Lease { outputs: vec![REPORT.into()], ..lease }).await?;
        self.learned_hosts.replace(result.learned_hosts.clone());
        Ok(result)
    }

    fn lease(&self, settings: &Settings, phase: &str, action: Action) -> Lease {
        let check_phase = settings.main_check_phase(settings.phases.iter().map(String::as_str));
        let mut lease = settings.lease(&self.repo.project_name(), &self.repo.location, phase, check_phase);
        let source = lease.source.get_or_insert_default();
        source.base = self.tip.branch.clone().unwrap_or_else(|| "detached".into());
        (source.branch, source.commit) = ("drover-trial".into(), self.tip.commit.clone());
        // The timeout is doubled, because the checks run twice.
        lease.timeout = lease.base_timeout.map(|limit| prost_types::Duration { seconds: limit.seconds * 2, ..limit });
        Lease { action: Some(action), ..lease }
    }
}

/// Removes the broken optional checks, and returns whether there were any. It never removes every check, so that the
/// failure is still reported.
fn leave_out(guess: &mut Detected, is_broken: impl Fn(&str) -> bool) -> bool {
    let (broken, kept): (Vec<_>, Vec<_>) =
        guess.checks.iter().cloned().partition(|check| check.is_optional && is_broken(&check.run));
    if broken.is_empty() || kept.is_empty() {
        return false;
    }
    broken.iter().for_each(|check| output::warning(&format!("`{}` fails on the base, so it is left out", check.run)));
    guess.checks = kept;
    true
}

fn read(result: &JobResult) -> Result<Result<BaseTrial, String>> {
    if result.outcome() != Outcome::Succeeded {
        return Ok(Err(result.message.clone()));
    }
    Ok(Ok(read_report(result)?))
}

/// A linter fails on spoiled source whatever the tests do, so the `optional` checks count only if there is no other.
fn judge(trial: &BaseTrial, optional: &[&str]) -> Verdict {
    if let Some(run) = trial.checks.iter().find(|run| run.has_failed()) {
        return Err(format!("the check `{}` {} on the base:\n{}", run.command, run.verdict(), run.end_of_output()));
    }
    if trial.checks.is_empty() {
        return Ok("setup passes, and there are no checks".into());
    }
    let has_tests = trial.checks.len() > optional.len();
    let counts = |run: &&CheckRun| !has_tests || !optional.contains(&run.command.as_str());
    let tests = CheckRun::total_tests(&trial.checks);
    for error in trial.checks.iter().filter_map(|run| run.report_error.as_ref()) {
        output::warning(error);
    }
    if !has_tests || tests.is_some_and(|tests| tests.ran() == 0) {
        output::warning("the checks run no test, so they show only that a change builds");
    } else if tests.is_none() {
        output::warning(
            "the checks print no count of tests that drover knows, so make sure that they run the real suite",
        );
    }
    let passed = match tests {
        Some(tests) => format!("the checks pass on the base, with {}", format::count(tests.ran(), "test")),
        None => "the checks pass on the base".to_owned(),
    };
    if trial.spoiled_fails_setup {
        return Ok(format!("{passed}; spoiled source fails in setup, before any check"));
    }
    match trial.spoiled.iter().filter(counts).any(CheckRun::has_failed) {
        true => Ok(format!("{passed}, and fail on spoiled source")),
        false if trial.spoiled.is_empty() => Ok(format!("{passed}; drover knows no source file here to spoil")),
        false => {
            let commands: Vec<_> = trial.checks.iter().filter(counts).map(|run| format!("`{}`", run.command)).collect();
            Err(format!(
                "with every source file spoiled, {} would still pass, and so would a broken change",
                commands.join(" and ")
            ))
        }
    }
}
