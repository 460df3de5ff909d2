//! `checks.json`: what the project's checks said of one commit. A worker writes it, never an agent.

use serde::{Deserialize, Serialize};

use super::Faults;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Checks {
    pub commit: String,
    pub checks: Vec<CheckRun>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct CheckRun {
    pub command: String,
    pub status: CheckStatus,
    /// Of the last run. Absent when the check was skipped, or ended by a signal or the timeout.
    pub exit_code: Option<i32>,
    pub seconds: f64,
    /// The head and tail of the output of the last run that failed.
    pub output: String,
    /// Absent unless the check was also run on the base commit.
    pub fails_on_base: Option<bool>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CheckStatus {
    Passed,
    /// Failed, then passed when run again.
    Flaky,
    Failed,
    /// No changed file matches its paths.
    Skipped,
}

impl Checks {
    pub fn parse(text: &str) -> Result<Self, Faults> {
        serde_json::from_str(text).map_err(|error| Faults::one("", error.to_string()))
    }

    pub fn failed(&self) -> impl Iterator<Item = &CheckRun> {
        self.checks.iter().filter(|check| check.status == CheckStatus::Failed)
    }

    pub fn any_ran(&self) -> bool {
        self.checks.iter().any(|check| check.status != CheckStatus::Skipped)
    }
}
