//! `init`: writes a repository's first `drover.toml`.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::Globals;
use crate::{
    output::{self, format},
    repo::{FILE_NAME, Repo, detect::Detected},
};

#[derive(clap::Args)]
pub struct Init {
    /// Any folder in the repository
    #[arg(long, default_value = ".", value_name = "PATH")]
    repo: String,
    /// Replace a drover.toml that is there
    #[arg(long)]
    force: bool,
}

impl Init {
    pub fn run(self, globals: &Globals) -> Result<()> {
        let repo = Repo::locate(&self.repo)?;
        let root = repo.checkout().with_context(|| format!("{} has no working tree; clone it first", repo.location))?;
        let path = root.join(FILE_NAME);
        let shown = path.display().to_string();
        ensure!(
            self.force || path.symlink_metadata().is_err(),
            "{shown} already exists; edit it, or replace it with --force"
        );

        let detected = Detected::in_folder(root);
        fs::write(&path, detected.to_toml()).with_context(|| format!("cannot write {shown}"))?;

        let Detected { setup, checks } = detected;
        if globals.json {
            return output::raw(output::json_line(
                &serde_json::json!({ "path": shown, "setup": setup, "checks": checks }),
            )?);
        }
        if checks.is_empty() {
            output::warning("found no checks; list yours under `checks`, or tasks are delivered unverified");
        }
        let next = "drover run \"what to change\"".to_owned();
        output::raw(format::fields(&[
            ("Wrote", shown),
            ("Setup", setup.join("\n")),
            ("Checks", checks.join("\n")),
            ("Next", next),
        ]))
    }
}
