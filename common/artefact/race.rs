//! What the two phases that decide a race hand back.

use serde::{Deserialize, Serialize};

use super::{ValidationErrors, json};

/// How the candidates fared on each other's new tests. Drover's worker writes this file.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct RaceTests {
    pub runs: Vec<RivalRun>,
    /// A sentence for each candidate whose tests could not be run on all the others.
    pub notes: Vec<String>,
}

/// The checks, on one candidate's commit with another's test files.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct RivalRun {
    pub candidate: u32,
    pub tests_of: u32,
    pub passed: bool,
}

/// The judging agent's choice.
#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    pub winner: u32,
    pub reason: String,
}

impl RaceTests {
    pub fn parse(text: &str) -> Result<Self, ValidationErrors> {
        serde_json::from_str(text).map_err(|error| ValidationErrors::one("", error.to_string()))
    }
}

impl Judgement {
    pub fn parse(text: &str) -> Result<Self, ValidationErrors> {
        json::read(text, |root, faults| {
            // Models put numbers in quotes as often as not.
            let given = root.field("winner").value;
            let winner = given.as_str().unwrap_or(&given.to_string()).trim().parse().unwrap_or_else(|_| {
                faults.add("winner", "must be a candidate's number");
                0
            });
            Self { winner, reason: root.field("reason").text(faults) }
        })
    }
}
