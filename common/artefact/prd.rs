//! `prd.json`: what a task is to achieve.

use serde::Serialize;

use super::{ValidationErrors, json};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Prd {
    pub problem: String,
    pub acceptance: Vec<String>,
    pub open_questions: Vec<String>,
}

impl Prd {
    pub fn parse(text: &str) -> Result<Self, ValidationErrors> {
        json::read(text, |root, faults| {
            let prd = Self {
                problem: root.field("problem").text(faults),
                acceptance: root.field("acceptance").texts(faults),
                open_questions: root.field("open_questions").remarks(faults),
            };
            // With open questions the criteria may be missing, since they can depend on the answers.
            if prd.open_questions.is_empty() {
                root.field("acceptance").require_items(faults, "needs at least one criterion");
            }
            prd
        })
    }
}
