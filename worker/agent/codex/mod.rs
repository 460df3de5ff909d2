//! Runs Codex through `codex exec`. The worktree's settings never configure it.

mod events;
mod extensions;
mod login;

use std::{fs, io, path::PathBuf, sync::Arc};

pub use events::Events;
use uuid::Uuid;

use super::{Agent, Brief, Invocation, Login, Report, Transcripts, report::require_start};
use crate::worker::{data, environment::Environment, failure::Failure, process::Exit};

const LOGIN: [&str; 5] = ["CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_HOME", "CODEX_CA_CERTIFICATE", "OPENAI_*"];

const KEYS: [&str; 2] = [login::KEY, "OPENAI_API_KEY"];

const SETTINGS: [&str; 5] = [
    "approval_policy=\"never\"",
    "analytics.enabled=false",
    // Apps and plugins act on other services with the user's accounts.
    "features.apps=false",
    "features.plugins=false",
    // Codex would reconnect to an unreachable model for ever, and never look stalled.
    "features.unbounded_connection_retries=false",
];

pub struct Codex(pub Brief);

impl Codex {
    /// Codex's own sandbox lets commands write the whole temporary folder, so outside drover's sandbox Codex gets a
    /// temporary folder of the task's.
    fn temporary_folder(&self) -> Option<PathBuf> {
        (!self.0.sandboxed).then(|| self.0.task.state.join("tmp"))
    }
}

impl Agent for Codex {
    fn environment(&self) -> Environment {
        let mut environment = self.0.environment(&LOGIN);
        if let Some(folder) = self.temporary_folder() {
            environment.set("TMPDIR", folder);
        }
        environment
    }

    fn take_login(&self, environment: &mut Environment, command: &mut Vec<String>) -> Login {
        let Some(home) = self.0.home().filter(|_| !self.0.logs_in_itself()) else { return Login::default() };
        // Settings go after `exec` in the command.
        let login = login::take(home, environment, command, self.0.command().len() + 1, &self.0.settings.mcp);
        // The route sets its own key again. Any other OpenAI key would only be exposed to the agent's commands.
        let is_spare = |name: &&str| login.route.is_some() && !self.0.settings.env.iter().any(|listed| listed == name);
        KEYS.into_iter().filter(is_spare).for_each(|name| environment.remove(name));
        login
    }

    fn secret_files(&self) -> Vec<PathBuf> {
        Vec::from_iter(self.0.home().map(|home| home.join("auth.json")))
    }

    fn transcripts(&self) -> Option<Arc<dyn Transcripts>> {
        Some(Arc::new(Rollouts(self.0.kept_in(self.0.home()?).join("sessions"))))
    }

    fn invocation(&self, prompt: &str, resume: Option<Uuid>) -> io::Result<Invocation> {
        let (brief, tree) = (&self.0, self.0.tree().to_string_lossy().into_owned());
        let mut command = brief.command();
        let mut add = |arguments: &[&str]| command.extend(arguments.iter().map(|&argument| argument.to_owned()));
        // A resumed session would go on in the folder of its first job.
        add(&["exec", "--json", "--skip-git-repo-check", "--cd", &tree]);
        for setting in SETTINGS {
            add(&["--config", setting]);
        }
        if brief.setup.is_sealed {
            // The provider runs the search, so the sandbox cannot stop it.
            add(&["--config", "web_search=\"disabled\""]);
        }
        // The user may have marked a folder above the worktree as trusted.
        add(&["--config", &format!("projects={{{}={{trust_level=\"untrusted\"}}}}", serde_json::Value::from(tree))]);
        extensions::arguments(brief)?.iter().for_each(|argument| add(&[argument]));
        if let Some(folder) = self.temporary_folder() {
            fs::create_dir_all(folder)?;
            add(&["--sandbox", "workspace-write", "--config", "sandbox_workspace_write.exclude_slash_tmp=true"]);
            for folder in brief.task.artefact_folders() {
                add(&["--add-dir", &folder.to_string_lossy()]);
            }
        } else {
            add(&["--sandbox", "danger-full-access"]);
        }
        if !brief.settings.model.is_empty() {
            add(&[&format!("--model={}", brief.settings.model)]);
        }
        if let Some(session) = resume {
            add(&["resume", &session.to_string()]);
        }
        add(&["-"]);
        Ok(Invocation { command, input: brief.setup.instructions.clone() + prompt, format: Some(Box::new(Events)) })
    }

    fn judge(&self, exit: &Exit, report: &Report) -> Result<(), Failure> {
        require_start(&self.0.settings, exit)?;
        report.require_result("Codex", exit)
    }
}

/// Codex keeps a session as `YEAR/MONTH/DAY/rollout-TIME-SESSION.jsonl`.
struct Rollouts(PathBuf);

impl Transcripts for Rollouts {
    fn find(&self, session: Uuid) -> Option<PathBuf> {
        let mut days: Vec<_> = data::entries(&self.0).flat_map(|year| data::entries(&year)).collect();
        days = days.iter().flat_map(|month| data::entries(month)).collect();
        days.sort();
        let end = format!("{session}.jsonl");
        days.iter().rev().flat_map(|day| data::entries(day)).find(|path| path.to_string_lossy().ends_with(&end))
    }

    fn place(&self, session: Uuid) -> PathBuf {
        drover::transcript::codex_path(&self.0, session)
    }

    /// The patterns cannot match inside a JSON string, where their quotes would be escaped.
    fn is_copied(&self, line: &[u8]) -> bool {
        let totals: [&[u8]; 2] = [br#""type":"token_count""#, br#""type":"token_usage_record""#];
        !totals.iter().any(|total| memchr::memmem::find(line, total).is_some())
    }
}
