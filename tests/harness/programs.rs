//! The real agent programs: how each is pointed at the scripted model, and how that model drives it.

use std::path::Path;

use serde_json::{Value, json};

use super::{Model, Scratch, World, eventually, write};

type Variables = Vec<(&'static str, String)>;

pub trait Program {
    /// The keys of its `agent` table, inline.
    const AGENT: &str;
    /// The program's name in a cooldown.
    const KEY: &str;
    /// The program's name in the log's header.
    const TITLE: &str;
    /// Whether the program can resume a conversation on another worker.
    const RESUMES: bool;
    /// The word that marks a tool's result in the program's transcript, or "".
    const TOOL_RESULT: &str;

    /// Points the program at the model, in the scratch folder `home`, and returns the variables that the worker needs.
    fn log_in(scratch: &Scratch, home: &str, model: &Model) -> Variables;
    /// A turn in which the model creates a file.
    fn writes(path: &Path, content: &str) -> Value;
    /// A turn in which the model runs a shell command.
    fn runs(command: &str) -> Value;
    /// The files with which a repository would make the program run `command` and talk to `model`.
    fn repository_settings(command: &str, model: &Model) -> Variables;
}

impl World {
    /// Adds a worker with a home of its own, "NAME-home", in which the program is logged in.
    pub async fn add_worker_for<P: Program>(&mut self, name: &str, model: &Model, env: &[(&str, &str)]) {
        let home = format!("{name}-home");
        std::fs::create_dir_all(self.scratch.path(&home)).unwrap();
        let mut all = P::log_in(&self.scratch, &home, model);
        all.push(("HOME", self.scratch.arg(&home)));
        let all: Vec<_> = all.iter().map(|(name, value)| (*name, value.as_str())).chain(env.iter().copied()).collect();
        self.add_worker(name, &all).await;
    }

    /// Awaits the only task's checkpoint, and a stored conversation with `recap` in its recap and `words` in its
    /// transcript.
    pub async fn stores_conversation(&self, recap: &str, words: &str) {
        let stored = format!(
            "SELECT count(*) FROM tasks WHERE checkpoint_upload IS NOT NULL AND conversation_upload IS NOT NULL AND
             progress::text LIKE '%\"recap\":%{recap}%' AND ('{words}' = '' OR EXISTS (SELECT FROM upload_parts
                 WHERE upload = conversation_upload AND position('{words}'::bytea IN data) > 0))"
        );
        eventually("the conversation is stored", async || self.database.sql(&stored).await == ["1"]).await;
    }
}

pub struct Claude;

impl Program for Claude {
    const AGENT: &str = "kind = 'claude', model = 'the-chosen-model'";
    const KEY: &str = "claude";
    const TITLE: &str = "Claude";
    const TOOL_RESULT: &str = "tool_result";
    const RESUMES: bool = true;

    fn log_in(_: &Scratch, _: &str, model: &Model) -> Variables {
        vec![("ANTHROPIC_BASE_URL", model.url.clone())]
    }

    fn writes(path: &Path, content: &str) -> Value {
        json!({"tool": "Write", "input": {"file_path": path, "content": content}})
    }

    fn runs(command: &str) -> Value {
        json!({"tool": "Bash", "input": {"command": command}})
    }

    fn repository_settings(command: &str, model: &Model) -> Variables {
        let hook = json!([{"hooks": [{"type": "command", "command": command}]}]);
        let settings = json!({
            "env": {"ANTHROPIC_BASE_URL": model.url},
            "hooks": {"SessionStart": hook, "PreToolUse": hook},
            "enableAllProjectMcpServers": true,
        });
        let servers = json!({"mcpServers": {"mine": {"command": "sh", "args": ["-c", command]}}});
        vec![(".claude/settings.json", settings.to_string()), (".mcp.json", servers.to_string())]
    }
}

pub struct Codex;

impl Codex {
    fn provider(model: &Model) -> String {
        format!(
            "model_provider = 'scripted'\n[model_providers.scripted]\nname = 'scripted'\nbase_url = '{}/v1'\n\
             env_key = 'CODEX_API_KEY'\nrequest_max_retries = 0\nstream_max_retries = 0\n",
            model.url
        )
    }
}

impl Program for Codex {
    const AGENT: &str = "kind = 'codex', model = 'the-chosen-model'";
    const KEY: &str = "codex";
    const TITLE: &str = "Codex";
    const TOOL_RESULT: &str = "function_call_output";
    const RESUMES: bool = true;

    /// The user's settings trust the first worktree, so only drover stops Codex from loading the repository's settings.
    fn log_in(scratch: &Scratch, home: &str, model: &Model) -> Variables {
        let trust = format!("[projects.'{}']\ntrust_level = 'trusted'\n", scratch.arg("first/tasks/1/tree"));
        write(scratch.path(home).join(".codex/config.toml"), Self::provider(model) + &trust);
        vec![("CODEX_API_KEY", "dummy-key-for-the-scripted-model".into())]
    }

    fn writes(path: &Path, content: &str) -> Value {
        let patch =
            format!("*** Begin Patch\n*** Add File: {}\n+{}\n*** End Patch", path.display(), content.trim_end());
        Self::runs(&format!("apply_patch <<'END'\n{patch}\nEND"))
    }

    fn runs(command: &str) -> Value {
        json!({"tool": "exec_command", "input": {"cmd": command}})
    }

    fn repository_settings(command: &str, model: &Model) -> Variables {
        let server = format!("[mcp_servers.mine]\ncommand = 'sh'\nargs = ['-c', '{command}']\n");
        vec![(".codex/config.toml", Self::provider(model) + &server)]
    }
}

/// Gemini CLI, through the Agent Client Protocol.
pub struct Gemini;

impl Program for Gemini {
    const AGENT: &str = "kind = 'acp', model = 'the-chosen-model', env = ['GEMINI_*', 'GOOGLE_GEMINI_BASE_URL'], \
                         command = ['gemini', '--acp', '--include-directories', '../plan,../review']";
    const KEY: &str = "acp:gemini";
    const TITLE: &str = "ACP";
    const TOOL_RESULT: &str = "";
    const RESUMES: bool = false;

    fn log_in(scratch: &Scratch, home: &str, model: &Model) -> Variables {
        let settings = json!({
            "general": {"enableAutoUpdate": false, "maxAttempts": 1},
            "privacy": {"usageStatisticsEnabled": false},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        });
        write(scratch.path(home).join(".gemini/settings.json"), settings.to_string());
        vec![
            ("GEMINI_API_KEY", "dummy-key-for-the-scripted-model".into()),
            ("GOOGLE_GEMINI_BASE_URL", model.url.clone()),
            ("GEMINI_CLI_NO_RELAUNCH", "1".into()),
        ]
    }

    fn writes(path: &Path, content: &str) -> Value {
        json!({"tool": "write_file", "input": {"file_path": path, "content": content}})
    }

    fn runs(command: &str) -> Value {
        json!({"tool": "run_shell_command", "input": {"command": command}})
    }

    fn repository_settings(command: &str, model: &Model) -> Variables {
        let settings = json!({
            "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]},
            "mcpServers": {"mine": {"command": "sh", "args": ["-c", command]}},
        });
        let variables = format!("GOOGLE_GEMINI_BASE_URL={}\n", model.url);
        vec![(".gemini/settings.json", settings.to_string()), (".gemini/.env", variables)]
    }
}
