//! Any program that speaks the Agent Client Protocol on its stdin and stdout.

mod calls;
mod client;
mod permissions;

use std::io;

pub use client::Client;
use uuid::Uuid;

use super::{Agent, Brief, Invocation, Report, report::require_start};
use crate::{
    failure::{Failure, FailureKind},
    gateway::{Pointer, Route},
    process::{Exit, environment::Environment, sandbox::Login},
};

/// The one program whose login is known.
pub const GEMINI: &str = "gemini";

pub struct Acp(pub Brief);

impl Acp {
    fn is_gemini(&self) -> bool {
        self.0.settings.program().rsplit('/').next() == Some(GEMINI)
    }
}

impl Agent for Acp {
    fn environment(&self) -> Environment {
        self.0.environment(&[])
    }

    /// Other programs' files are for the project to list.
    fn login(&self) -> Login {
        let folder = std::env::home_dir().filter(|_| self.is_gemini()).map(|home| home.join(".gemini"));
        Login::within(folder, &["oauth_creds.json", "google_accounts.json"], &["settings.json"])
    }

    fn route(&self, environment: &Environment) -> Option<Route> {
        let (address, key) = ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY");
        let uses_key = environment.get(key).is_some() && environment.get("GOOGLE_GENAI_USE_VERTEXAI") != Some("true");
        (self.is_gemini() && uses_key).then(|| Route {
            provider: environment.get(address).unwrap_or("https://generativelanguage.googleapis.com").into(),
            keys: vec![key.into()],
            calls: &["POST /v1*/models/*:{generateContent,streamGenerateContent,countTokens,batchEmbedContents}"],
            authorities: "NODE_EXTRA_CA_CERTS",
            pointer: Pointer::Variable(address),
        })
    }

    fn invocation(&self, prompt: &str, _resume: Option<Uuid>) -> io::Result<Invocation> {
        let (client, input) = Client::new(self.0.clone(), self.0.instructions() + prompt);
        Ok(Invocation { command: self.0.command(), input, format: Some(Box::new(client)) })
    }

    /// Once its turn has ended, its exit code says only how it took the end of its input.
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
