//! Any program that speaks the Agent Client Protocol on its stdin and stdout.

mod calls;
mod client;
pub mod gemini;
mod permissions;

use std::{io, path::PathBuf};

pub use client::Client;
use uuid::Uuid;

use super::{Agent, Brief, Invocation, Login, Report, report::require_start};
use crate::worker::{
    environment::Environment,
    failure::{Failure, FailureKind},
    process::Exit,
};

pub struct Acp(pub Brief);

impl Acp {
    fn gemini_folder(&self) -> Option<PathBuf> {
        drover::agent_setup::gemini_folder().filter(|_| self.0.settings.is_gemini())
    }
}

impl Agent for Acp {
    fn environment(&self) -> Environment {
        self.0.environment(&[])
    }

    /// Handles only Gemini CLI. For other agents, the project must list the files.
    fn take_login(&self, environment: &mut Environment, _command: &mut Vec<String>) -> Login {
        let folder = self.gemini_folder().filter(|_| !self.0.logs_in_itself());
        folder
            .map(|folder| gemini::take(self.0.settings.program(), folder, &self.0.setup, environment))
            .unwrap_or_default()
    }

    fn secret_files(&self) -> Vec<PathBuf> {
        self.gemini_folder()
            .iter()
            .flat_map(|folder| [gemini::TOKENS, "settings.json"].map(|name| folder.join(name)))
            .collect()
    }

    fn invocation(&self, prompt: &str, _resume: Option<Uuid>) -> io::Result<Invocation> {
        let (client, input) = Client::new(self.0.clone(), self.0.setup.instructions.clone() + prompt);
        let command = [self.0.command(), gemini::server_flags(&self.0.setup)].concat();
        Ok(Invocation { command, input, format: Some(Box::new(client)) })
    }

    /// Ignores the exit code once the turn has ended, since the code then only shows how the agent handled its stdin
    /// closing.
    fn judge(&self, exit: &Exit, report: &Report) -> Result<(), Failure> {
        require_start(&self.0.settings, exit)?;
        report.check()?;
        if report.result.is_some() {
            return Ok(());
        }
        let hint = if report.was_answered { "" } else { client::MODE_HINT };
        Err(FailureKind::Failed.because(report.explain(&format!("the agent {exit} before its turn had ended{hint}"))))
    }
}
