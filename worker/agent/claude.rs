//! Claude Code, headless and under its own permission rules. The repository's settings never configure it.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use drover::{
    artefact, limits, text,
    v1::{self, RunAgent},
};
use serde_json::json;
use uuid::Uuid;

use super::{Agent, Report, Transcripts};
use crate::{
    data::{self, TaskFolder},
    failure::{Failure, FailureKind},
    process::{Exit, environment::Environment},
};

const LOGIN: [&str; 6] = [
    "ANTHROPIC_*",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_CODE_CLIENT_*",
    "CLAUDE_CODE_USE_*",
    "CLAUDE_CODE_SKIP_*",
];

/// A cloud's credentials are passed on only when its switch makes them the login.
const CLOUD_LOGINS: [(&str, &[&str]); 2] = [
    ("CLAUDE_CODE_USE_BEDROCK", &["AWS_*"]),
    (
        "CLAUDE_CODE_USE_VERTEX",
        &["CLOUD_ML_REGION", "VERTEX_REGION_*", "GOOGLE_*", "GCLOUD_PROJECT", "CLOUDSDK_CONFIG"],
    ),
];

const SWITCHES: [(&str, &str); 4] = [
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    // A background command would keep it alive for ten minutes after its result.
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    // An `@../file` in a task's text would put that file in the prompt.
    ("CLAUDE_CODE_DISABLE_FILE_MENTIONS", "1"),
    // Its own ten retries take three minutes, even on a wrong key.
    ("CLAUDE_CODE_MAX_RETRIES", "2"),
];

/// Its tools cannot remove or rename a file. It confines these commands to its working folders by itself.
const FILE_COMMANDS: [&str; 4] = ["mkdir", "cp", "mv", "rm"];

/// In a linked worktree it runs no git command without a rule. `grep` is left out, since it can start a program.
const READING_GIT: [&str; 9] =
    ["status", "diff", "log", "show", "blame", "ls-files", "ls-tree", "rev-parse", "merge-base"];
/// The options with which those write a file, or compare files elsewhere.
const DENIED: [&str; 2] = ["Bash(git *--output*)", "Bash(git *--no-index*)"];

const INSTRUCTION_FILES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"];

pub struct Claude {
    settings: v1::Agent,
    may_edit: bool,
    allowed_commands: Vec<String>,
    max_cost_usd: Option<f64>,
}

impl Claude {
    pub fn new(settings: v1::Agent, run: &RunAgent) -> Self {
        let allowed_commands = run.allowed_commands.clone();
        Self { settings, may_edit: run.commit.is_some(), allowed_commands, max_cost_usd: run.max_cost_usd }
    }

    /// Reading its working folders needs no rule.
    fn permissions(&self, task: &TaskFolder) -> serde_json::Value {
        let edit = |folder: &Path| format!("Edit(/{}/**)", escape(&folder.to_string_lossy(), "\\*?[]()"));
        let mut allow: Vec<String> = artefact::FOLDERS.iter().map(|folder| edit(&task.root.join(folder))).collect();
        allow.extend(READING_GIT.map(|command| format!("Bash(git {command} *)")));
        if self.may_edit {
            allow.push(edit(&task.tree()));
            allow.extend(FILE_COMMANDS.map(|command| format!("Bash({command} *)")));
        }
        for command in &self.allowed_commands {
            // It judges each part of a compound command by itself.
            for part in [command.as_str()].into_iter().chain(command.split("&&")) {
                let part = escape(part.trim(), "\\()");
                allow.extend([format!("Bash({part})"), format!("Bash({part} *)")]);
            }
        }
        allow.sort();
        allow.dedup();
        json!({ "permissions": { "allow": allow, "deny": DENIED } })
    }
}

impl Agent for Claude {
    fn environment(&self) -> Environment {
        let is_on = |switch| env::var(switch).is_ok_and(|value| !["", "0", "false"].contains(&value.as_str()));
        let clouds = CLOUD_LOGINS.iter().filter(|(switch, _)| is_on(switch)).flat_map(|(_, names)| names.iter());
        let names = LOGIN.iter().chain(clouds).copied().chain(self.settings.env.iter().map(String::as_str));
        let mut environment = Environment::allowing(&names.collect::<Vec<_>>());
        for (name, value) in SWITCHES {
            environment.set(name, value);
        }
        environment
    }

    fn command(&self, task: &TaskFolder, resume: Option<Uuid>) -> io::Result<Vec<String>> {
        let mut command = self.settings.command.clone();
        if command.is_empty() {
            command.push("claude".to_owned());
        }
        let mut add = |arguments: &[&str]| command.extend(arguments.iter().map(|&argument| argument.to_owned()));
        add(&["-p", "--output-format", "stream-json", "--verbose"]);
        add(&["--setting-sources", "user", "--strict-mcp-config"]);
        add(&["--tools", "Bash,Read,Edit,Write,Grep,Glob"]);
        add(&["--permission-mode", "dontAsk", "--settings", &self.permissions(task).to_string()]);
        for folder in artefact::FOLDERS {
            add(&["--add-dir", &task.root.join(folder).to_string_lossy()]);
        }
        if let Some(session) = resume {
            // Otherwise it keeps the system prompt of the first job.
            add(&["--resume", &session.to_string(), "--system-prompt-snapshot", "off"]);
        }
        if !self.settings.model.is_empty() {
            add(&[&format!("--model={}", self.settings.model)]);
        }
        if let Some(dollars) = self.max_cost_usd {
            add(&["--max-budget-usd", &format!("{:.4}", dollars.max(0.0001))]);
        }
        // Without the repository's settings it does not read these by itself.
        let instructions = instructions(&task.tree());
        if !instructions.is_empty() {
            let path = task.state.join("instructions.md");
            fs::write(&path, instructions)?;
            add(&["--append-system-prompt-file", &path.to_string_lossy()]);
        }
        Ok(command)
    }

    fn transcripts(&self, task: &TaskFolder) -> Option<Arc<dyn Transcripts>> {
        let own = env::var_os("CLAUDE_CONFIG_DIR").filter(|folder| !folder.is_empty());
        let folder = own.map(|folder| task.tree().join(folder)).or_else(|| Some(env::home_dir()?.join(".claude")))?;
        Some(Arc::new(Projects(folder.join("projects"))))
    }

    fn prints_events(&self) -> bool {
        true
    }

    fn judge(&self, exit: &Exit, report: &Report) -> Result<(), Failure> {
        if let Exit::NotStarted(cause) = exit {
            let program = self.settings.command.first().map_or("claude", String::as_str);
            return Err(FailureKind::AgentUnfit.because(format!(
                "cannot start Claude Code as '{program}': {cause}; install it on the worker with \
                 `npm install -g @anthropic-ai/claude-code`"
            )));
        }
        report.check()?;
        match (exit, &report.result) {
            (Exit::Code(0), Some(_)) => Ok(()),
            (_, Some(_)) => Err(FailureKind::Failed.because(report.explain(&format!("Claude Code {exit}")))),
            (_, None) => Err(FailureKind::Failed.because(report.explain(&format!("Claude Code {exit} and no result")))),
        }
    }
}

/// It keeps a session in a folder that is named after its working folder, and resumes one from any.
struct Projects(PathBuf);

impl Transcripts for Projects {
    fn find(&self, session: Uuid) -> Option<PathBuf> {
        data::entries(&self.0).map(|project| project.join(format!("{session}.jsonl"))).find(|path| path.exists())
    }

    fn place(&self, session: Uuid) -> PathBuf {
        self.0.join(format!("drover/{session}.jsonl"))
    }

    fn travels(&self, line: &[u8]) -> bool {
        !line.starts_with(br#"{"type":"cost-state""#)
    }
}

fn escape(text: &str, special: &str) -> String {
    text.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// The repository's instructions for agents. A link counts only if it stays in the worktree.
fn instructions(tree: &Path) -> String {
    let mut read = Vec::new();
    let mut all = String::new();
    for name in INSTRUCTION_FILES {
        let Ok(path) = tree.join(name).canonicalize() else { continue };
        if path.starts_with(tree)
            && path.is_file()
            && !read.contains(&path)
            && let Ok(content) = text::read_file(&path, limits::BODY)
        {
            all.push_str(&format!("# The repository's {name}\n\n{content}\n\n"));
            read.push(path);
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn instructions_are_read_once_and_never_from_outside_the_worktree() {
        let folder = tempfile::tempdir().unwrap();
        let tree = folder.path().canonicalize().unwrap().join("tree");
        fs::create_dir_all(tree.join(".claude")).unwrap();
        fs::write(folder.path().join("token"), "outside").unwrap();
        fs::write(tree.join("AGENTS.md"), "Use tabs.").unwrap();
        symlink("AGENTS.md", tree.join("CLAUDE.md")).unwrap();
        symlink("../../token", tree.join(".claude/CLAUDE.md")).unwrap();
        assert_eq!(instructions(&tree), "# The repository's CLAUDE.md\n\nUse tabs.\n\n");
    }

    #[test]
    fn exit_code_zero_without_a_result_is_no_success() {
        let claude = Claude::new(v1::Agent::default(), &RunAgent::default());
        assert_eq!(claude.judge(&Exit::Code(0), &Report::default()).unwrap_err().kind, FailureKind::Failed);
    }
}
