//! Copies the repository's skills, subagents and commands to where an agent can load them.

use std::{fs, path::Path};

use drover::text;
use serde_json::{Value, json};

use super::Setup;
use crate::worker::git::{self, CommitFiles, CredentialProvider};

const CLAUDE_FOLDERS: [&str; 3] = [".claude/skills", ".claude/agents", ".claude/commands"];
/// The keys with which a skill's front matter runs a program, or widens the agent's permissions.
const TRUSTED_KEYS: [&str; 2] = ["hooks:", "allowed-tools:"];
pub const CODEX_SKILLS: [&str; 2] = [".agents/skills", ".codex/skills"];
/// A subagent's file may hold any setting of Codex's, such as the model's address.
const SUBAGENT_KEYS: [&str; 5] = ["name", "description", "developer_instructions", "model", "model_reasoning_effort"];
const LONGEST_DESCRIPTION: usize = 2048;

/// Returns a Markdown file's front matter, and the text after it.
fn front_matter(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix("---\n")?.split_once("\n---")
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
        for (path, text) in base.texts(&files).await? {
            let Some((keys, body)) = front_matter(&text) else { continue };
            let needs_trust = |line: &str| TRUSTED_KEYS.iter().any(|key| line.starts_with(key));
            let copy = plugin.join(path.trim_start_matches(".claude/"));
            if keys.lines().any(needs_trust) && !path.contains("/../") {
                let lines =
                    keys.lines().map(|line| format!("{}{line}\n", if needs_trust(line) { "unused-" } else { "" }));
                fs::write(copy, format!("---\n{}---{body}", String::from_iter(lines)))?;
                self.left_out
                    .push(format!("the hooks and permissions of {path}; agent.trust_repository = true loads them"));
            }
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
            let about = text::cut(front_matter(&text).map_or("", |(keys, _)| keys), LONGEST_DESCRIPTION);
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
