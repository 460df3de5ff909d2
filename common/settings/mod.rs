//! A project's `drover.toml`. Settings that `Settings::parse` returns are valid as a whole.

mod agent;
mod forge;
mod lease;
mod notify;
mod parse;
mod phases;
mod repository;
mod tracker;
mod validate;
mod values;

use std::{collections::BTreeMap, time::Duration};

pub use agent::{AgentChoice, AgentKind, AgentOutput, AgentOverride, AgentSettings};
pub use forge::{CredentialSource, ForgeKind, ForgeSettings, MergeMethod};
pub use notify::{NotifyFormat, NotifySettings, Occasion};
pub use parse::SettingsError;
pub use phases::{BUILT_IN_PHASES, PhaseKind, PhaseSettings, QUICK_PHASES, RACE_JUDGE, RACE_TESTS};
pub use repository::{CommitSettings, EnvSettings, GitSettings, Network, SandboxSettings};
use serde::Deserialize;
use sha2::{Digest, Sha256};
pub use tracker::{TrackerKind, TrackerSettings, TrackerStates};
pub use values::{Check, Span, globs};

/// The name of the settings' file in a repository.
pub const FILE_NAME: &str = "drover.toml";

/// Identifies the text of a project's settings, for a project that follows its file.
pub fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub base: Option<String>,
    pub phases: Vec<String>,
    pub approve_plan: bool,
    pub setup: Vec<String>,
    pub setup_when: Vec<String>,
    pub checks: Vec<Check>,
    pub evidence: bool,
    pub race: u32,
    pub candidates: Vec<AgentOverride>,
    pub fresh_try: Option<AgentOverride>,
    pub fix: Vec<String>,
    pub before_job: Vec<String>,
    pub after_job: Vec<String>,
    pub copy: Vec<String>,
    pub protected: Vec<String>,
    pub branch: Option<String>,
    pub commit: CommitSettings,
    pub git: GitSettings,
    pub env: EnvSettings,
    pub sandbox: SandboxSettings,
    pub worker_labels: BTreeMap<String, String>,
    pub agent: AgentSettings,
    pub phase: BTreeMap<String, PhaseSettings>,
    pub limits: Limits,
    pub overlap: OverlapSettings,
    pub log: LogSettings,
    pub forge: Option<ForgeSettings>,
    pub tracker: Option<TrackerSettings>,
    pub notify: Option<NotifySettings>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            base: None,
            phases: BUILT_IN_PHASES.map(String::from).into(),
            approve_plan: false,
            setup: Vec::new(),
            setup_when: Vec::new(),
            checks: Vec::new(),
            evidence: true,
            race: 1,
            candidates: Vec::new(),
            fresh_try: None,
            fix: Vec::new(),
            before_job: Vec::new(),
            after_job: Vec::new(),
            copy: Vec::new(),
            protected: repository::PROTECTED.map(String::from).into(),
            branch: None,
            commit: CommitSettings::default(),
            git: GitSettings::default(),
            env: EnvSettings::default(),
            sandbox: SandboxSettings::default(),
            worker_labels: BTreeMap::new(),
            agent: AgentSettings::default(),
            phase: BTreeMap::new(),
            limits: Limits::default(),
            overlap: OverlapSettings::default(),
            log: LogSettings::default(),
            forge: None,
            tracker: None,
            notify: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub tries: u32,
    pub revisions: u32,
    pub task_jobs: u32,
    pub running_jobs: Option<u32>,
    pub jobs_per_worker: Option<u32>,
    pub retry_backoff: Span,
    pub max_backoff: Span,
    pub hook_timeout: Option<Span>,
    pub phase_timeout: Span,
    pub stall_timeout: Span,
    pub progress_timeout: Span,
    pub task_usd: f64,
    pub task_tokens: i64,
    pub day_usd: Option<f64>,
    pub month_usd: Option<f64>,
}

impl Limits {
    /// Whether the project's tasks share a cap on spend.
    pub fn caps_spend(&self) -> bool {
        self.day_usd.is_some() || self.month_usd.is_some()
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            tries: 3,
            revisions: 3,
            task_jobs: 100,
            running_jobs: None,
            jobs_per_worker: None,
            retry_backoff: Span(Duration::from_secs(10)),
            max_backoff: Span(Duration::from_mins(15)),
            hook_timeout: None,
            phase_timeout: Span(Duration::from_hours(1)),
            stall_timeout: Span(Duration::from_mins(15)),
            progress_timeout: Span(Duration::from_hours(24)),
            task_usd: 20.0,
            task_tokens: 50_000_000,
            day_usd: None,
            month_usd: None,
        }
    }
}

/// What happens when two tasks' plans change the same files.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct OverlapSettings {
    pub wait: bool,
    pub exempt: Vec<String>,
}

impl Default for OverlapSettings {
    fn default() -> Self {
        Self { wait: true, exempt: Vec::new() }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct LogSettings {
    pub timezone: String,
}

impl Default for LogSettings {
    fn default() -> Self {
        Self { timezone: "Europe/Stockholm".into() }
    }
}
