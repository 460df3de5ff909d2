//! The files that phases hand to one another, and what can be read from them.

use std::collections::{BTreeMap, HashSet};

use drover::{
    artefact::{self, CheckRun, Checks, Plan, Prd, ValidationErrors},
    settings::PhaseKind,
};

use super::{Phase, Task};

/// The text of a task's artefacts, by name. Those that are not `artefact::is_text` are left out.
pub type Artefacts = BTreeMap<String, String>;

/// The artefacts that a phase must hand on.
pub fn outputs(phase: &Phase) -> Vec<String> {
    match phase.kind {
        PhaseKind::Refine => vec![artefact::PRD.into()],
        PhaseKind::Plan => vec![artefact::PLAN.into(), artefact::CONTEXT.into()],
        PhaseKind::Notes => vec![format!("plan/{}.md", phase.name)],
        PhaseKind::Checks if phase.name == "verify" => vec![artefact::CHECKS.into()],
        PhaseKind::Checks | PhaseKind::Review | PhaseKind::RaceTests | PhaseKind::RaceJudge => {
            vec![format!("review/{}.json", phase.name)]
        }
        PhaseKind::Implement | PhaseKind::Edit | PhaseKind::Deliver => Vec::new(),
    }
}

/// The artefacts that a job of the phase may hand on.
pub fn possible_outputs(phase: &Phase) -> Vec<String> {
    let optional = [artefact::QUESTION, artefact::DESCRIPTION].map(String::from);
    outputs(phase).into_iter().chain(optional.into_iter().filter(|_| phase.kind == PhaseKind::Implement)).collect()
}

/// Returns the acceptance criteria, on each of which the review must give a verdict.
pub fn criteria(stored: &Artefacts) -> Vec<String> {
    let from_plan = || parse(artefact::CONTEXT, stored, Plan::parse).map(|plan| plan.criteria().cloned().collect());
    let mut criteria =
        parse(artefact::PRD, stored, Prd::parse).map(|prd| prd.acceptance).or_else(|_| from_plan()).unwrap_or_default();
    let mut seen = HashSet::new();
    criteria.retain(|criterion| seen.insert(criterion.clone()));
    criteria
}

/// Returns the results that the task's check phases have reported for its newest commit.
pub fn check_runs(task: &Task, stored: &Artefacts) -> Vec<CheckRun> {
    let names = task.phases.iter().filter(|phase| phase.kind == PhaseKind::Checks).flat_map(outputs);
    names.filter_map(|name| parse(&name, stored, Checks::parse).ok()).flat_map(|report| report.checks).collect()
}

pub fn parse<T>(
    name: &str,
    artefacts: &Artefacts,
    parser: fn(&str) -> Result<T, ValidationErrors>,
) -> Result<T, String> {
    parser(artefacts.get(name).map_or("", String::as_str)).map_err(|faults| format!("{name} is invalid:\n{faults}"))
}
