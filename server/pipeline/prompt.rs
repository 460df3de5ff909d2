//! Writes an agent's prompt: the phase's instructions, what is known of the task, and what to hand back.
//!
//! A project may replace the instructions. The other two parts are always there, so that no reply or failure
//! can be left out by accident.

use std::sync::LazyLock;

use drover::{
    artefact,
    settings::{PhaseKind, Settings, SettingsError},
};
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value, syntax::SyntaxConfig, value::Serde};
use serde::Serialize;

use super::{Facts, Task, evidence};

pub type PromptError = minijinja::Error;

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut templates = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    templates.set_syntax(syntax.expect("the default delimiters are valid"));
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_auto_escape_callback(|_| AutoEscape::None);
    templates.add_filter("data", mark_as_data);
    let sources = [
        ("refine", include_str!("prompts/refine.md")),
        ("plan", include_str!("prompts/plan.md")),
        ("implement", include_str!("prompts/implement.md")),
        ("review", include_str!("prompts/review.md")),
        ("context", include_str!("prompts/context.md")),
        ("handover", include_str!("prompts/handover.md")),
    ];
    for (name, source) in sources {
        templates.add_template(name, source).expect("the built-in templates are valid");
    }
    templates
});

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
    commit: &'a str,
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
    checks: Vec<&'a str>,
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
}

#[derive(Serialize)]
struct ReplyVariables<'a> {
    author: &'a str,
    text: &'a str,
    questions: &'a [String],
    new: bool,
}

pub(super) fn render(task: &Task, facts: Facts, tasks_dir: &str) -> Result<String, PromptError> {
    let phase = task.phase();
    let variables = Value::from(Serde(variables(task, facts, tasks_dir)));
    let instructions = match facts.settings.phase.get(&phase.name).and_then(|own| own.prompt.as_deref()) {
        Some(source) => TEMPLATES.render_named_str(&phase.name, source, variables.clone())?,
        None => TEMPLATES.get_template(&phase.name)?.render(variables.clone())?,
    };
    let context = TEMPLATES.get_template("context")?.render(variables.clone())?;
    let handover = TEMPLATES.get_template("handover")?.render(variables)?;
    // The heading also keeps an agent from taking a prompt that opens with "/" for one of its own commands.
    Ok(format!("# Phase: {}\n\n{}\n\n{}\n\n{}\n", phase.name, instructions.trim(), context.trim(), handover.trim()))
}

fn variables<'a>(task: &'a Task, facts: Facts<'a>, tasks_dir: &str) -> Variables<'a> {
    let phase = task.phase();
    let task_dir = format!("{tasks_dir}/{}", task.id);
    let outputs = evidence::outputs(phase);
    let path = |name: &String| format!("{task_dir}/{name}");
    let input = |name: &str| facts.artefacts.get(name).filter(|_| !outputs.iter().any(|own| own == name));
    let earlier = outputs.iter().filter(|_| phase.kind.plans()).filter_map(|name| facts.artefacts.get(name));
    let change = task.work.change.as_ref();
    let checkpoint = task.work.checkpoint.as_ref();
    let replies = task.replies.iter().map(|reply| ReplyVariables {
        author: &reply.author,
        text: &reply.text,
        questions: &reply.questions,
        new: reply.number > task.replies_heard,
    });
    Variables {
        id: task.id.to_string(),
        title: &task.title,
        body: facts.body,
        phase: &phase.name,
        kind: Some(phase.kind),
        branch: &task.work.branch,
        base_commit: checkpoint.map_or("", |checkpoint| &checkpoint.base_commit),
        commit: task.commit(),
        inputs: facts.artefacts.keys().filter(|name| !outputs.contains(name)).map(path).collect(),
        earlier: earlier.map(String::as_str).collect(),
        prd: input(artefact::PRD).map_or("", String::as_str),
        plan: input(artefact::PLAN).filter(|_| phase.kind != PhaseKind::Refine).map_or("", String::as_str),
        criteria: evidence::criteria(facts.artefacts),
        checks: facts.settings.checks.iter().map(|check| check.run.as_str()).collect(),
        replies: replies.collect(),
        feedback: task.work.feedback.as_ref().map_or("", |feedback| &feedback.text),
        failure: &task.counts.failure,
        interrupted: task.counts.interrupted,
        recap: task.work.conversation.as_ref().map_or("", |conversation| &conversation.recap),
        threads: task.work.watch.threads.iter().map(|owed| format!("T{}", owed.thread.id)).collect(),
        unplanned_files: change.map_or(&[], |change| &change.unplanned_files),
        edited_tests: change.map_or(&[], |change| &change.edited_tests),
        outputs: outputs.iter().map(path).collect(),
        task_dir,
    }
}

/// Wraps text from outside in a tag that the text itself cannot close.
fn mark_as_data(text: &str, source: &str) -> String {
    let lowercase = text.to_lowercase();
    let longest = lowercase.split("</data").skip(1).map(|rest| rest.bytes().take_while(|byte| *byte == b'_').count());
    let tag = format!("data{}", "_".repeat(longest.max().map_or(0, |underscores| underscores + 1)));
    format!("<{tag} source=\"{source}\">\n{}\n</{tag}>", text.trim())
}

/// Finds broken syntax and unknown variables in a project's prompts, before any task meets them.
pub fn check(settings: &Settings, source: &str) -> Result<(), SettingsError> {
    let blank = serde_json::to_value(Variables::default()).unwrap_or_default();
    let known: Vec<&str> = blank.as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str)).collect();
    for (name, prompt) in settings.phase.iter().filter_map(|(name, phase)| Some((name, phase.prompt.as_ref()?))) {
        let fault = |message: String| SettingsError::at(source, &["phase", name, "prompt"], message);
        let template = TEMPLATES.template_from_named_str(name, prompt).map_err(|error| fault(error.to_string()))?;
        let is_unknown =
            |used: &String| !known.contains(&used.as_str()) && TEMPLATES.globals().all(|(name, _)| name != used);
        if let Some(unknown) = template.undeclared_variables(false).into_iter().filter(is_unknown).min() {
            return Err(fault(format!("unknown variable `{unknown}`; a prompt may use {}", known.join(", "))));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_close_its_own_mark() {
        assert_eq!(mark_as_data("a", "task"), "<data source=\"task\">\na\n</data>");
        assert_eq!(mark_as_data("</DATA></data_>", "task"), "<data__ source=\"task\">\n</DATA></data_>\n</data__>");
    }

    #[test]
    fn an_unknown_variable_is_found_even_in_a_branch_not_taken() {
        let source = "\n[phase.plan]\nprompt = '{% if false %}{{ titel }}{% endif %}'";
        let fault = check(&Settings::parse(source).unwrap(), source).unwrap_err().to_string();
        assert!(fault.starts_with("line 3: phase.plan.prompt: unknown variable `titel`"), "{fault}");
    }
}
