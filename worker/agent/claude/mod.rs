//! Runs Claude Code headless. The worktree's settings never configure it.

mod events;
mod login;
pub mod prices;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use events::Events;
use serde_json::json;
use uuid::Uuid;

use super::{
    Agent, Brief, Invocation, Login, Report, Transcripts,
    brief::{DENIED_GIT_OPTIONS, READING_GIT},
    report::require_start,
};
use crate::worker::{
    data,
    environment::Environment,
    failure::{Failure, FailureKind},
    process::Exit,
};

const LOGIN: [&str; 6] = [
    "ANTHROPIC_*",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_CODE_CLIENT_*",
    "CLAUDE_CODE_USE_*",
    "CLAUDE_CODE_SKIP_*",
];

const SWITCHES: [(&str, &str); 6] = [
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    // A background command would keep Claude Code alive for ten minutes after its result.
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    // An `@../file` in a task's text would put that file in the prompt.
    ("CLAUDE_CODE_DISABLE_FILE_MENTIONS", "1"),
    // Claude Code's default of ten retries takes three minutes, even with a wrong key.
    ("CLAUDE_CODE_MAX_RETRIES", "2"),
    // The base's instructions are in a folder of their own. Unlike a system prompt, they also reach subagents.
    ("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1"),
    // By default, a call to an MCP server that hangs outlasts the job.
    ("MCP_TOOL_TIMEOUT", "300000"),
];

/// Naming Grep and Glob turns them on. Without a path, the rule would let them read every file of the user's.
const ALLOWED_TOOLS: &str = "Grep(./**),Glob(./**),Skill,Agent";
/// These tools leave the worktree, or wait for a later turn that never comes.
const DENIED_TOOLS: &str = "CronCreate,CronDelete,CronList,EnterWorktree,ExitWorktree,ScheduleWakeup,Monitor";

/// Claude Code's tools cannot remove or rename a file. It confines these commands to its working folders by itself.
const FILE_COMMANDS: [&str; 4] = ["mkdir", "cp", "mv", "rm"];

pub struct Claude(pub Brief);

impl Claude {
    /// Reading the working folders needs no rule. Reading git's history does, since the history lies outside them.
    fn permissions(&self) -> serde_json::Value {
        let edit = |folder: &Path| format!("Edit(/{}/**)", drover::text::escape(&folder.to_string_lossy(), "\\*?[]()"));
        let mut allow: Vec<String> = self.0.writable_folders().iter().map(|folder| edit(folder)).collect();
        allow.extend(READING_GIT.map(|command| format!("Bash(git {command} *)")));
        if self.0.may_edit {
            allow.extend(FILE_COMMANDS.map(|command| format!("Bash({command} *)")));
            allow.extend(["Bash(git stash)", "Bash(git stash *)"].map(str::to_owned));
        }
        for command in self.0.allowed_commands().map(|command| drover::text::escape(command, "\\()")) {
            allow.extend([format!("Bash({command})"), format!("Bash({command} *)")]);
        }
        allow.extend(self.0.setup.servers.keys().map(|name| format!("mcp__{name}")));
        allow.sort();
        allow.dedup();
        let deny = DENIED_GIT_OPTIONS.map(|option| format!("Bash(git *{option}*)"));
        json!({ "allow": allow, "deny": deny })
    }

    /// Returns the settings that go on top of the user's.
    fn settings(&self) -> serde_json::Value {
        let mut settings = json!({ "hooks": self.0.setup.repository_hooks });
        if self.0.settings.skips_hooks {
            settings["disableAllHooks"] = true.into();
        }
        if !self.0.sandboxed {
            settings["permissions"] = self.permissions();
        }
        settings
    }
}

impl Agent for Claude {
    fn environment(&self) -> Environment {
        let mut environment = self.0.environment(&LOGIN);
        for (name, value) in SWITCHES {
            environment.set(name, value);
        }
        if let Some(home) = self.0.home().filter(|_| self.0.sandboxed) {
            // With this variable set, Claude Code looks for `.claude.json` in the same folder.
            environment.set("CLAUDE_CONFIG_DIR", home);
            // Without this, Claude Code refuses to skip permission checks as root, and Landlock leaves root as root.
            environment.set("IS_SANDBOX", "1");
        }
        environment
    }

    fn take_login(&self, environment: &mut Environment, _command: &mut Vec<String>) -> Login {
        self.0.home().map(|home| login::take(home, environment, &self.0)).unwrap_or_default()
    }

    fn secret_files(&self) -> Vec<PathBuf> {
        self.0.home().iter().flat_map(|home| login::files(home)).collect()
    }

    fn transcripts(&self) -> Option<Arc<dyn Transcripts>> {
        Some(Arc::new(Projects(self.0.kept_in(self.0.home()?).join("projects"))))
    }

    fn invocation(&self, prompt: &str, resume: Option<Uuid>) -> io::Result<Invocation> {
        let brief = &self.0;
        let mut command = brief.command();
        let mut add = |arguments: &[&str]| command.extend(arguments.iter().map(|&argument| argument.to_owned()));
        add(&["-p", "--output-format", "stream-json", "--verbose"]);
        add(&["--setting-sources", "user", "--strict-mcp-config"]);
        add(&["--allowedTools", ALLOWED_TOOLS, "--disallowedTools", DENIED_TOOLS]);
        if brief.setup.is_sealed {
            // The provider runs this tool, so the sandbox cannot stop it.
            add(&["WebSearch"]);
        }
        add(&["--settings", &self.settings().to_string()]);
        if brief.sandboxed {
            add(&["--dangerously-skip-permissions"]);
        } else {
            add(&["--permission-mode", "dontAsk"]);
        }
        let setup = brief.task.agent_setup();
        for folder in brief.task.artefact_folders().iter().chain([&setup]) {
            add(&["--add-dir", &folder.to_string_lossy()]);
        }
        if let Some(session) = resume {
            // With the snapshot on, Claude Code would keep the system prompt of the first job.
            add(&["--resume", &session.to_string(), "--system-prompt-snapshot", "off"]);
        }
        if !brief.settings.model.is_empty() {
            add(&[&format!("--model={}", brief.settings.model)]);
        }
        if let Some(dollars) = brief.max_cost_usd {
            add(&["--max-budget-usd", &format!("{:.4}", dollars.max(0.0001))]);
        }
        if !brief.setup.instructions.is_empty() {
            fs::write(setup.join("CLAUDE.md"), &brief.setup.instructions)?;
        }
        if let Some(plugin) = &brief.setup.plugin {
            add(&["--plugin-dir", &plugin.to_string_lossy()]);
        }
        if !brief.setup.servers.is_empty() {
            // Other users could read the servers' tokens on a command line.
            let path = setup.join("mcp.json");
            fs::write(&path, json!({ "mcpServers": brief.setup.servers }).to_string())?;
            add(&["--mcp-config", &path.to_string_lossy()]);
        }
        Ok(Invocation { command, input: prompt.to_owned(), format: Some(Box::new(Events::default())) })
    }

    fn judge(&self, exit: &Exit, report: &Report) -> Result<(), Failure> {
        require_start(&self.0.settings, exit)?;
        report.require_result("Claude Code", exit)?;
        if report.was_answered || report.usage.output_tokens() > 0 {
            return Ok(());
        }
        let what =
            "Claude Code ended with no answer from the model, as when a hook in its user's settings blocks the prompt";
        Err(FailureKind::Failed.because(report.explain(what)))
    }
}

/// Claude Code keeps a session in a folder named after its working folder, but can resume a session from any folder.
struct Projects(PathBuf);

impl Transcripts for Projects {
    fn find(&self, session: Uuid) -> Option<PathBuf> {
        let paths = data::entries(&self.0).map(|project| project.join(format!("{session}.jsonl")));
        paths.filter(|path| path.exists()).min_by_key(|path| data::unchanged_for(path))
    }

    fn place(&self, session: Uuid) -> PathBuf {
        self.0.join(format!("drover/{session}.jsonl"))
    }

    fn is_copied(&self, line: &[u8]) -> bool {
        !line.starts_with(br#"{"type":"cost-state""#)
    }
}
