//! The files that one phase passes to the next. Parsing a file reports all its errors at once, each with its location.

mod checks;
mod description;
mod evidence;
mod files;
mod json;
mod plan;
mod prd;
mod race;
mod review;

pub use checks::{BaseTrial, CheckRun, CheckStatus, Checks};
pub use description::Description;
pub use evidence::{Evidence, NewTests, OldTests, TestCounts};
pub use files::{ATTACHMENTS, PICTURES, check_attachments, is_file, is_file_name, picture_extension};
pub use json::{ValidationError, ValidationErrors};
pub use plan::{Plan, PlanFile, Risk, Step, SubmittedPlan};
pub use prd::Prd;
pub use race::{Judgement, RaceTests, RivalRun};
pub use review::{Criterion, Review, Verdict, criterion_id};

/// Artefacts are named by their path in the task's folder.
pub const PRD: &str = "plan/prd.json";
pub const PLAN: &str = "plan/plan.md";
pub const CONTEXT: &str = "plan/context.json";
pub const CHECKS: &str = "review/checks.json";
/// The implement phase writes this file only to hand the task back to a person.
pub const QUESTION: &str = "plan/question.md";
/// The implement phase may write the pull request's title and summary here.
pub const DESCRIPTION: &str = "plan/pull-request.md";
/// A phase that commits may write its commit's subject here. Only the worker reads it.
pub const COMMIT_SUBJECT: &str = "plan/commit-subject.txt";
/// Stands for the agent's subject in a commit's `message_pattern`.
pub const SUBJECT_MARK: &str = "%subject%";
/// The server keeps the diff for people to read, and sends it to no worker.
pub const DIFF: &str = "change.diff";
/// What the latest revision changed. It is kept like `DIFF`.
pub const REVISION_DIFF: &str = "revision.diff";
/// The last line of a diff that is over its limit.
pub const DIFF_CUT_MARK: &str = "[cut: the rest of the diff is too large to show; read it on the branch]\n";

/// The line that replaces a file's lines in a diff when they do not fit.
pub fn cut_file_mark(insertions: usize, deletions: usize) -> String {
    format!("[cut: +{insertions} -{deletions} lines]\n")
}

/// The counts in a line that `cut_file_mark` wrote.
pub fn read_cut_file_mark(line: &str) -> Option<(usize, usize)> {
    let (insertions, deletions) = line.strip_prefix("[cut: +")?.strip_suffix(" lines]")?.split_once(" -")?;
    insertions.parse().ok().zip(deletions.parse().ok())
}

/// The folders of a task that hold artefacts.
pub const FOLDERS: [&str; 2] = ["plan", "review"];

/// Whether `name` is a file directly in one of `FOLDERS`, and so safe to join to a task's folder.
pub fn is_in_folder(name: &str) -> bool {
    name.split_once('/').is_some_and(|(folder, file)| {
        FOLDERS.contains(&folder) && !file.is_empty() && !file.starts_with('.') && !file.contains(['/', '\0'])
    })
}

/// Whether the pipeline's rules may read the artefact. The others can be large, and stay bytes.
pub fn is_text(name: &str) -> bool {
    ![DIFF, REVISION_DIFF].contains(&name) && !is_file(name)
}

/// JSON without the Markdown fence that models and people put round it.
pub fn without_fence(text: &str) -> &str {
    let trimmed = text.trim();
    let inside = trimmed.strip_prefix("```").and_then(|rest| rest.split_once('\n')).map(|(_, inside)| inside);
    inside.and_then(|inside| inside.strip_suffix("```")).map_or(text, |inside| inside.trim_end_matches('`'))
}
