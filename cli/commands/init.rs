//! `init`: detects a repository's setup and checks, verifies that they work, and writes its first `drover.toml`.

use std::{fs, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use drover::{sandbox::SandboxArgs, settings::Settings};

use super::Globals;
use crate::{
    local::{OneJob, agent, sandbox},
    output::{self, format, prompt},
    repo::{FILE_NAME, Repo, SettingsFile, detect::Detected},
    trial::Trial,
};

#[derive(clap::Args)]
pub struct Init {
    /// Any folder in the repository
    #[arg(long, default_value = ".", value_name = "PATH")]
    repo: String,
    /// Replace a drover.toml that is there
    #[arg(long)]
    force: bool,
    /// Write the guess without trying it
    #[arg(long)]
    no_verify: bool,
    /// If the guess does not work, let the agent propose settings, without asking first
    #[arg(long, conflicts_with = "no_verify")]
    ask_agent: bool,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Init {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let repo = Repo::locate(&self.repo)?;
        let root = repo.checkout().with_context(|| format!("{} has no working tree; clone it first", repo.location))?;
        let path = root.join(FILE_NAME);
        let shown = path.display().to_string();
        ensure!(
            self.force || path.symlink_metadata().is_err(),
            "{shown} already exists; edit it, or replace it with --force"
        );

        let mut guess = Detected::in_folder(root)?;
        let proof = if self.no_verify { None } else { self.prove(&repo, &path, &mut guess, globals).await? };
        fs::write(&path, guess.to_toml()).with_context(|| format!("cannot write {shown}"))?;

        let (setup, checks) = (&guess.setup, guess.commands());
        let left_out = agent::left_out(&Settings::parse(&guess.to_toml())?, Some(root));
        if globals.json {
            let report = serde_json::json!({ "path": shown, "setup": setup, "checks": checks, "proved": proof.is_some(), "notLoaded": left_out });
            return output::raw(output::json_line(&report)?);
        }
        if checks.is_empty() {
            output::warning(
                "found no checks, so tasks are delivered unverified; list yours under `checks`, or let the agent \
                 propose some with `drover init --force --ask-agent`",
            );
        }
        output::raw(format::fields(&[
            ("Wrote", shown),
            ("Setup", setup.join("\n")),
            ("Checks", checks.join("\n")),
            ("Proved", proof.unwrap_or_default()),
            ("Not loaded", left_out.join("\n")),
            ("Next", "drover run \"what to change\"".to_owned()),
        ]))
    }

    /// Tries `guess`, and updates it to the settings that work. Returns a summary of the trial, or `None` if there was
    /// nothing to try.
    async fn prove(&self, repo: &Repo, path: &Path, guess: &mut Detected, globals: &Globals) -> Result<Option<String>> {
        let data = globals.target.data()?;
        let trial = || -> Result<Trial> {
            sandbox::check(self.sandbox.sandbox, false)?;
            let job = OneJob { data: &data, sandbox: self.sandbox.sandbox, keeps_base: true };
            Ok(Trial::new(job, repo, repo.tip(None)?))
        };
        let mut verdict = if guess.is_empty() { None } else { Some(trial()?.of_guess(guess).await?) };
        let failure = match &verdict {
            Some(Err(failure)) => Some(failure.clone()),
            _ => guess.checks.is_empty().then(|| "drover found no checks".to_owned()),
        };
        if let Some(failure) = failure {
            let agent =
                SettingsFile::read(path).map_or_else(|_| Settings::default(), |file| file.settings).agent_for("plan");
            let found = agent::check(&agent, repo.checkout());
            let offer =
                format!("{failure}\nLet {} propose settings from the CI files? It spends model credit.", agent.title());
            if self.ask_agent || (found.is_ok() && prompt::confirm(&offer).await) {
                found?;
                verdict = Some(trial()?.of_proposal(&agent, guess, failure).await?);
            }
        }
        verdict.transpose().map_err(|failure| {
            output::note(&format!("\nThese settings were tried:\n\n{}", guess.commands_as_toml()));
            anyhow!(
                "{}\nNothing was written. Install what is missing and try again, let the agent propose settings with \
                 --ask-agent, or write these with --no-verify and fix them until `drover doctor` passes",
                failure.trim_end()
            )
        })
    }
}
