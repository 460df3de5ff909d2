//! `checks.json`: the results of the project's checks on one commit. A worker writes it, never an agent.

use serde::{Deserialize, Serialize};

use super::{Evidence, TestCounts, ValidationErrors};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Checks {
    pub commit: String,
    pub checks: Vec<CheckRun>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct CheckRun {
    pub command: String,
    pub status: CheckStatus,
    /// Absent when the check was skipped, or ended by a signal or the timeout.
    pub exit_code: Option<i32>,
    pub seconds: f64,
    /// The head and tail of the output. For a flaky check, this is the output of the run that failed.
    pub output: String,
    /// Absent unless the check was also run on the base commit.
    pub fails_on_base: Option<bool>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub timed_out: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestCounts>,
    /// Why the check's JUnit report could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report_error: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CheckStatus {
    Passed,
    /// Failed, then passed in a new workspace.
    Flaky,
    Failed,
    /// No changed file matches its paths.
    Skipped,
}

/// The results of a project's checks on its base, first unchanged and then with every source file deliberately broken
/// ("spoiled").
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct BaseTrial {
    pub checks: Vec<CheckRun>,
    /// The checks that passed, run again on the spoiled source. Empty if there is no file to spoil, or if setup then
    /// fails.
    pub spoiled: Vec<CheckRun>,
    pub spoiled_fails_setup: bool,
}

impl CheckRun {
    /// The entry of a check that has not run.
    pub fn skipped(command: &str) -> Self {
        Self {
            command: command.to_owned(),
            status: CheckStatus::Skipped,
            exit_code: None,
            seconds: 0.0,
            output: String::new(),
            fails_on_base: None,
            timed_out: false,
            tests: None,
            report_error: None,
        }
    }

    /// Adds up the tests of the runs that have a count. Returns `None` if none has.
    pub fn total_tests(runs: &[Self]) -> Option<TestCounts> {
        runs.iter().filter_map(|run| run.tests).reduce(|sum, more| sum + more)
    }

    pub fn has_failed(&self) -> bool {
        self.status == CheckStatus::Failed
    }

    /// The status to show to people, which tells a timeout from other failures.
    pub fn verdict(&self) -> String {
        if self.timed_out { "timed out".to_owned() } else { self.status.to_string() }
    }

    /// A sentence that describes the check's failure.
    pub fn headline(&self) -> String {
        let exit = self.exit_code.map(|code| format!(" with exit code {code}")).unwrap_or_default();
        let base = match self.fails_on_base {
            Some(true) => " It fails on the base too, so the change may not be to blame.",
            Some(false) => " It passes on the base.",
            None => "",
        };
        format!("The check `{}` {}{exit}.{base}", self.command, self.verdict())
    }

    /// The last lines of the output, where programs say what went wrong.
    pub fn end_of_output(&self) -> &str {
        crate::text::last_lines(&self.output, 2000)
    }
}

impl Checks {
    pub fn parse(text: &str) -> Result<Self, ValidationErrors> {
        serde_json::from_str(text).map_err(|error| ValidationErrors::one("", error.to_string()))
    }

    pub fn failed(&self) -> impl Iterator<Item = &CheckRun> {
        self.checks.iter().filter(|check| check.has_failed())
    }

    pub fn any_ran(&self) -> bool {
        self.checks.iter().any(|check| check.status != CheckStatus::Skipped)
    }
}
