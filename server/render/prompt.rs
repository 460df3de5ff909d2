//! Writes an agent's prompt: the phase's instructions, what is known of the task, and what to hand back.
//!
//! A project may replace the instructions. The other two parts are always there, so that no reply or failure
//! can be left out by accident, unless the phase sets `prompt_only`.

use drover::{
    artefact::{self, CheckStatus, Evidence, Prd},
    settings::{PhaseKind, Settings, SettingsError},
};
use minijinja::{Value, value::Serde};
use serde::Serialize;

use super::templates;
use crate::server::model::{Artefacts, CommitId, Race, Task, artefacts};

/// What a prompt is made from, besides the task's state.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub settings: &'a Settings,
    pub body: &'a str,
    pub artefacts: &'a Artefacts,
    /// The folder in which the worker keeps its tasks.
    pub tasks_dir: &'a str,
}

/// What a template may use.
#[derive(Default, Serialize)]
struct Variables<'a> {
    id: String,
    title: &'a str,
    body: &'a str,
    phase: &'a str,
    kind: Option<PhaseKind>,
    branch: &'a str,
    base_commit: &'a str,
    commit: String,
    task_dir: String,
    /// The absolute paths of the artefacts to write.
    outputs: Vec<String>,
    /// The absolute paths of the artefacts that are there to read.
    inputs: Vec<String>,
    /// What this phase wrote when it last ran.
    earlier: Vec<&'a str>,
    prd: &'a str,
    plan: &'a str,
    criteria: Vec<String>,
    /// The problem statement of `prd`.
    problem: String,
    checks: Vec<&'a str>,
    setup: &'a [String],
    /// Where implement writes a question in order to hand the task back.
    question_file: String,
    /// Each check that has run on the commit, with the end of its output.
    check_results: Vec<String>,
    /// What drover found out about the change's tests, as sentences.
    evidence: Vec<String>,
    replies: Vec<ReplyVariables<'a>>,
    feedback: &'a str,
    failure: &'a str,
    interrupted: bool,
    /// What the interrupted agent last said and did.
    recap: &'a str,
    /// The labels of the inline comments that await an answer, such as "T17".
    threads: Vec<String>,
    unplanned_files: &'a [String],
    edited_tests: &'a [String],
    ignored_files: &'a [String],
    /// The absolute paths of the task's attachments.
    attachments: Vec<String>,
    missing_attachments: Vec<String>,
    /// Where an agent that commits writes the commit's subject.
    subject_file: String,
    /// The project's own `commit.message`, into which that subject goes.
    commit_template: &'a str,
    /// Where implement writes the pull request's title and summary. Empty without a forge.
    description_file: String,
    /// What implement has written there.
    description: &'a str,
    last_words: &'a [String],
    pictures_dir: String,
    /// The absolute paths of the pictures that implement has handed back.
    pictures: Vec<String>,
    /// Who last handed the task back, if anyone has.
    handed_back_by: &'a str,
    /// For a race's judge: the candidates to choose between. Their agents are not named, which could sway it.
    candidates: Vec<CandidateVariables<'a>>,
}

#[derive(Serialize)]
struct CandidateVariables<'a> {
    number: u32,
    base_commit: &'a str,
    commit: &'a str,
    evidence: Vec<String>,
}

#[derive(Serialize)]
struct ReplyVariables<'a> {
    author: &'a str,
    text: &'a str,
    questions: &'a [String],
    new: bool,
}

pub fn render(task: &Task, sources: Sources) -> Result<String, String> {
    let phase = task.phase();
    let variables = Value::from(Serde(variables(task, sources)));
    let instructions = match sources.settings.phase.get(&phase.name).and_then(|own| own.prompt.as_deref()) {
        Some(source) => templates::render(&format!("phase.{}.prompt", phase.name), source, variables.clone())?,
        None => templates::render_built_in(&phase.name, variables.clone())?,
    };
    if sources.settings.is_prompt_only(&phase.name) {
        // An agent would take a prompt that opens with "/" for one of its own commands.
        let label = if instructions.trim().starts_with('/') { "Task: " } else { "" };
        return Ok(format!("{label}{}\n", instructions.trim()));
    }
    let context = templates::render_built_in("context", variables.clone())?;
    let handover = templates::render_built_in("handover", variables)?;
    // The heading also keeps an agent from taking a prompt that opens with "/" for one of its own commands.
    Ok(format!("# Phase: {}\n\n{}\n\n{}\n\n{}\n", phase.name, instructions.trim(), context.trim(), handover.trim()))
}

fn variables<'a>(task: &'a Task, sources: Sources<'a>) -> Variables<'a> {
    let phase = task.phase();
    let task_dir = format!("{}/{}", sources.tasks_dir, task.id);
    let outputs = artefacts::outputs(phase);
    let path = |name: &String| format!("{task_dir}/{name}");
    let input = |name: &str| sources.artefacts.get(name).filter(|_| !outputs.iter().any(|own| own == name));
    let earlier = outputs.iter().filter(|_| phase.kind.plans()).filter_map(|name| sources.artefacts.get(name));
    let change = task.work.change.as_ref();
    let checkpoint = task.work.checkpoint.as_ref();
    let replies = task.replies.iter().map(|reply| ReplyVariables {
        author: &reply.author,
        text: &reply.text,
        questions: &reply.questions,
        new: reply.number > task.replies_handled,
    });
    let files = |prefix| task.files(prefix).map(|name| format!("{task_dir}/plan/{name}")).collect();
    let candidates = task.undecided_race().into_iter().flat_map(Race::leaders).filter_map(|candidate| {
        let change = candidate.change.as_ref()?;
        let evidence = candidate.evidence.iter().flat_map(Evidence::sentences).collect();
        Some(CandidateVariables {
            number: candidate.number,
            base_commit: &change.base_commit,
            commit: &change.commit,
            evidence,
        })
    });
    Variables {
        candidates: candidates.collect(),
        attachments: files(artefact::ATTACHMENTS),
        missing_attachments: task.describe_missing_attachments(),
        subject_file: format!("{task_dir}/{}", artefact::COMMIT_SUBJECT),
        commit_template: sources.settings.commit.message.as_deref().unwrap_or_default(),
        description_file: sources.settings.forge.iter().map(|_| path(&artefact::DESCRIPTION.into())).collect(),
        description: input(artefact::DESCRIPTION).map_or("", String::as_str),
        last_words: &task.work.last_words,
        pictures_dir: format!("{task_dir}/plan/{}", artefact::PICTURES),
        pictures: files(artefact::PICTURES),
        handed_back_by: task.work.handed_back.as_ref().map_or("", |handed_back| &handed_back.author),
        id: task.id.to_string(),
        title: &task.title,
        body: sources.body,
        phase: &phase.name,
        kind: Some(phase.kind),
        branch: &task.work.branch,
        base_commit: checkpoint.map_or("", |checkpoint| &checkpoint.base_commit),
        commit: CommitId::or_empty(task.commit()),
        inputs: sources.artefacts.keys().filter(|name| !outputs.contains(name)).map(path).collect(),
        earlier: earlier.map(String::as_str).collect(),
        prd: input(artefact::PRD).map_or("", String::as_str),
        plan: input(artefact::PLAN).filter(|_| phase.kind != PhaseKind::Refine).map_or("", String::as_str),
        criteria: artefacts::criteria(sources.artefacts),
        checks: sources.settings.checks.iter().map(|check| check.run.as_str()).collect(),
        problem: input(artefact::PRD).and_then(|prd| Prd::parse(prd).ok()).map(|prd| prd.problem).unwrap_or_default(),
        setup: &sources.settings.setup,
        question_file: format!("{task_dir}/{}", artefact::QUESTION),
        check_results: (artefacts::check_runs(task, sources.artefacts).iter())
            .filter(|check| check.status != CheckStatus::Skipped)
            .map(|check| format!("`{}`: {}\n{}", check.command, check.verdict(), check.end_of_output()))
            .collect(),
        evidence: task.work.evidence.iter().flat_map(Evidence::sentences).collect(),
        replies: replies.collect(),
        feedback: task.work.feedback.as_ref().map_or("", |feedback| &feedback.text),
        failure: &task.counts.failure,
        interrupted: task.counts.interrupted,
        recap: task.work.conversation.as_ref().map_or("", |conversation| &conversation.recap),
        threads: task
            .pull
            .iter()
            .flat_map(|pull| &pull.owed_answers)
            .map(|owed| format!("T{}", owed.thread.id))
            .collect(),
        unplanned_files: change.map_or(&[], |change| &change.unplanned_files),
        edited_tests: change.map_or(&[], |change| &change.edited_tests),
        ignored_files: change.map_or(&[], |change| &change.ignored_files),
        outputs: outputs.iter().map(path).collect(),
        task_dir,
    }
}

pub(super) fn check(settings: &Settings, source: &str) -> Result<(), SettingsError> {
    let mut prompts = settings.phase.iter().filter_map(|(name, phase)| Some((name, phase.prompt.as_ref()?)));
    prompts.try_for_each(|(name, prompt)| templates::check::<Variables>(prompt, source, &["phase", name, "prompt"]))
}
