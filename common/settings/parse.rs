//! Reads `drover.toml`, and says on which line a fault is and how to mend it.

use std::fmt;

use toml::de::DeTable;

use super::{AgentKind, AgentSettings, BUILT_IN_PHASES, ForgeKind, ForgeSettings, PhaseKind, Settings, forge};
use crate::{artefact, limits, text};

#[derive(Debug, PartialEq, thiserror::Error)]
pub struct SettingsError {
    pub line: Option<usize>,
    pub message: String,
}

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl SettingsError {
    /// A fault in the value of `key`, a path of table names and a key, in the file `source`.
    pub fn at(source: &str, key: &[&str], message: impl fmt::Display) -> Self {
        Self { line: line_of_key(source, key), message: format!("{}: {message}", key.join(".")) }
    }
}

impl Settings {
    pub fn parse(source: &str) -> Result<Self, SettingsError> {
        let whole = |message: String| SettingsError { line: None, message };
        if source.len() > limits::SETTINGS {
            return Err(whole(format!("the settings are over the limit of {}", limits::display(limits::SETTINGS))));
        }
        let source = text::decode(source.as_bytes()).map_err(|error| whole(error.to_string()))?;
        // Blank lines stand in for a fence, so that line numbers still match the file.
        let inside = artefact::without_fence(&source);
        let source = "\n".repeat(source.find(inside).map_or(0, |start| line_at(&source, start) - 1)) + inside;
        let settings: Self = toml::from_str(&source).map_err(|error| explain(&source, &error))?;
        Validation { source: &source, settings: &settings }.run()?;
        Ok(settings)
    }
}

fn line_at(source: &str, offset: usize) -> usize {
    source.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// The line of `key`, or of the innermost table on its path that the file has.
fn line_of_key(source: &str, key: &[&str]) -> Option<usize> {
    let document = DeTable::parse(source).ok()?;
    let mut table = Some(document.get_ref());
    let mut line = None;
    for part in key {
        let Some((name, value)) = table.and_then(|table| table.iter().find(|(name, _)| name.get_ref() == part)) else {
            break;
        };
        line = Some(line_at(source, name.span().start));
        table = value.get_ref().as_table();
    }
    line
}

/// Puts serde's message in the file's own words, with the nearest key or value.
fn explain(source: &str, error: &toml::de::Error) -> SettingsError {
    let line = error.span().map(|span| line_at(source, span.start));
    let raw = error.message();
    let quoted: Vec<&str> = raw.split('`').skip(1).step_by(2).collect();
    let message = match quoted.split_first() {
        Some((word, known)) if raw.starts_with("unknown ") => {
            let what = if raw.starts_with("unknown field") { "key" } else { "value" };
            let guess = text::nearest(word, known.iter().copied()).map(|near| format!("; did you mean `{near}`?"));
            format!("unknown {what} `{word}`{} Allowed here: {}", guess.as_deref().unwrap_or("."), known.join(", "))
        }
        _ => {
            let plain = raw
                .replace("a sequence", "a list in brackets, like [\"…\"]")
                .replace("expected u32", "expected a whole number, 0 or more")
                .replace("expected f64", "expected a number")
                .replace("expected a boolean", "expected true or false");
            match line.and_then(|line| source.lines().nth(line - 1)).map(str::trim) {
                Some(shown) if !shown.is_empty() => format!("`{}`: {plain}", text::cut(shown, 120)),
                _ => plain,
            }
        }
    };
    SettingsError { line, message }
}

/// The rules that span several keys.
struct Validation<'a> {
    source: &'a str,
    settings: &'a Settings,
}

type Verdict = Result<(), SettingsError>;

impl Validation<'_> {
    fn require(&self, holds: bool, key: &[&str], otherwise: impl fmt::Display) -> Verdict {
        if holds { Ok(()) } else { Err(SettingsError::at(self.source, key, otherwise)) }
    }

    fn run(&self) -> Verdict {
        let Settings { base, log, agent, .. } = self.settings;
        self.require(base.as_deref().is_none_or(text::is_branch), &["base"], "git allows no such branch name")?;
        self.require(
            jiff::tz::TimeZone::get(&log.timezone).is_ok(),
            &["log", "timezone"],
            format_args!("unknown time zone `{}`; use an IANA name such as Europe/Stockholm or UTC", log.timezone),
        )?;
        self.agent(agent, &["agent"])?;
        self.limits()?;
        self.settings.forge.iter().try_for_each(|forge| self.forge(forge))?;
        self.phase_list()?;
        self.phase_tables()
    }

    fn agent(&self, agent: &AgentSettings, table: &[&str]) -> Verdict {
        let names_program = agent.command.first().is_some_and(|program| !program.is_empty());
        self.require(
            names_program || (agent.kind() != AgentKind::Command && agent.command.is_empty()),
            &[table, &["command"]].concat(),
            "name the program, like command = [\"/path/to/program\"]",
        )?;
        self.require(
            agent.env.iter().all(|name| !name.is_empty() && !name.contains(['=', '\0'])),
            &[table, &["env"]].concat(),
            "list the names of the worker's variables, without values",
        )
    }

    fn forge(&self, forge: &ForgeSettings) -> Verdict {
        let url = url::Url::parse(forge.url()).ok().filter(|url| ["https", "http"].contains(&url.scheme()));
        let is_plain = url.is_some_and(|url| url.username().is_empty() && url.password().is_none());
        let is_variable = |name: &str| {
            name.len() <= 64 && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
        };
        let variable = "give the name of one of the server's variables, in capitals, not the secret itself";
        let rules = [
            (
                "url",
                forge.url.is_some() || forge.kind == ForgeKind::Github,
                "give the instance's root, like https://git.example.com",
            ),
            ("url", is_plain, "write it like https://git.example.com, with no user or password"),
            ("repo", forge.repo.as_deref().is_none_or(forge::is_repo), "write it like owner/name"),
            ("token_env", is_variable(forge.token_env()), variable),
            ("app_key_env", is_variable(&forge.app_key_env), variable),
            ("webhook_secret_env", forge.webhook_secret_env.as_deref().is_none_or(is_variable), variable),
            (
                "app_id",
                forge.app_id.is_none() || forge.kind == ForgeKind::Github,
                "only GitHub has apps; use token_env",
            ),
            ("label", !forge.label.trim().is_empty(), "name the label that starts a task"),
            ("poll", forge.poll.0.as_millis() >= 100, "make it at least 100ms"),
            ("max_open_pulls", forge.max_open_pulls != Some(0), "make it more than 0"),
        ];
        rules.into_iter().try_for_each(|(key, holds, otherwise)| self.require(holds, &["forge", key], otherwise))
    }

    fn limits(&self) -> Verdict {
        let limits = &self.settings.limits;
        let above_zero = [
            ("tries", limits.tries > 0),
            ("jobs", limits.jobs > 0),
            ("running_jobs", limits.running_jobs != Some(0)),
            ("jobs_per_worker", limits.jobs_per_worker != Some(0)),
            ("phase_timeout", !limits.phase_timeout.0.is_zero()),
            ("stall_timeout", !limits.stall_timeout.0.is_zero()),
            ("progress_timeout", !limits.progress_timeout.0.is_zero()),
            ("task_usd", limits.task_usd > 0.0),
            ("day_usd", limits.day_usd.is_none_or(|cap| cap > 0.0)),
            ("month_usd", limits.month_usd.is_none_or(|cap| cap > 0.0)),
        ];
        above_zero.into_iter().try_for_each(|(key, holds)| self.require(holds, &["limits", key], "make it more than 0"))
    }

    fn phase_list(&self) -> Verdict {
        let (settings, key) = (self.settings, &["phases"]);
        self.require((1..=32).contains(&settings.phases.len()), key, "list from 1 to 32 phases")?;
        for (place, name) in settings.phases.iter().enumerate() {
            let before = &settings.phases[..place];
            self.require(text::is_name(name), key, format_args!("`{name}` is no name: {}", text::NAME_RULE))?;
            self.require(!before.contains(name), key, format_args!("`{name}` is listed twice"))?;
            let guess = text::nearest(name, BUILT_IN_PHASES).map(|near| format!("did you mean `{near}`? "));
            self.require(
                BUILT_IN_PHASES.contains(&name.as_str()) || settings.phase.contains_key(name),
                key,
                format_args!(
                    "unknown phase `{name}`; {}A phase of your own needs [phase.{name}] with a prompt or commands",
                    guess.unwrap_or_default()
                ),
            )?;
            let stage = settings.phase_kind(name).stage();
            let misplaced = before.iter().find(|earlier| {
                settings.phase_kind(earlier).stage() > stage || (name == "refine" && *earlier == "plan")
            });
            if let Some(earlier) = misplaced {
                self.require(false, key, format_args!("move `{name}` before `{earlier}`"))?;
            }
            self.require(
                stage <= PhaseKind::Implement.stage() || settings.phases.iter().any(|phase| phase == "implement"),
                key,
                format_args!("`{name}` needs a commit, so list `implement` before it"),
            )?;
        }
        Ok(())
    }

    fn phase_tables(&self) -> Verdict {
        for (name, phase) in &self.settings.phase {
            let key = &["phase", name.as_str()];
            if BUILT_IN_PHASES.contains(&name.as_str()) {
                let own_only = "`commands` and `edits` are for phases of your own; verify runs the top-level `checks`";
                self.require(phase.commands.is_empty() && !phase.edits, key, own_only)?;
            } else {
                self.require(self.settings.phases.contains(name), key, "add this phase to `phases`, or remove it")?;
                self.require(phase.prompt.is_some() == phase.commands.is_empty(), key, "give a prompt or commands")?;
                let taken = ["checks", "prd", "context"].contains(&name.as_str());
                self.require(!taken, key, "an artefact has this name; choose another")?;
            }
            let sets_agent = phase.prompt.is_some() || phase.agent.is_some() || phase.model.is_some() || phase.edits;
            self.require(
                self.settings.phase_kind(name).runs_agent() || !sets_agent,
                key,
                "this phase runs no agent, so it takes no agent, model, prompt or edits",
            )?;
            let has_time = phase.timeout.is_none_or(|timeout| !timeout.0.is_zero());
            self.require(has_time, &["phase", name, "timeout"], "make it more than 0")?;
            if let Some(agent) = &phase.agent {
                self.agent(agent, &["phase", name, "agent"])?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(source: &str) -> String {
        Settings::parse(source).unwrap_err().to_string()
    }

    #[test]
    fn an_empty_file_gives_the_defaults() {
        assert_eq!(Settings::parse("\u{feff}\r\n").unwrap(), Settings::default());
    }

    #[test]
    fn an_unknown_key_names_its_line_and_the_nearest_key() {
        assert!(fault("\n[limits]\ntrys = 2").starts_with("line 3: unknown key `trys`; did you mean `tries`?"));
    }

    #[test]
    fn a_wrong_type_shows_the_line_and_what_is_expected() {
        assert_eq!(
            fault("checks = \"make\""),
            "line 1: `checks = \"make\"`: invalid type: string \"make\", expected a list in brackets, like [\"…\"]"
        );
        assert!(fault("[limits]\nphase_timeout = 60").contains("with its unit"));
    }

    #[test]
    fn nothing_may_edit_after_the_checks() {
        let source = "phases = ['implement', 'verify', 'docs']\n[phase.docs]\nprompt = 'x'\nedits = true";
        assert_eq!(fault(source), "line 1: phases: move `docs` before `verify`");
        assert!(fault("phases = ['deliver']").contains("list `implement` before it"));
        assert!(fault("phases = ['implment']").contains("did you mean `implement`?"));
    }

    #[test]
    fn own_phases_get_their_kind_from_their_place() {
        let settings = Settings::parse(
            "phases = ['survey', 'implement', 'lint', 'audit']
             phase.survey.prompt = 'x'
             phase.lint.commands = [{ run = 'x', paths = ['*.rs'] }]
             phase.audit.prompt = 'x'",
        )
        .unwrap();
        let kinds: Vec<_> = settings.phases.iter().map(|name| settings.phase_kind(name)).collect();
        assert_eq!(kinds, [PhaseKind::Notes, PhaseKind::Implement, PhaseKind::Checks, PhaseKind::Review]);
    }
}
