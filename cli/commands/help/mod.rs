//! Documentation of the command line: help with examples, shell completions and manual pages.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};

use super::Cli;
use crate::output;

/// One command a line. Each is shown in the help of the command that it begins with.
const EXAMPLES: &str = include_str!("examples.txt");

pub fn command_line() -> Command {
    Cli::command().mut_subcommands(|command| with_examples("drover", command))
}

fn with_examples(parent: &str, command: Command) -> Command {
    let path = format!("{parent} {}", command.get_name());
    let is_own = |line: &&str| line.strip_prefix(&path).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '));
    let examples: String = EXAMPLES.lines().filter(is_own).map(|line| format!("\n  {line}")).collect();
    let command = command.mut_subcommands(|inner| with_examples(&path, inner));
    if examples.is_empty() {
        return command;
    }
    let remarks = command.get_after_help().map(|remarks| format!("{remarks}\n\n")).unwrap_or_default();
    command.after_help(format!("{remarks}Examples:{examples}"))
}

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // The script is generated in memory, because the generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "drover", &mut script);
        output::raw(script)
    }
}

#[derive(clap::Args)]
pub struct Man {
    /// The folder to write them in. It is made if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Man {
    pub fn run(self) -> Result<()> {
        let written =
            fs::create_dir_all(&self.folder).and_then(|()| clap_mangen::generate_to(command_line(), &self.folder));
        written.with_context(|| format!("cannot write in {}; name another folder", self.folder.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Splits a command line into arguments, up to a comment, a pipe or a redirection.
    fn words(line: &str) -> Vec<&str> {
        let parts = line.split('"').enumerate();
        let words =
            parts.flat_map(|(nth, part)| if nth % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
        words.take_while(|word| !["#", "|", ">"].contains(word)).collect()
    }

    #[test]
    fn every_example_parses_and_every_command_has_one() {
        for line in EXAMPLES.lines() {
            assert!(command_line().try_get_matches_from(words(line)).is_ok(), "{line}");
        }
        for command in command_line().get_subcommands().filter(|command| !command.is_hide_set()) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains("Examples:"), "examples.txt has no line for `{}`", command.get_name());
        }
    }
}
