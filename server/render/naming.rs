//! The names that drover writes into a repository: branches and commit messages. A project may give templates.

use drover::{
    artefact, references,
    settings::{PhaseKind, Settings, SettingsError},
    text,
};
use minijinja::value::Serde;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::templates;
use crate::server::model::{Cause, Issue, Task};

const BRANCH: &str = "drover/{{ id }}{{ '-' ~ slug if slug else '' }}-{{ suffix }}";
const MESSAGE: &str = "{{ subject }}\n\nDrover-Task: {{ id }}";
const SLUG_BYTES: usize = 40;

#[derive(Default, Serialize)]
struct Variables {
    id: String,
    round: i32,
    /// The issue's number, or "".
    issue: String,
    author: String,
    title: String,
    slug: String,
    /// Differs between rounds, and between servers that share a repository and so reuse task ids.
    suffix: String,
    /// The agent's subject. If the agent writes none, a round's first commit has the task's title, and a later commit
    /// the reason for it.
    subject: String,
}

fn variables(task: &Task, settings: &Settings) -> Variables {
    // On a forge, "Fixes #5" in a commit's message would close that issue.
    let title = if settings.forge.is_some() { references::defuse(&task.title) } else { task.title.clone() };
    let subject = match task.work.feedback.as_ref().map(|feedback| feedback.cause) {
        _ if task.work.change.is_none() => title.clone(),
        _ if task.work.is_catching_up => "Merge the newer commits".into(),
        _ if task.phase().kind == PhaseKind::Edit => format!("{}: {title}", task.phase().name),
        Some(Cause::Verify) => "Fix the failed checks".into(),
        Some(Cause::Ci) => "Fix the failed CI".into(),
        Some(Cause::Review) => "Address the review's findings".into(),
        Some(Cause::Conflict) => "Merge the newer commits".into(),
        Some(Cause::Comment) | None => "Address feedback".into(),
    };
    let words = task.title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let fitting = words.scan(0, |bytes, word| {
        *bytes += word.len() + 1;
        (*bytes <= SLUG_BYTES).then(|| word.to_ascii_lowercase())
    });
    let seed = Sha256::digest(task.create_time.to_string());
    let issue = task.issue.as_ref().map(Issue::name).or(task.candidacy.as_ref().map(|it| it.issue.clone()));
    Variables {
        id: task.submitted_id().to_string(),
        round: task.round,
        issue: issue.unwrap_or_default().trim_start_matches('#').into(),
        author: task.author.clone(),
        slug: fitting.collect::<Vec<_>>().join("-"),
        suffix: format!("{:04x}", u16::from_be_bytes([seed[0], seed[1]]).wrapping_add(task.round as u16)),
        title,
        subject,
    }
}

/// Names the round's branch. No two rounds get the same name, whatever the template leaves out.
pub fn branch(task: &Task, settings: &Settings) -> Result<String, String> {
    let template = settings.branch.as_deref().unwrap_or(BRANCH);
    let mut name = templates::render("branch", template, Serde(variables(task, settings)))?.trim().to_owned();
    if task.round > 1 && !templates::uses(template, "round") && !templates::uses(template, "suffix") {
        name += &format!("-r{}", task.round);
    }
    let is_base = [task.work.base.as_str(), settings.base.as_deref().unwrap_or_default()].contains(&name.as_str());
    if text::is_branch(&name) && !is_base {
        Ok(name)
    } else {
        Err(format!("`branch` gives '{name:.200}', which no task's branch can be named"))
    }
}

/// The message of a commit for which the agent writes no subject.
pub fn commit_message(task: &Task, settings: &Settings) -> Result<String, String> {
    message(settings, variables(task, settings))
}

/// The message with a mark in the place of the subject that the agent writes.
pub fn commit_message_pattern(task: &Task, settings: &Settings) -> Result<String, String> {
    message(settings, Variables { subject: artefact::SUBJECT_MARK.into(), ..variables(task, settings) })
}

fn message(settings: &Settings, variables: Variables) -> Result<String, String> {
    let template = settings.commit.message.as_deref().unwrap_or(MESSAGE);
    match templates::render("commit.message", template, Serde(variables))?.trim() {
        "" => Err("`commit.message` gives an empty message".into()),
        message => Ok(format!("{}\n", text::printable(message))),
    }
}

pub(super) fn check(settings: &Settings, source: &str) -> Result<(), SettingsError> {
    for (key, template) in [(&["branch"][..], &settings.branch), (&["commit", "message"], &settings.commit.message)] {
        template.iter().try_for_each(|template| templates::check::<Variables>(template, source, key))?;
    }
    match settings.branch.as_deref().is_none_or(|branch| templates::uses(branch, "id")) {
        true => Ok(()),
        false => Err(SettingsError::at(source, &["branch"], "put {{ id }} in it, so that no two tasks share a branch")),
    }
}
