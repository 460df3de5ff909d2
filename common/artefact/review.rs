//! `review.json`: a verdict, with evidence for each acceptance criterion.

use serde::Serialize;

use super::{ValidationErrors, json};

/// Two words match if this many of their first letters are the same. Shorter words are ignored.
const STEM: usize = 4;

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
    /// Empty if the verdict names its criterion only by its text.
    pub id: String,
    pub criterion: String,
    pub met: bool,
    pub evidence: String,
}

/// The id of the acceptance criterion at `position` in the task's list.
pub fn criterion_id(position: usize) -> String {
    format!("C{}", position + 1)
}

impl Criterion {
    /// The position in `criteria` of the one that this verdict names, by its id or by its text.
    pub fn position_in(&self, criteria: &[String]) -> Option<usize> {
        // Case, punctuation and Markdown often change when a model quotes.
        let words = |text: &str| -> Vec<String> {
            text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
        };
        let named = words(&self.criterion);
        let has_id = |id: &str| (0..criteria.len()).find(|at| criterion_id(*at).eq_ignore_ascii_case(id));
        // A model may put a criterion in its own words, but one with no word in common is another criterion.
        let stems = |words: &[String]| -> Vec<String> {
            words
                .iter()
                .filter(|word| word.chars().count() >= STEM)
                .map(|word| word.chars().take(STEM).collect())
                .collect()
        };
        let is_about = |at: &usize| {
            let (given, real) = (stems(&named), stems(&words(&criteria[*at])));
            given.is_empty() || real.is_empty() || given.iter().any(|stem| real.contains(stem))
        };
        has_id(&self.id)
            .filter(is_about)
            .or_else(|| criteria.iter().position(|text| text.trim() == self.criterion))
            .or_else(|| criteria.iter().position(|text| !named.is_empty() && words(text) == named))
            .or_else(|| has_id(named.first()?))
    }
}

impl Review {
    pub fn parse(text: &str) -> Result<Self, ValidationErrors> {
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
                let (id, text) = (item.field("id").optional_text(faults), item.field("criterion"));
                Criterion {
                    criterion: if id.is_empty() { text.text(faults) } else { text.optional_text(faults) },
                    id,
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

    /// Whether the review approves the change. An "approve" verdict with an unmet criterion does not count.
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
