//! A `command` agent that does what a test says. `agent.sh` lists what its scripts can call.

use std::{fs, path::PathBuf};

use toml::{Table, Value};

use super::{Scratch, found, read, source, write};

#[derive(Clone)]
pub struct Agent {
    pub folder: PathBuf,
    is_sandboxed: bool,
}

impl Agent {
    pub fn new(scratch: &Scratch, name: &str) -> Self {
        let folder = scratch.path(name);
        for part in ["runs", "notes"] {
            fs::create_dir_all(folder.join(part)).unwrap();
        }
        Self { folder, is_sandboxed: false }
    }

    /// Makes `settings` open the agent's folder to the sandbox, so that a confined agent can talk to the test.
    pub fn let_into_sandbox(&mut self) {
        self.is_sandboxed = true;
    }

    /// The agent's `command` setting, as a TOML list.
    pub fn command(&self) -> String {
        format!("[\"sh\", {:?}, {:?}]", source("tests/harness/agent.sh"), self.folder)
    }

    /// Returns a `drover.toml` with this agent, a short backoff and no wait for overlapping plans, unless `settings`
    /// say otherwise.
    pub fn settings(&self, settings: &str) -> String {
        let mut table: Table = settings.parse().unwrap();
        let mut default = |section: &str, key: &str, value: Value, unless: &str| {
            let section = table.entry(section).or_insert(Table::new().into()).as_table_mut().unwrap();
            if !section.contains_key(unless) {
                section.entry(key).or_insert(value);
            }
        };
        default("agent", "command", self.command().parse().unwrap(), "kind");
        default("limits", "retry_backoff", "10ms".into(), "retry_backoff");
        // All of this agent's plans name the same file, so its tasks would otherwise wait for each other.
        default("overlap", "wait", false.into(), "wait");
        if self.is_sandboxed {
            default("sandbox", "write", vec![self.folder.display().to_string()].into(), "write");
        }
        table.to_string()
    }

    /// Sets the shell script for a phase, or for "any".
    pub fn on(&self, phase: &str, script: &str) {
        write(self.folder.join("scripts").join(phase), script);
    }

    /// Sets the script for a task's nth run of a phase. Runs count from 1, across rounds.
    pub fn on_try(&self, phase: &str, nth: usize, script: &str) {
        self.on(&format!("{phase}.{nth}"), script);
    }

    /// Awaits what a script passes to `note`.
    pub async fn note(&self, name: &str) -> String {
        let path = self.folder.join("notes").join(name);
        found(&format!("the agent notes {name:?}"), async || fs::read_to_string(&path).ok()).await.trim().to_owned()
    }

    /// Awaits the agent at `gate NAME`, and gives its process id.
    pub async fn reaches(&self, gate: &str) -> i32 {
        self.note(gate).await.parse().unwrap()
    }

    pub fn open(&self, gate: &str) {
        write(self.folder.join(format!("notes/{gate}.open")), "");
    }

    /// What each of a task's runs of a phase read on stdin.
    pub fn prompts(&self, task_id: &str, phase: &str) -> Vec<String> {
        let paths = (1..).map(|nth| self.folder.join(format!("runs/{task_id}.{phase}.{nth}")));
        paths.take_while(|path| path.exists()).map(read).collect()
    }
}
