//! What running the checks showed about a change's tests, and the sentences that report it to people and agents.

use std::{fmt, ops::Add};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Evidence {
    pub new_tests: NewTests,
    /// Without the change the new tests only failed to compile or load.
    pub new_tests_fail_to_build: bool,
    pub old_tests: OldTests,
    pub tests_before: Option<TestCounts>,
    pub tests_after: Option<TestCounts>,
    /// A sentence for each reason that something is unknown.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NewTests {
    FailWithoutChange,
    PassWithoutChange,
    None,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OldTests {
    Untouched,
    PassWithChange,
    FailWithChange,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct TestCounts {
    pub passed: u32,
    pub failed: u32,
    pub skipped: u32,
}

impl TestCounts {
    /// The tests that were not skipped.
    pub fn ran(self) -> u32 {
        self.passed.saturating_add(self.failed)
    }
}

impl Add for TestCounts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            passed: self.passed.saturating_add(other.passed),
            failed: self.failed.saturating_add(other.failed),
            skipped: self.skipped.saturating_add(other.skipped),
        }
    }
}

impl fmt::Display for TestCounts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped)
    }
}

impl Evidence {
    /// The signs that tests were weakened, which a person must see before a merge.
    pub fn concerns(&self) -> Vec<String> {
        let mut concerns = Vec::new();
        if self.old_tests == OldTests::FailWithChange {
            concerns.push("Existing tests fail with this change: it passes only because it edits them.".to_owned());
        }
        match (self.tests_before, self.tests_after) {
            (Some(before), Some(after)) => {
                if after.ran() < before.ran() {
                    concerns.push(format!("Fewer tests run: {} before, {} after.", before.ran(), after.ran()));
                }
                if after.skipped > before.skipped {
                    concerns
                        .push(format!("More tests are skipped: {} before, {} after.", before.skipped, after.skipped));
                }
            }
            (Some(before), None) if before.ran() > 0 => {
                concerns.push(format!("The checks report {} tests on the base, and none after.", before.ran()));
            }
            _ => {}
        }
        concerns
    }

    /// The concerns, and then the findings.
    pub fn sentences(&self) -> Vec<String> {
        [self.concerns(), self.findings()].concat()
    }

    pub fn findings(&self) -> Vec<String> {
        let new_tests = match self.new_tests {
            NewTests::FailWithoutChange if self.new_tests_fail_to_build => {
                "New tests: fail without the change, but only because they do not compile or load."
            }
            NewTests::FailWithoutChange => "New tests: fail without the change.",
            NewTests::PassWithoutChange => "New tests: pass without the change, so they do not show that it is needed.",
            NewTests::None => "New tests: none.",
            NewTests::Unknown => "New tests: unknown.",
        };
        let old_tests = match self.old_tests {
            OldTests::Untouched => "Old tests: untouched.",
            OldTests::PassWithChange => "Old tests: edited, and their earlier versions pass with the change.",
            OldTests::FailWithChange => "Old tests: edited, and their earlier versions fail with the change.",
            OldTests::Unknown => "Old tests: unknown.",
        };
        let counts = |counts: Option<TestCounts>| counts.map_or("unknown".to_owned(), |counts| counts.to_string());
        let before = format!("Tests before: {}.", counts(self.tests_before));
        let after = format!("Tests after: {}.", counts(self.tests_after));
        [new_tests.to_owned(), old_tests.to_owned(), before, after].into_iter().chain(self.notes.clone()).collect()
    }
}
