//! Runs the `drover` program.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use super::{Output, Process, Scratch};

#[derive(Clone)]
pub struct Cli {
    scratch: Scratch,
    folder: PathBuf,
    env: Vec<(String, String)>,
}

impl Cli {
    /// Creates a CLI that has no server configured.
    pub fn new(scratch: &Scratch) -> Self {
        Self { scratch: scratch.clone(), folder: scratch.path(""), env: Vec::new() }
    }

    pub fn with(&self, variable: &str, value: &str) -> Self {
        let mut cli = self.clone();
        cli.env.push((variable.into(), value.into()));
        cli
    }

    pub fn inside(&self, folder: &Path) -> Self {
        Self { folder: folder.into(), ..self.clone() }
    }

    pub async fn run(&self, args: &[&str]) -> Output {
        self.start(args).ends().await
    }

    pub fn start(&self, args: &[&str]) -> Process {
        Process::start(&self.scratch, &mut self.command(args))
    }

    pub fn start_on_terminal(&self, args: &[&str]) -> Process {
        Process::start_on_terminal(&self.scratch, self.command(args))
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.scratch.command(env!("CARGO_BIN_EXE_drover"));
        command.args(args).envs(self.env.iter().cloned()).current_dir(&self.folder);
        command
    }
}
