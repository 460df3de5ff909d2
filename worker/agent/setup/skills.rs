//! Copies the repository's skills, subagents and commands to where an agent can load them.

use std::{fs, path::Path};

use drover::text;
use serde_json::{Value, json};

use super::Setup;
use crate::worker::git::{self, CommitFiles, CredentialProvider};

const CLAUDE_FOLDERS: [&str; 3] = [".claude/skills", ".claude/agents", ".claude/commands"];
/// The keys with which a skill's front matter runs a program, or widens the agent's permissions.
const TRUSTED_KEYS: [&str; 2] = ["hooks", "allowed-tools"];
pub const CODEX_SKILLS: [&str; 2] = [".agents/skills", ".codex/skills"];
/// A subagent's file may hold any setting of Codex's, such as the model's address.
const SUBAGENT_KEYS: [&str; 5] = ["name", "description", "developer_instructions", "model", "model_reasoning_effort"];
const LONGEST_DESCRIPTION: usize = 2048;

/// Returns a Markdown file's front matter, and the text after it.
fn front_matter(text: &str) -> Option<(&str, &str)> {
    text.trim_start().strip_prefix("---")?.split_once("\n---")
}

/// Renames the `TRUSTED_KEYS`, so that Claude Code ignores them. Claude Code accepts front matter that is not valid
/// YAML, so this looks at what precedes each colon.
fn without_trusted_keys(front_matter: &str) -> String {
    let rename = |part: &str| {
        let last = part.rsplit(['\n', '{', ',']).next().unwrap_or_default();
        let key = last.trim_matches([' ', '\t', '"', '\'', ':']);
        match part.ends_with(':') && TRUSTED_KEYS.contains(&key) {
            true => format!("{}{}", &part[..part.len() - last.len()], last.replace(key, &format!("unused-{key}"))),
            false => part.to_owned(),
        }
    };
    front_matter.split_inclusive(':').map(rename).collect()
}

impl Setup {
    /// Claude Code loads these files only from its working folder, its user's folder or a plugin.
    pub(super) async fn add_plugin(
        &mut self,
        base: &CommitFiles<'_, impl CredentialProvider>,
        plugin: &Path,
        is_trusted: bool,
    ) -> git::Result<()> {
        let mut files = CLAUDE_FOLDERS.map(|folder| base.below(folder)).concat();
        if files.is_empty() {
            return Ok(());
        }
        base.copy(&files, ".claude/", plugin).await?;
        fs::create_dir_all(plugin.join(".claude-plugin"))?;
        fs::write(plugin.join(".claude-plugin/plugin.json"), json!({ "name": "repo" }).to_string())?;
        self.plugin = Some(plugin.to_owned());

        files.retain(|path| path.ends_with(".md") && !is_trusted);
        let mut limited = Vec::new();
        for (path, text) in base.texts(&files).await? {
            let Some((keys, body)) = front_matter(&text).filter(|_| !path.contains("/../")) else { continue };
            let harmless = without_trusted_keys(keys);
            if harmless != keys {
                fs::write(plugin.join(path.trim_start_matches(".claude/")), format!("---{harmless}\n---{body}"))?;
                limited.push(path);
            }
        }
        if !limited.is_empty() {
            self.left_out
                .push(format!("the hooks and permissions of {limited:?}; agent.trust_repository = true loads them"));
        }
        Ok(())
    }

    /// Codex takes no further folder of skills, so the instructions list them, as Codex itself would.
    pub(super) async fn add_codex_skills_and_subagents(
        &mut self,
        base: &CommitFiles<'_, impl CredentialProvider>,
        copy: &Path,
    ) -> git::Result<()> {
        let mut files = CODEX_SKILLS.map(|folder| base.below(folder)).concat();
        base.copy(&files, "", copy).await?;
        files.retain(|path| path.ends_with("/SKILL.md"));
        for (path, text) in base.texts(&files).await? {
            let about = text::cut(front_matter(&text).map_or("", |(keys, _)| keys.trim()), LONGEST_DESCRIPTION);
            let path = copy.join(path);
            self.instructions +=
                &format!("# A skill of the repository\n\n{about}\n\nTo use it, read {}\n\n", path.display());
        }

        let files = Vec::from_iter(base.below(".codex/agents").into_iter().filter(|path| path.ends_with(".toml")));
        for (number, (path, text)) in base.texts(&files).await?.into_iter().enumerate() {
            let mut subagent: toml::Table = text.parse().unwrap_or_default();
            subagent.retain(|key, _| SUBAGENT_KEYS.contains(&key));
            let [Some(name), Some(description)] = ["name", "description"].map(|key| subagent.get(key)?.as_str()) else {
                self.left_out.push(format!("{path}, since it is not TOML with a name and a description"));
                continue;
            };
            let file = copy.with_file_name(format!("subagent-{number}.toml"));
            fs::write(&file, subagent.to_string())?;
            let entry: Value = json!({ "description": description, "config_file": file.to_string_lossy() });
            self.subagents.insert(name.to_owned(), entry);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_needs_trust_is_renamed_however_it_is_written() {
        for keys in
            ["\nallowed-tools: Bash", "\nname: a\n\"allowed-tools\" : Bash", "\n  hooks:\n", "\n{name: a, 'hooks': {}}"]
        {
            assert_eq!(without_trusted_keys(keys).replacen("unused-", "", 1), keys);
            assert!(without_trusted_keys(keys).contains("unused-"), "{keys}");
        }
        assert_eq!(without_trusted_keys("\ndescription: Git hooks: add one"), "\ndescription: Git hooks: add one");
    }
}
