//! The rules of `drover.toml` that its types do not express.

use std::fmt;

use super::{
    AgentSettings, BUILT_IN_PHASES, ForgeKind, ForgeSettings, NotifySettings, PhaseKind, Settings, SettingsError,
    TrackerKind, TrackerSettings, globs,
};
use crate::text;

pub(super) fn validate(settings: &Settings, source: &str) -> ValidationResult {
    Validation { source, settings }.run()
}

const VARIABLE_RULE: &str = "give the name of one of the server's variables, in capitals, not the secret itself";

fn is_variable(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

fn is_plain_url(text: &str) -> bool {
    let url = url::Url::parse(text).ok().filter(|url| ["https", "http"].contains(&url.scheme()));
    url.is_some_and(|url| url.username().is_empty() && url.password().is_none())
}

struct Validation<'a> {
    source: &'a str,
    settings: &'a Settings,
}

type ValidationResult = Result<(), SettingsError>;

impl Validation<'_> {
    fn require(&self, holds: bool, key: &[&str], otherwise: impl fmt::Display) -> ValidationResult {
        if holds { Ok(()) } else { Err(SettingsError::at(self.source, key, otherwise)) }
    }

    fn run(&self) -> ValidationResult {
        let Settings { base, log, agent, .. } = self.settings;
        self.require(base.as_deref().is_none_or(text::is_branch), &["base"], "git allows no such branch name")?;
        self.require(
            crate::convert::time_zone(&log.timezone).is_some(),
            &["log", "timezone"],
            format_args!("unknown time zone `{}`; use an IANA name such as Europe/Stockholm or UTC", log.timezone),
        )?;
        self.agent(agent, &["agent"])?;
        self.race()?;
        self.limits()?;
        globs(&self.settings.overlap.exempt)
            .map_err(|error| SettingsError::at(self.source, &["overlap", "exempt"], error))?;
        self.repository()?;
        self.settings.forge.iter().try_for_each(|forge| self.forge(forge))?;
        self.settings.tracker.iter().try_for_each(|tracker| self.tracker(tracker))?;
        self.settings.notify.iter().try_for_each(|notify| self.notify(notify))?;
        self.phase_list()?;
        self.phase_tables()
    }

    fn agent(&self, agent: &AgentSettings, table: &[&str]) -> ValidationResult {
        let names_program = agent.command.first().is_some_and(|program| !program.is_empty());
        self.require(
            names_program || (agent.to_proto().usual_program().is_some() && agent.command.is_empty()),
            &[table, &["command"]].concat(),
            "name the program, like command = [\"/path/to/program\"]",
        )?;
        self.variables(&agent.env, &[table, &["env"]].concat())?;
        let mut prices = agent.to_proto().prices.into_iter().flat_map(|it| [it.input, it.cached_input, it.output]);
        self.require(
            prices.all(|price| (0.0..1e6).contains(&price)),
            &[table, &["prices"]].concat(),
            "give US dollars for a million tokens, like prices = { input = 1.25, output = 10 }",
        )?;
        let Some(fallback) = &agent.fallback else { return Ok(()) };
        let table = &[table, &["fallback"]].concat();
        self.require(fallback.fallback.is_none(), table, "a fallback cannot have one of its own")?;
        self.require(
            fallback.to_proto().key() != agent.to_proto().key(),
            table,
            "a spent quota puts the program on cooldown whatever its model, so give the fallback another kind or command",
        )?;
        self.agent(fallback, table)
    }

    fn race(&self) -> ValidationResult {
        let (Settings { race, candidates, fresh_try, .. }, most) = (self.settings, crate::limits::CANDIDATES);
        self.require((1..=most).contains(race), &["race"], format_args!("give from 1 to {most} candidates"))?;
        self.require(candidates.len() <= most as usize, &["candidates"], format_args!("list {most} at most"))?;
        let mut agents = candidates.iter().filter_map(|candidate| candidate.agent.as_ref());
        agents.try_for_each(|agent| self.agent(agent, &["candidates"]))?;
        let agent = fresh_try.as_ref().and_then(|fresh_try| fresh_try.agent.as_ref());
        agent.map_or(Ok(()), |agent| self.agent(agent, &["fresh_try", "agent"]))
    }

    fn variables(&self, names: &[String], key: &[&str]) -> ValidationResult {
        let are_names = names.iter().all(|name| !name.is_empty() && !name.contains(['=', '\0']));
        self.require(are_names, key, "list the names of the worker's variables, without values")
    }

    fn repository(&self) -> ValidationResult {
        let Settings { setup_when, copy, protected, commit, git, env, sandbox, .. } = self.settings;
        for (key, patterns) in [("setup_when", setup_when), ("copy", copy), ("protected", protected)] {
            globs(patterns).map_err(|error| SettingsError::at(self.source, &[key], error))?;
        }
        self.variables(&env.setup, &["env", "setup"])?;
        self.variables(&env.checks, &["env", "checks"])?;
        let is_rooted = |path: &String| path.starts_with('/') || path.starts_with("~/");
        let is_inside =
            |path: &String| !path.is_empty() && !path.starts_with('/') && !path.split('/').any(|part| part == "..");
        let is_filter =
            |filter: &str| filter == "blob:none" || filter.strip_prefix("blob:limit=").is_some_and(text::is_name);
        let rooted = "give absolute paths, or ones that begin with ~/";
        self.require(sandbox.read.iter().all(is_rooted), &["sandbox", "read"], rooted)?;
        self.require(sandbox.write.iter().all(is_rooted), &["sandbox", "write"], rooted)?;
        self.require(sandbox.hide.iter().all(is_rooted), &["sandbox", "hide"], rooted)?;
        for entry in &sandbox.hosts {
            entry
                .parse::<crate::hosts::Host>()
                .map_err(|why| SettingsError::at(self.source, &["sandbox", "hosts"], why))?;
        }
        let fewer = format!("list at most {}; an entry like *.example.com stands for many", crate::limits::HOSTS);
        self.require(sandbox.hosts.len() <= crate::limits::HOSTS, &["sandbox", "hosts"], &fewer)?;
        self.require(git.sparse.iter().all(is_inside), &["git", "sparse"], "give folders from the repository's root")?;
        self.require(
            git.filter.as_deref().is_none_or(is_filter),
            &["git", "filter"],
            "use blob:none or blob:limit=SIZE",
        )?;
        self.require(
            commit.author.is_some() == commit.author().is_some(),
            &["commit", "author"],
            "write it like Name <address>",
        )
    }

    fn forge(&self, forge: &ForgeSettings) -> ValidationResult {
        let rules = [
            (
                "url",
                forge.url.is_some() || forge.kind != ForgeKind::Gitea,
                "give the instance's root, like https://git.example.com",
            ),
            ("url", is_plain_url(forge.url()), "write it like https://git.example.com, with no user or password"),
            ("repo", forge.repo.as_deref().is_none_or(|repo| forge.is_repo(repo)), "write it like owner/name"),
            ("token_env", is_variable(forge.token_env()), VARIABLE_RULE),
            ("app_key_env", is_variable(&forge.app_key_env), VARIABLE_RULE),
            ("webhook_secret_env", forge.webhook_secret_env.as_deref().is_none_or(is_variable), VARIABLE_RULE),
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

    fn tracker(&self, tracker: &TrackerSettings) -> ValidationResult {
        let is_jira = tracker.kind == TrackerKind::Jira;
        let is_key = tracker.project.starts_with(|c: char| c.is_ascii_alphanumeric())
            && tracker.project.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let is_cloud = tracker.url().ends_with(".atlassian.net");
        let is_named = |name: &String| !name.trim().is_empty();
        let rules = [
            ("kind", self.settings.forge.is_some(), "a tracker holds only issues; add [forge] for the pull requests"),
            ("url", tracker.url.is_some() || !is_jira, "give the site's root, like https://example.atlassian.net"),
            ("url", is_plain_url(tracker.url()), "write it like https://jira.example.com, with no user or password"),
            ("project", is_key, "give the key that the issues begin with, such as ENG for ENG-12"),
            ("token_env", is_variable(tracker.token_env()), VARIABLE_RULE),
            ("email", tracker.email.is_some() || !is_cloud, "Jira Cloud needs the address of the token's account"),
            ("email", tracker.email.is_none() || is_jira, "only Jira Cloud needs it; leave it out"),
            ("webhook_secret_env", tracker.webhook_secret_env.as_deref().is_none_or(is_variable), VARIABLE_RULE),
            ("label", is_named(&tracker.label), "name the label that starts a task"),
            ("label", !is_jira || !tracker.label.contains(char::is_whitespace), "Jira's labels hold no space"),
            ("assignee", tracker.assignee.iter().all(is_named), "name an account, or leave it out"),
            ("people", tracker.people.iter().all(is_named), "name each account by its id or e-mail address"),
            ("poll", tracker.poll.0.as_millis() >= 100, "make it at least 100ms"),
        ];
        rules.into_iter().try_for_each(|(key, holds, otherwise)| self.require(holds, &["tracker", key], otherwise))
    }

    fn notify(&self, notify: &NotifySettings) -> ValidationResult {
        self.require(is_variable(&notify.url_env), &["notify", "url_env"], VARIABLE_RULE)?;
        self.require(notify.secret_env().is_none_or(is_variable), &["notify", "secret_env"], VARIABLE_RULE)?;
        self.require(
            notify.dashboard_url.as_deref().is_none_or(is_plain_url),
            &["notify", "dashboard_url"],
            "write it like https://drover.example.com, with no user or password",
        )
    }

    fn limits(&self) -> ValidationResult {
        let limits = &self.settings.limits;
        let above_zero = [
            ("tries", limits.tries > 0),
            ("task_jobs", limits.task_jobs > 0),
            ("running_jobs", limits.running_jobs != Some(0)),
            ("jobs_per_worker", limits.jobs_per_worker != Some(0)),
            ("phase_timeout", !limits.phase_timeout.0.is_zero()),
            ("hook_timeout", limits.hook_timeout.is_none_or(|timeout| !timeout.0.is_zero())),
            ("stall_timeout", !limits.stall_timeout.0.is_zero()),
            ("progress_timeout", !limits.progress_timeout.0.is_zero()),
            ("task_usd", limits.task_usd > 0.0),
            ("task_tokens", limits.task_tokens > 0),
            ("day_usd", limits.day_usd.is_none_or(|cap| cap > 0.0)),
            ("month_usd", limits.month_usd.is_none_or(|cap| cap > 0.0)),
        ];
        above_zero.into_iter().try_for_each(|(key, holds)| self.require(holds, &["limits", key], "make it more than 0"))
    }

    fn phase_list(&self) -> ValidationResult {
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

    fn phase_tables(&self) -> ValidationResult {
        for (name, phase) in &self.settings.phase {
            let key = &["phase", name.as_str()];
            let is_of_race = matches!(self.settings.phase_kind(name), PhaseKind::RaceTests | PhaseKind::RaceJudge);
            if BUILT_IN_PHASES.contains(&name.as_str()) || is_of_race {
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
            self.require(
                !phase.prompt_only || (phase.prompt.is_some() && self.settings.phase_kind(name).commits()),
                &["phase", name, "prompt_only"],
                "this needs a `prompt` and a phase that commits, since other agents must be told what to write",
            )?;
            let has_time = phase.timeout.is_none_or(|timeout| !timeout.0.is_zero());
            self.require(has_time, &["phase", name, "timeout"], "make it more than 0")?;
            self.require(phase.running_jobs != Some(0), &["phase", name, "running_jobs"], "make it more than 0")?;
            if let Some(agent) = &phase.agent {
                self.agent(agent, &["phase", name, "agent"])?;
            }
        }
        Ok(())
    }
}
