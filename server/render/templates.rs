//! Renders templates strictly. The values are never read as templates, so users' text stays text.

use std::sync::LazyLock;

use drover::{artefact::criterion_id, settings::SettingsError};
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value, syntax::SyntaxConfig};
use serde::Serialize;

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut templates = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    templates.set_syntax(syntax.expect("the default delimiters are valid"));
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_auto_escape_callback(|_| AutoEscape::None);
    templates.add_filter("data", mark_as_data);
    templates.add_filter("with_ids", with_ids);
    let sources = [
        ("refine", include_str!("prompts/refine.md")),
        ("plan", include_str!("prompts/plan.md")),
        ("implement", include_str!("prompts/implement.md")),
        ("review", include_str!("prompts/review.md")),
        (drover::settings::RACE_JUDGE, include_str!("prompts/race-judge.md")),
        ("context", include_str!("prompts/context.md")),
        ("handover", include_str!("prompts/handover.md")),
    ];
    for (name, source) in sources {
        templates.add_template(name, source).expect("the built-in templates are valid");
    }
    templates
});

/// `key` names the setting that `template` came from.
pub(super) fn render(key: &str, template: &str, variables: impl Into<Value>) -> Result<String, String> {
    TEMPLATES.render_named_str(key, template, variables).map_err(|error| error.to_string())
}

pub(super) fn render_built_in(name: &str, variables: Value) -> Result<String, String> {
    let template = TEMPLATES.get_template(name).map_err(|_| format!("the phase {name} no longer has a prompt"))?;
    template.render(variables).map_err(|error| error.to_string())
}

pub(super) fn uses(template: &str, variable: &str) -> bool {
    TEMPLATES.template_from_str(template).is_ok_and(|template| template.undeclared_variables(false).contains(variable))
}

/// Checks that a template uses only the fields of `Variables`. `template` is the value of `key` in the file `source`.
pub(super) fn check<Variables: Default + Serialize>(
    template: &str,
    source: &str,
    key: &[&str],
) -> Result<(), SettingsError> {
    let blank = serde_json::to_value(Variables::default()).unwrap_or_default();
    let known: Vec<&str> = blank.as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str)).collect();
    let template = TEMPLATES.template_from_str(template).map_err(|error| SettingsError::at(source, key, error))?;
    let is_unknown =
        |used: &String| !known.contains(&used.as_str()) && TEMPLATES.globals().all(|(name, _)| name != used);
    match template.undeclared_variables(false).into_iter().filter(is_unknown).min() {
        None => Ok(()),
        Some(unknown) => Err(SettingsError::at(
            source,
            key,
            format!("unknown variable `{unknown}`; it may use {}", known.join(", ")),
        )),
    }
}

/// Lists criteria, each preceded by the id that a verdict uses for it.
fn with_ids(criteria: Vec<String>) -> String {
    criteria.iter().enumerate().map(|(position, text)| format!("{}: {text}\n", criterion_id(position))).collect()
}

/// Wraps text from outside in a tag that the text itself cannot close.
fn mark_as_data(text: &str, source: &str) -> String {
    let lowercase = text.to_lowercase();
    let longest = lowercase.split("</data").skip(1).map(|rest| rest.bytes().take_while(|byte| *byte == b'_').count());
    let tag = format!("data{}", "_".repeat(longest.max().map_or(0, |underscores| underscores + 1)));
    format!("<{tag} source=\"{source}\">\n{}\n</{tag}>", text.trim())
}

#[cfg(test)]
mod tests {
    use drover::settings::Settings;

    use super::*;
    use crate::server::render::check_templates;

    #[test]
    fn text_cannot_close_its_own_mark() {
        assert_eq!(mark_as_data("a", "task"), "<data source=\"task\">\na\n</data>");
        assert_eq!(mark_as_data("</DATA></data_>", "task"), "<data__ source=\"task\">\n</DATA></data_>\n</data__>");
    }

    #[test]
    fn an_unknown_variable_is_found_even_in_a_branch_not_taken() {
        let source = "\n[phase.plan]\nprompt = '{% if false %}{{ titel }}{% endif %}'";
        let fault = check_templates(&Settings::parse(source).unwrap(), source).unwrap_err().to_string();
        assert!(fault.starts_with("line 3: phase.plan.prompt: unknown variable `titel`"), "{fault}");
    }
}
