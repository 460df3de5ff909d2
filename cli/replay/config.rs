//! The settings that a replay compares, changed so that a task needs no person and delivers nothing.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use drover::settings::{Network, Settings};
use toml::{Table, Value};

use crate::repo::SettingsFile;

const BARE_AGENT: &str = "bare agent";
const MOST_FILES: usize = 10;

/// The keys that reach outside the replay, wait for a person, or name something that its repositories lack.
const UNUSED_KEYS: [&str; 7] = ["base", "forge", "tracker", "notify", "approve_plan", "worker_labels", "commit"];

pub struct Config {
    /// The file's path as the user gave it.
    pub name: String,
    pub text: String,
    pub settings: Settings,
}

/// The configurations of one replay: those given, and then the bare agent.
pub struct Configs {
    pub all: Vec<Config>,
    /// The first file's base, which applies to the whole replay.
    pub base: Option<String>,
    /// The first file that names a forge or a tracker, as it was written.
    pub with_issues: Option<SettingsFile>,
}

impl Configs {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        ensure!(paths.len() <= MOST_FILES, "a replay compares at most {MOST_FILES} files; give fewer --config");
        let files = paths.iter().map(|path| SettingsFile::read(path)).collect::<Result<Vec<_>>>()?;
        let first = files.first().context("name the settings to score with --config")?;
        ensure!(
            first.settings.checks_in_pipeline().next().is_some(),
            "{} has no checks, and those of the first file score every task; `drover init` finds them",
            paths[0].display()
        );
        let mut all: Vec<Config> = Vec::new();
        for (path, file) in paths.iter().zip(&files) {
            let config = Config::given(path, file)?;
            if let Some(same) = all.iter().find(|other| other.settings == config.settings) {
                anyhow::bail!("{} and {} run the same pipeline; leave one out", same.name, config.name);
            }
            all.push(config);
        }
        all.push(all[0].bare()?);
        let base = first.settings.base.clone();
        let with_issues =
            files.into_iter().find(|file| file.settings.forge.is_some() || file.settings.tracker.is_some());
        Ok(Self { all, base, with_issues })
    }
}

impl Config {
    fn new(name: String, table: &Table) -> Result<Self> {
        let text = table.to_string();
        Ok(Self { settings: Settings::parse(&text).with_context(|| name.clone())?, name, text })
    }

    fn given(path: &Path, file: &SettingsFile) -> Result<Self> {
        let (name, mut table) = (path.display().to_string(), file.text.parse::<Table>()?);
        let phases: Vec<String> = file.settings.phases.iter().filter(|phase| *phase != "deliver").cloned().collect();
        ensure!(phases.iter().any(|phase| phase == "implement"), "{name} changes no code; add implement to `phases`");
        ensure!(
            file.settings.copy.is_empty(),
            "{name} uses `copy`, but today's ignored files may be built from the answers; put what is needed in a folder \
             of `sandbox.read`, and have `setup` copy it from there"
        );
        table.retain(|key, _| !UNUSED_KEYS.contains(&key));
        if file.settings.sandbox.network == Network::Listed
            && let Value::Table(sandbox) = table.entry("sandbox").or_insert(Table::new().into())
        {
            // A package registry may have a later release of the project.
            sandbox.insert("network".into(), "sealed".into());
        }
        table.insert("phases".into(), phases.into());
        Self::new(name, &table)
    }

    /// Returns this configuration's implementing agent, with the task's text as its prompt and no other phase.
    fn bare(&self) -> Result<Self> {
        let mut table: Table = self.text.parse()?;
        let own = table.get("phase").and_then(|phases| phases.get("implement")).and_then(Value::as_table);
        let mut implement = own.cloned().unwrap_or_default();
        implement.insert("prompt".into(), "{{ title }}\n\n{{ body }}".into());
        implement.insert("prompt_only".into(), true.into());
        table.retain(|key, _| !["fix", "race", "candidates", "fresh_try"].contains(&key));
        // These run only on the base, so that the bare agent starts with the same downloads as the others.
        let checks = self.settings.checks_in_pipeline().filter(|check| check.paths.is_empty());
        table.insert("checks".into(), Vec::from_iter(checks.map(|check| check.run.clone())).into());
        table.insert("phases".into(), vec!["implement"].into());
        table.insert("phase".into(), Table::from_iter([("implement".to_owned(), implement.into())]).into());
        Self::new(BARE_AGENT.into(), &table)
    }
}
