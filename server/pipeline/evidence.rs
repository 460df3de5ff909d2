//! Judges what a job hands back. A phase advances on what is found here, never on the job's own word.

use std::collections::HashSet;

use drover::{
    artefact::{self, CheckRun, Checks, Judgement, Plan, Prd, RaceTests, Review},
    limits,
    paths::is_test,
    settings::PhaseKind,
    text, v1,
};
use sha2::{Digest, Sha256};

use super::{Context, clean_text, protection};
use crate::server::model::{
    Artefacts, Change, CommitId, Phase, Task,
    artefacts::{criteria, outputs, parse},
    name_candidates,
};

const FILES_NAMED: usize = 50;
/// The worker cuts a diff at its limit, and then adds a mark for each file that it left out.
const LARGEST_DIFF: usize = 2 * limits::DIFF + limits::MESSAGE;

/// What a job that succeeded has handed back.
pub struct Verdict {
    pub artefacts: Artefacts,
    /// The diff of a new commit, as git wrote it.
    pub diff: Option<Vec<u8>>,
    pub finding: Finding,
}

pub enum Finding {
    Nothing,
    Questions(Vec<String>),
    /// Holds the change, and the agent's question if it asked one.
    Committed(Change, Option<String>),
    ChecksPassed {
        any_ran: bool,
        evidence: Option<artefact::Evidence>,
    },
    /// `is_hopeless` means that a check hangs on the base too, which no revision would fix.
    ChecksFailed {
        summary: String,
        output: String,
        is_hopeless: bool,
    },
    Objections(String),
    Pushed,
    RivalsTested(RaceTests),
    Judged(Judgement),
}

/// Validates a successful job's result. The error is shown to people, and to the agent on its next try.
pub fn judge(task: &Task, context: Context, result: &v1::JobResult) -> Result<Verdict, String> {
    let (phase, stored) = (task.phase(), context.artefacts);
    let is_hand_back = task.work.hand_back.is_some();
    if phase.reuse && !is_hand_back {
        return Ok(Verdict { artefacts: Artefacts::new(), diff: None, finding: Finding::Nothing });
    }
    let (kind, names) = if is_hand_back { (PhaseKind::Implement, Vec::new()) } else { (phase.kind, outputs(phase)) };
    let mut artefacts = read_outputs(&names, &result.artefacts)?;
    let mut diff = None;
    let finding = match kind {
        PhaseKind::Refine | PhaseKind::Plan | PhaseKind::Notes => match open_questions(phase, &artefacts)? {
            questions if questions.is_empty() => Finding::Nothing,
            questions => Finding::Questions(questions),
        },
        PhaseKind::Implement | PhaseKind::Edit => {
            let committed = result.committed.as_ref().ok_or("the worker reported no commit")?;
            diff = Some(within_limit(&committed.diff));
            let protected = protection::find(context.settings, committed);
            Finding::Committed(Change { protected, ..measure(task, stored, committed)? }, question(result))
        }
        PhaseKind::Checks => {
            let checks = parse(&names[0], &artefacts, Checks::parse)?;
            require_commit(task, &checks.commit)?;
            judge_checks(checks, task.work.change.as_ref().map_or(&[], |change| &change.ignored_files))
        }
        PhaseKind::Review => {
            require_commit(task, &result.commit)?;
            let criteria = if phase.name == "review" { criteria(stored) } else { Vec::new() };
            let review = name_criteria(parse(&names[0], &artefacts, Review::parse)?, &criteria)?;
            if !criteria.is_empty() {
                // People then read the task's own criteria, whatever words the reviewer used for them.
                artefacts.insert(names[0].clone(), format!("{:#}\n", serde_json::json!(review)));
            }
            judge_review(&review)
        }
        PhaseKind::Deliver => require_commit(task, &result.commit).map(|()| Finding::Pushed)?,
        PhaseKind::RaceTests => Finding::RivalsTested(parse(&names[0], &artefacts, RaceTests::parse)?),
        PhaseKind::RaceJudge => Finding::Judged(require_rival(task, parse(&names[0], &artefacts, Judgement::parse)?)?),
    };
    Ok(Verdict { artefacts, diff, finding })
}

pub fn within_limit(diff: &[u8]) -> Vec<u8> {
    diff[..diff.len().min(LARGEST_DIFF)].to_vec()
}

/// Whether a restart may keep what `phase` made.
pub fn is_reusable(phase: &Phase, stored: &Artefacts, plan_given: bool) -> bool {
    match outputs(phase).iter().all(|name| stored.contains_key(name)) {
        _ if !phase.kind.plans() => false,
        true => open_questions(phase, stored).is_ok_and(|questions| questions.is_empty()),
        false => plan_given,
    }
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

fn open_questions(phase: &Phase, artefacts: &Artefacts) -> Result<Vec<String>, String> {
    Ok(match phase.kind {
        PhaseKind::Refine => parse(artefact::PRD, artefacts, Prd::parse)?.open_questions,
        PhaseKind::Plan => parse(artefact::CONTEXT, artefacts, Plan::parse)?.open_questions,
        _ => Vec::new(),
    })
}

fn question(result: &v1::JobResult) -> Option<String> {
    let written = result.artefacts.iter().find(|written| written.name == artefact::QUESTION)?;
    Some(clean_text(&String::from_utf8_lossy(&written.content))).filter(|question| !question.is_empty())
}

fn require_commit(task: &Task, commit: &str) -> Result<(), String> {
    let expected = CommitId::or_empty(task.commit());
    match commit == expected {
        true => Ok(()),
        false => Err(format!("the job worked on commit '{commit:.64}', but the task is at {expected}")),
    }
}

fn require_rival(task: &Task, judgement: Judgement) -> Result<Judgement, String> {
    let rivals: Vec<u32> = task.rivals().iter().map(|rival| rival.number).collect();
    match rivals.contains(&judgement.winner) {
        true => Ok(judgement),
        false => Err(format!("the winner must be one of {}, not {}", name_candidates(&rivals), judgement.winner)),
    }
}

fn measure(task: &Task, stored: &Artefacts, committed: &v1::Committed) -> Result<Change, String> {
    let commits = CommitId::new(&committed.base_commit).zip(CommitId::new(&committed.commit));
    let (base_commit, commit) = commits.ok_or("the worker reported no commit")?;
    let is_stored = task.newest_checkpoint().is_some_and(|it| it.commit == commit && it.base_commit == base_commit);
    let is_empty = commit == base_commit && committed.files.is_empty();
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
        base_commit,
        commit,
        files_changed: total(|_| 1),
        insertions: total(|file| file.insertions),
        deletions: total(|file| file.deletions),
        unplanned_files: named(&|file| plan.as_ref().is_some_and(|plan| !plan.lists(&file.path))),
        edited_tests: named(&edits_test),
        protected: None,
        ignored_files: committed.ignored_files.iter().take(FILES_NAMED).map(|path| clean_text(path)).collect(),
    })
}

fn edits_test(file: &v1::ChangedFile) -> bool {
    match file.action() {
        v1::FileAction::Added => false,
        v1::FileAction::Renamed => is_test(&file.old_path) && !(file.keeps_old_lines && is_test(&file.path)),
        _ => is_test(&file.path) && !file.keeps_old_lines,
    }
}

fn judge_checks(checks: Checks, ignored_files: &[String]) -> Finding {
    if checks.failed().next().is_none() {
        return Finding::ChecksPassed { any_ran: checks.any_ran(), evidence: checks.evidence };
    }
    let ignored = (!ignored_files.is_empty()).then(|| {
        format!(
            "The checks ran on the commit alone. Git ignores these files of the working directory, so the commit \
             lacks them: {}. If the change needs one, make .gitignore stop ignoring it, or have setup generate it.",
            ignored_files.join(", ")
        )
    });
    let describe = |output: fn(&CheckRun) -> &str| {
        let failures = checks.failed().map(|check| format!("{}\n{}", check.headline(), output(check).trim_end()));
        text::printable(failures.chain(ignored.clone()).collect::<Vec<_>>().join("\n\n").trim_end()).into_owned()
    };
    Finding::ChecksFailed {
        summary: clean_text(&describe(CheckRun::end_of_output)),
        output: describe(|check| &check.output),
        is_hopeless: checks.failed().any(|check| check.timed_out && check.fails_on_base == Some(true)),
    }
}

/// Gives each verdict the id and the text of the criterion that it names. An approval must cover every criterion.
fn name_criteria(mut review: Review, criteria: &[String]) -> Result<Review, String> {
    if criteria.is_empty() {
        return Ok(review);
    }
    let (mut faults, mut judged) = (Vec::new(), HashSet::new());
    for verdict in &mut review.criteria {
        match verdict.position_in(criteria) {
            Some(position) => {
                judged.insert(position);
                (verdict.id, verdict.criterion) = (artefact::criterion_id(position), criteria[position].clone());
            }
            None => {
                let named = format!("{} {}", verdict.id, verdict.criterion);
                faults.push(format!("the verdict on \"{}\" names none of the acceptance criteria", named.trim()));
            }
        }
    }
    if review.approves() || !faults.is_empty() {
        let missing = criteria.iter().enumerate().filter(|(position, _)| !judged.contains(position));
        faults.extend(missing.map(|(at, text)| format!("{} has no verdict: {text}", artefact::criterion_id(at))));
    }
    match faults.is_empty() {
        true => Ok(review),
        false => {
            Err(format!("the review must give a verdict on each criterion, by its id:\n- {}", faults.join("\n- ")))
        }
    }
}

fn judge_review(review: &Review) -> Finding {
    if review.approves() {
        return Finding::Nothing;
    }
    let list: Vec<String> = review.objections().iter().map(|objection| format!("- {objection}")).collect();
    Finding::Objections(text::cut(&list.join("\n"), limits::REPLY).into_owned())
}
