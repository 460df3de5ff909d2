//! Judges what a job hands back. A phase advances on what is found here, never on the job's own word.

use std::collections::HashSet;

use drover::{
    artefact::{self, CheckRun, Checks, Faults, Plan, Prd, Review},
    limits,
    settings::PhaseKind,
    text, v1,
};
use sha2::{Digest, Sha256};

use super::{
    Artefacts, Facts, Task, protection,
    task::{Change, Phase},
};

const FILES_NAMED: usize = 50;

pub struct Evidence {
    pub artefacts: Artefacts,
    pub finding: Finding,
}

pub enum Finding {
    Nothing,
    Questions(Vec<String>),
    Committed(Change),
    ChecksPassed { any_ran: bool },
    ChecksFailed { summary: String, output: String },
    Objections(String),
    Pushed,
}

/// The artefacts that a phase must hand on.
pub fn outputs(phase: &Phase) -> Vec<String> {
    match phase.kind {
        PhaseKind::Refine => vec![artefact::PRD.into()],
        PhaseKind::Plan => vec![artefact::PLAN.into(), artefact::CONTEXT.into()],
        PhaseKind::Notes => vec![format!("plan/{}.md", phase.name)],
        PhaseKind::Checks if phase.name == "verify" => vec![artefact::CHECKS.into()],
        PhaseKind::Checks | PhaseKind::Review => vec![format!("review/{}.json", phase.name)],
        PhaseKind::Implement | PhaseKind::Edit | PhaseKind::Deliver => Vec::new(),
    }
}

/// The error is for the agent's next try, and for people.
pub fn judge(task: &Task, facts: Facts, result: &v1::JobResult) -> Result<Evidence, String> {
    let (phase, stored) = (task.phase(), facts.artefacts);
    if phase.reuse {
        return Ok(Evidence { artefacts: Artefacts::new(), finding: Finding::Nothing });
    }
    let names = outputs(phase);
    let mut artefacts = read_outputs(&names, &result.artefacts)?;
    let finding = match phase.kind {
        PhaseKind::Refine | PhaseKind::Plan | PhaseKind::Notes => match open_questions(phase, &artefacts)? {
            questions if questions.is_empty() => Finding::Nothing,
            questions => Finding::Questions(questions),
        },
        PhaseKind::Implement | PhaseKind::Edit => {
            let committed = result.committed.as_ref().ok_or("the worker reported no commit")?;
            let diff = String::from_utf8_lossy(&committed.diff);
            artefacts.insert(artefact::DIFF.into(), text::cut(&diff, limits::DIFF + limits::MESSAGE).into_owned());
            Finding::Committed(Change {
                protected: protection::find(facts.settings, committed),
                ..measure(task, stored, committed)?
            })
        }
        PhaseKind::Checks => {
            let checks = parse(&names[0], &artefacts, Checks::parse)?;
            require_commit(task, &checks.commit)?;
            judge_checks(&checks)
        }
        PhaseKind::Review => {
            require_commit(task, &result.commit)?;
            let criteria = if phase.name == "review" { criteria(stored) } else { Vec::new() };
            judge_review(&parse(&names[0], &artefacts, Review::parse)?, &criteria)?
        }
        PhaseKind::Deliver => require_commit(task, &result.commit).map(|()| Finding::Pushed)?,
    };
    Ok(Evidence { artefacts, finding })
}

/// Whether a restart may keep what `phase` made.
pub fn is_reusable(phase: &Phase, stored: &Artefacts, plan_given: bool) -> bool {
    match outputs(phase).iter().all(|name| stored.contains_key(name)) {
        _ if !phase.kind.plans() => false,
        true => open_questions(phase, stored).is_ok_and(|questions| questions.is_empty()),
        false => plan_given,
    }
}

/// What review must give a verdict on.
pub fn criteria(stored: &Artefacts) -> Vec<String> {
    let from_plan = || parse(artefact::CONTEXT, stored, Plan::parse).map(|plan| plan.criteria().cloned().collect());
    let mut criteria =
        parse(artefact::PRD, stored, Prd::parse).map(|prd| prd.acceptance).or_else(|_| from_plan()).unwrap_or_default();
    let mut seen = HashSet::new();
    criteria.retain(|criterion| seen.insert(criterion.clone()));
    criteria
}

pub fn plan_digest(artefacts: &Artefacts) -> String {
    let mut digest = Sha256::new();
    for (name, content) in artefacts.iter().filter(|(name, _)| name.starts_with("plan/")) {
        digest.update(format!("{name}\0{content}\0"));
    }
    hex::encode(&digest.finalize()[..8])
}

fn read_outputs(names: &[String], handed: &[v1::Artefact]) -> Result<Artefacts, String> {
    let read = |name: &String| {
        let found = handed.iter().find(|artefact| artefact.name == *name);
        let content = &found.ok_or_else(|| format!("{name} is missing: it was not written"))?.content;
        if content.len() > limits::ARTEFACT {
            return Err(format!("{name} is over the limit of {}", limits::display(limits::ARTEFACT)));
        }
        let text = text::decode(content).map_err(|error| format!("{name}: {error}"))?;
        match text.trim() {
            "" => Err(format!("{name} is empty")),
            _ if name.ends_with(".json") => Ok((name.clone(), artefact::without_fence(&text).to_owned())),
            _ => Ok((name.clone(), text)),
        }
    };
    let (read, faults): (Vec<_>, Vec<_>) = names.iter().map(read).partition(Result::is_ok);
    match faults.as_slice() {
        [] => read.into_iter().collect(),
        _ => Err(faults.into_iter().filter_map(Result::err).collect::<Vec<_>>().join("\n")),
    }
}

fn parse<T>(name: &str, artefacts: &Artefacts, parser: fn(&str) -> Result<T, Faults>) -> Result<T, String> {
    parser(artefacts.get(name).map_or("", String::as_str)).map_err(|faults| format!("{name} is invalid:\n{faults}"))
}

fn open_questions(phase: &Phase, artefacts: &Artefacts) -> Result<Vec<String>, String> {
    Ok(match phase.kind {
        PhaseKind::Refine => parse(artefact::PRD, artefacts, Prd::parse)?.open_questions,
        PhaseKind::Plan => parse(artefact::CONTEXT, artefacts, Plan::parse)?.open_questions,
        _ => Vec::new(),
    })
}

fn require_commit(task: &Task, commit: &str) -> Result<(), String> {
    match commit == task.commit() {
        true => Ok(()),
        false => Err(format!("the job worked on commit '{commit:.64}', but the task is at {}", task.commit())),
    }
}

fn measure(task: &Task, stored: &Artefacts, committed: &v1::Committed) -> Result<Change, String> {
    let is_stored = task.work.checkpoint.as_ref().is_some_and(|checkpoint| {
        checkpoint.commit == committed.commit && checkpoint.base_commit == committed.base_commit
    });
    let is_empty = committed.commit == committed.base_commit && committed.files.is_empty();
    if !is_stored && !is_empty {
        return Err("the commit's checkpoint was not stored, so no other worker could go on from it".into());
    }
    let plan = parse(artefact::CONTEXT, stored, Plan::parse).ok().filter(|plan| !plan.files.is_empty());
    let named = |keep: &dyn Fn(&v1::ChangedFile) -> bool| {
        let files = committed.files.iter().filter(|file| keep(file)).take(FILES_NAMED);
        files.map(|file| text::printable(&file.path).into_owned()).collect()
    };
    let total = |count: fn(&v1::ChangedFile) -> i32| committed.files.iter().map(count).fold(0, i32::saturating_add);
    Ok(Change {
        base_commit: committed.base_commit.clone(),
        commit: committed.commit.clone(),
        files_changed: total(|_| 1),
        insertions: total(|file| file.insertions),
        deletions: total(|file| file.deletions),
        unplanned_files: named(&|file| plan.as_ref().is_some_and(|plan| !plan.lists(&file.path))),
        edited_tests: named(&|file| file.action() != v1::FileAction::Added && is_test(&file.path)),
        protected: None,
    })
}

/// By the naming habits of the common languages: `tests/a.rs`, `test_a.py`, `a_test.go`, `a.spec.ts`, `ATest.java`.
fn is_test(path: &str) -> bool {
    const WORDS: [&str; 7] = ["test", "tests", "spec", "specs", "e2e", "testdata", "conftest"];
    let mut words = path.split(['/', '.', '_', '-']);
    words.any(|word| WORDS.contains(&&*word.to_lowercase()) || word.ends_with("Test") || word.ends_with("Tests"))
}

fn judge_checks(checks: &Checks) -> Finding {
    let headline = |check: &CheckRun| {
        let exit = check.exit_code.map(|code| format!(" with exit code {code}")).unwrap_or_default();
        let base = match check.fails_on_base {
            Some(true) => " It fails on the base too, so the change may not be to blame.",
            Some(false) => " It passes on the base.",
            None => "",
        };
        text::printable(&format!("The check `{}` failed{exit}.{base}", check.command)).into_owned()
    };
    let with_output = |check: &CheckRun| format!("{}\n{}", headline(check), text::printable(&check.output));
    match checks.failed().next() {
        None => Finding::ChecksPassed { any_ran: checks.any_ran() },
        Some(_) => Finding::ChecksFailed {
            summary: checks.failed().map(headline).collect::<Vec<_>>().join("\n"),
            output: checks.failed().map(with_output).collect::<Vec<_>>().join("\n\n"),
        },
    }
}

fn judge_review(review: &Review, criteria: &[String]) -> Result<Finding, String> {
    if !review.approves() {
        let list: Vec<String> = review.objections().iter().map(|objection| format!("- {objection}")).collect();
        return Ok(Finding::Objections(text::cut(&list.join("\n"), limits::REPLY).into_owned()));
    }
    // Counted, not matched by text, because a model rewords what it quotes.
    let judged: HashSet<&str> = review.criteria.iter().map(|criterion| criterion.criterion.as_str()).collect();
    if judged.len() < criteria.len() {
        let missing = criteria.iter().filter(|criterion| !judged.contains(criterion.as_str()));
        let missing: String = missing.map(|criterion| format!("\n- {criterion}")).collect();
        return Err(format!("the review approves without a verdict on every acceptance criterion. Missing:{missing}"));
    }
    Ok(Finding::Nothing)
}

#[cfg(test)]
mod tests {
    use super::is_test;

    #[test]
    fn tests_are_known_by_their_names() {
        let tests = ["tests/a.rs", "test_a.py", "pkg/a_test.go", "src/a.spec.ts", "ATest.java", "__tests__/a.js"];
        assert!(tests.into_iter().all(is_test));
        assert!(!["src/contest.rs", "latest.md", "specification.txt"].into_iter().any(is_test));
    }
}
