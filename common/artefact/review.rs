//! `review.json`: a verdict, with evidence for each acceptance criterion.

use serde::Serialize;

use super::{Faults, json};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Review {
    pub verdict: Verdict,
    pub criteria: Vec<Criterion>,
    pub findings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Approve,
    Revise,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Criterion {
    pub criterion: String,
    pub met: bool,
    pub evidence: String,
}

impl Review {
    pub fn parse(text: &str) -> Result<Self, Faults> {
        json::read(text, |root, faults| {
            let verdict = match root.field("verdict").value.as_str() {
                Some("approve") => Verdict::Approve,
                Some("revise") => Verdict::Revise,
                _ => {
                    faults.add("verdict", "must be \"approve\" or \"revise\"");
                    Verdict::Approve
                }
            };
            let items = root.field("criteria").items(faults);
            let criteria = items.iter().map(|item| {
                let met = item.field("met");
                if !met.value.is_boolean() {
                    faults.add(&met.place, "must be true or false");
                }
                Criterion {
                    criterion: item.field("criterion").text(faults),
                    met: met.value.as_bool().unwrap_or_default(),
                    evidence: item.field("evidence").text(faults),
                }
            });
            let criteria = criteria.collect();
            let review = Self { verdict, criteria, findings: root.field("findings").remarks(faults) };
            match review.verdict {
                Verdict::Approve => root.field("criteria").require_items(faults, "needs at least one, with evidence"),
                Verdict::Revise if review.objections().is_empty() => {
                    faults.add("findings", "\"revise\" needs a finding or an unmet criterion");
                }
                Verdict::Revise => {}
            }
            review
        })
    }

    /// An approval with an unmet criterion is none.
    pub fn approves(&self) -> bool {
        self.verdict == Verdict::Approve && self.criteria.iter().all(|criterion| criterion.met)
    }

    /// The unmet criteria, then the findings.
    pub fn objections(&self) -> Vec<String> {
        let unmet = self.criteria.iter().filter(|criterion| !criterion.met);
        let unmet = unmet.map(|Criterion { criterion, evidence, .. }| format!("Not met: {criterion} ({evidence})"));
        unmet.chain(self.findings.iter().cloned()).collect()
    }
}
