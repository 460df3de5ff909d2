//! The pull request's title and body, and the comments on each revision. The body leads with what a reviewer must look
//! at, and keeps the agent's claims apart from drover's evidence.

use drover::{
    artefact::{self, CheckRun, Description, Plan, Prd, Review},
    references::defuse,
    settings::PhaseKind,
};

use super::{
    comment, cost,
    escape::{code, document, fenced, inline, prose},
    fit, marker,
};
use crate::server::model::{Artefacts, Change, CommitId, HandedBack, Pull, Task, artefacts};

const LAST_WORDS_SHOWN: usize = 4000;
const RISKS_SHOWN: usize = 10;

pub fn pull_title(task: &Task, artefacts: &Artefacts) -> String {
    let written = artefacts.get(artefact::DESCRIPTION).and_then(|text| Description::parse(text).title);
    defuse(written.as_ref().unwrap_or(&task.title))
}

pub fn pull_body(task: &Task, change: &Change, artefacts: &Artefacts, task_body: &str) -> String {
    let reviews = task.phases.iter().filter(|phase| phase.kind == PhaseKind::Review).flat_map(artefacts::outputs);
    let reviews: Vec<Review> = reviews.filter_map(|name| Review::parse(artefacts.get(&name)?).ok()).collect();
    let checks = artefacts::check_runs(task, artefacts);
    let sentences = |of: fn(&artefact::Evidence) -> Vec<String>| {
        task.work.evidence.iter().flat_map(of).map(|sentence| format!("- {}\n", inline(&sentence))).collect::<String>()
    };
    let problem = artefacts.get(artefact::PRD).and_then(|text| Prd::parse(text).ok()).map(|prd| prd.problem);
    let problem = problem.as_deref().or(Some(task_body).filter(|body| !body.trim().is_empty())).unwrap_or(&task.title);
    let paths = |paths: &[String]| paths.iter().map(|path| format!("- {}\n", code(path))).collect::<String>();
    let findings = reviews.iter().flat_map(|review| &review.findings).map(|finding| format!("- {}\n", inline(finding)));

    // What must survive a cut comes first.
    let closes = match &task.issue {
        Some(issue) if issue.is_on_forge() => format!("Closes {}\n\n", issue.name()),
        Some(issue) => format!("Resolves [{}]({})\n\n", issue.name(), issue.url),
        None => String::new(),
    };
    let mut body = format!(
        "{}\n{closes}Asked for by {} · drover task {}, round {} · cost {}\n",
        marker(task, "pull"),
        code(&task.author),
        task.id,
        task.round,
        cost(task),
    );
    if let Some(HandedBack { author, commit }) = &task.work.handed_back {
        body += &format!("\n{} took the task over, and handed back {commit}.\n", code(author));
    }
    let pictures = task.files(artefact::PICTURES).map(|name| picture_item(name, None));
    let sections = [
        ("⚠️ Tests may have been weakened", sentences(artefact::Evidence::concerns)),
        ("Existing tests that were edited or removed", paths(&change.edited_tests)),
        ("Protected files, as a person approved them", change.protected.iter().map(|it| paths(&it.files)).collect()),
        ("Changed outside the plan", paths(&change.unplanned_files)),
        ("Risks that the plan names", risks_section(artefacts)),
        ("What changed, in the agent's words", account_section(task, artefacts)),
        ("Pictures from the agent", pictures.collect()),
        ("Problem", prose(problem)),
        ("Checks", checks_section(&checks, &change.commit)),
        ("Evidence", sentences(artefact::Evidence::findings)),
        ("The race", super::race::race_section(task)),
        ("Acceptance criteria", criteria_section(&reviews, &artefacts::criteria(artefacts))),
        ("Notes from review", findings.collect()),
        ("Output of the checks", checks.iter().filter_map(folded_output).collect()),
    ];
    for (title, content) in sections.iter().filter(|(_, content)| !content.is_empty()) {
        body += &format!("\n## {title}\n\n{}\n", content.trim_end());
    }
    fit(body)
}

/// A picture's line in the body. The line gets its link once the pull request exists.
pub fn picture_item(artefact_name: &str, url: Option<&str>) -> String {
    let name = code(artefact_name);
    url.map_or_else(|| format!("- {name}\n"), |url| format!("- [{name}](<{url}>)\n"))
}

fn risks_section(artefacts: &Artefacts) -> String {
    let risks = artefacts::parse(artefact::CONTEXT, artefacts, Plan::parse).map(|plan| plan.risks).unwrap_or_default();
    let item = |it: &artefact::Risk| match it.mitigation.as_str() {
        "" => format!("- {}\n", inline(&it.risk)),
        mitigation => format!("- {} Mitigation: {}\n", inline(&it.risk), inline(mitigation)),
    };
    risks.iter().take(RISKS_SHOWN).map(item).collect()
}

/// The whole account is a quotation, so that none of it can pass for drover's own words.
fn account_section(task: &Task, artefacts: &Artefacts) -> String {
    let summary = artefacts.get(artefact::DESCRIPTION).map(|text| document(Description::parse(text).summary));
    let summary: String = summary.iter().flat_map(|text| text.lines()).map(|line| format!("> {line}\n")).collect();
    let account = match (summary.as_str(), quoted(&task.work.last_words).as_str()) {
        ("", "") => return String::new(),
        (only, "") | ("", only) => only.to_owned(),
        (summary, last_words) => format!("{summary}\nIts last words:\n\n{last_words}"),
    };
    format!("These are the agent's claims. What drover saw itself is under Checks and Evidence.\n\n{account}")
}

fn criteria_section(reviews: &[Review], criteria: &[String]) -> String {
    if reviews.is_empty() {
        let list: String = criteria.iter().map(|criterion| format!("- {}\n", inline(criterion))).collect();
        return format!("**Not reviewed:** this task had no review phase.\n\n{list}");
    }
    let verdicts: Vec<_> = reviews.iter().flat_map(|review| &review.criteria).collect();
    let row = |text: &str, verdict: Option<&artefact::Criterion>| match verdict {
        Some(verdict) => {
            let met = if verdict.met { "✅ met" } else { "❌ not met" };
            format!("| {} | {met} | {} |\n", inline(text), inline(&verdict.evidence))
        }
        None => format!("| {} | no verdict | |\n", inline(text)),
    };
    // The task's own criteria come first. A project's own review phases may judge others.
    let own = criteria.iter().map(|text| row(text, verdicts.iter().copied().find(|it| it.criterion == *text)));
    let others = verdicts.iter().filter(|it| !criteria.contains(&it.criterion)).map(|it| row(&it.criterion, Some(it)));
    format!("| Criterion | Verdict | Evidence |\n|---|---|---|\n{}", own.chain(others).collect::<String>())
}

fn folded_output(check: &CheckRun) -> Option<String> {
    let output = Some(check.end_of_output()).filter(|output| !output.is_empty())?;
    Some(format!(
        "{}\n<details><summary>The last lines</summary>\n\n{}\n\n</details>\n\n",
        code(&check.command),
        fenced(output)
    ))
}

fn checks_section(checks: &[CheckRun], commit: &str) -> String {
    if checks.iter().all(|check| check.status == artefact::CheckStatus::Skipped) {
        return format!("**Unverified:** no check of the project's applies to {commit}.");
    }
    let rows = checks
        .iter()
        .map(|check| format!("| {} | {} | {:.1} s |\n", code(&check.command), check.status, check.seconds));
    format!(
        "Drover ran these on a clean copy of {commit}.\n\n| Check | Result | Time |\n|---|---|---|\n{}",
        rows.collect::<String>()
    )
}

/// `new` is the commit that is about to be published.
pub fn revision_comment(task: &Task, pull: &Pull, new: &CommitId) -> String {
    let old = &pull.published.commit;
    let repository = pull.url.rsplitn(3, '/').last().unwrap_or_default();
    let headline = match old == new {
        true => "No change was needed.".into(),
        false => format!("Revised in {new}: [what changed]({repository}/compare/{old}...{new})."),
    };
    comment(task, "revision", &format!("{headline}\n\n{}", quoted(&pull.last_words)))
}

pub fn thread_answer(task: &Task, pull: &Pull, new: &CommitId, answer: &str) -> String {
    let text = match (answer.is_empty(), *new == pull.published.commit) {
        (true, true) => format!("No change was made.\n\n{}", quoted(&pull.last_words)),
        (true, false) => format!("See {new}."),
        (false, true) => prose(answer),
        (false, false) => format!("{}\n\nSee {new}.", prose(answer)),
    };
    comment(task, "answer", &text)
}

fn quoted(last_words: &[String]) -> String {
    let words = last_words.iter().map(|words| prose(&drover::text::cut(words, LAST_WORDS_SHOWN)));
    words.collect::<Vec<_>>().join("\n\n").trim().lines().map(|line| format!("> {line}\n")).collect()
}
