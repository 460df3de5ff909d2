//! Makes the repository's hooks and MCP servers run the base's version of a script that the task has changed. Other
//! scripts run in place, where they find the project's dependencies.

use std::{collections::BTreeSet, path::Path};

use serde_json::{Map, Value};

use super::Sources;
use crate::worker::git::{self, CredentialProvider};

/// The ways in which a command names the top of the worktree.
const ROOTS: [&str; 3] = ["$CLAUDE_PROJECT_DIR", "${CLAUDE_PROJECT_DIR}", "$(git rev-parse --show-toplevel)"];
const EXTENSIONS: &str = "sh bash zsh fish py js mjs cjs ts mts cts rb pl php lua go ps1";
const AGENT_FOLDERS: [&str; 2] = [".claude/", ".codex/"];

pub fn ends_word(c: char) -> bool {
    c.is_whitespace() || "\"'`;&|()<>=".contains(c)
}

pub fn has_script_extension(path: &Path) -> bool {
    path.extension().is_some_and(|found| EXTENSIONS.split(' ').any(|extension| found == extension))
}

/// Calls `each` with every string in `value`.
pub fn visit_strings(value: &mut Value, each: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => each(text),
        Value::Array(items) => items.iter_mut().for_each(|item| visit_strings(item, each)),
        Value::Object(fields) => fields.values_mut().for_each(|field| visit_strings(field, each)),
        _ => {}
    }
}

/// Rewrites `settings`, and copies the scripts that they then name below `copy`, with the files beside them.
pub async fn of_base(
    mut settings: Map<String, Value>,
    sources: &Sources<'_, impl CredentialProvider>,
    copy: &Path,
) -> git::Result<Map<String, Value>> {
    let (base, mut scripts) = (sources.base, BTreeSet::new());
    let mut collect = |text: &mut String| {
        let text = ROOTS.into_iter().fold(text.replace('"', ""), |text, root| text.replace(root, "."));
        // A word with neither a slash nor a dot is a program on the PATH, or an argument such as "lint".
        let paths =
            text.split(ends_word).filter(|word| word.contains(['/', '.'])).map(|word| word.trim_start_matches("./"));
        scripts.extend(paths.filter(|path| is_changed_script(path, sources)).map(String::from));
    };
    settings.values_mut().for_each(|value| visit_strings(value, &mut collect));
    for script in scripts {
        let mut point = |text: &mut String| *text = with_root(text, &script, &copy.to_string_lossy());
        settings.values_mut().for_each(|value| visit_strings(value, &mut point));
        let files = script.rsplit_once('/').map_or(vec![script.clone()], |(folder, _)| base.below(folder));
        base.copy(&files, "", copy).await?;
    }
    Ok(settings)
}

/// A file that a command only works on, such as `tsconfig.json`, must stay the worktree's.
fn is_changed_script(path: &str, sources: &Sources<'_, impl CredentialProvider>) -> bool {
    let Some(real) = sources.base.resolve(path).filter(|real| !real.is_empty()) else { return false };
    let is_agents = |path: &str| AGENT_FOLDERS.iter().any(|folder| path.starts_with(folder));
    let is_script = is_agents(path)
        || has_script_extension(path.as_ref())
        || sources.base.is_executable(path)
        || (sources.base.has(path) && Path::new(path).extension().is_none());
    // The change may be to a link on the way, and any file in an agent's own folder may be a part of a script there.
    let touches = |changed: &str| {
        [path, &real].iter().any(|path| Path::new(path).starts_with(changed)) || (is_agents(path) && is_agents(changed))
    };
    is_script && sources.changed.iter().any(|change| touches(&change.path))
}

/// Returns `command` with the repository's file `path` looked up below `root`.
fn with_root(command: &str, path: &str, root: &str) -> String {
    let mut command = command.to_owned();
    for (old, quote) in ROOTS.into_iter().flat_map(|old| [(old, ""), (old, "\"")]) {
        command = command.replace(&format!("{old}{quote}/{path}"), &format!("{root}{quote}/{path}"));
    }
    let words = command.split_inclusive(ends_word).map(|word| match word.trim_start_matches("./") {
        bare if bare.trim_end_matches(ends_word) == path => format!("{root}/{bare}"),
        _ => word.to_owned(),
    });
    words.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_found_however_a_command_names_it() {
        for (command, expected) in [
            (r#""$CLAUDE_PROJECT_DIR"/x/a.sh -v"#, r#""/base"/x/a.sh -v"#),
            (r#"sh "$(git rev-parse --show-toplevel)/x/a.sh""#, r#"sh "/base/x/a.sh""#),
            ("./x/a.sh; sh 'x/a.sh' y/x/a.sh", "/base/x/a.sh; sh '/base/x/a.sh' y/x/a.sh"),
        ] {
            assert_eq!(with_root(command, "x/a.sh", "/base"), expected);
        }
    }
}
