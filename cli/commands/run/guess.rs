//! Verifies the settings that `run` has guessed, before any money is spent on an agent.

use std::fs;

use anyhow::{Result, anyhow};
use sha2::{Digest, Sha256};

use crate::{output, repo::detect::Detected, trial::Trial};

/// Returns the text of the settings that work. The result is cached, so a guess is tried once for each commit.
pub async fn prove(trial: Trial<'_>, mut guess: Detected) -> Result<String> {
    let record = trial.job.data.join("proved-settings").join(trial.repo.project_name());
    let subject = format!("{} {} {}", trial.tip.commit, trial.job.sandbox, guess.to_toml());
    let heading = format!("# {}\n", hex::encode(Sha256::digest(subject)));
    if let Some(proved) = fs::read_to_string(&record).unwrap_or_default().strip_prefix(&heading) {
        return Ok(proved.to_owned());
    }
    let proof = trial.of_guess(&mut guess).await?.map_err(|failure| {
        anyhow!(
            "{}\nNo agent has run. Drover guessed those commands: install what is missing, or write settings that work \
             with `drover init`",
            failure.trim_end()
        )
    })?;
    output::note(&format!("The guessed settings work: {proof}"));
    record.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(record, heading + &guess.to_toml())?;
    Ok(guess.to_toml())
}
