//! Runs any program as an agent. The exit code decides the outcome, unless the output shows a failure.

use std::io;

use drover::v1::AgentOutput;
use uuid::Uuid;

use super::{Agent, Brief, Format, Invocation, Report, claude, codex, report::require_start};
use crate::worker::{
    environment::Environment,
    failure::{Failure, FailureKind},
    process::Exit,
};

/// `EX_TEMPFAIL` of sysexits.h.
const TRY_AGAIN: i32 = 75;

pub struct Command(pub Brief);

impl Agent for Command {
    fn environment(&self) -> Environment {
        self.0.environment(&[])
    }

    fn invocation(&self, prompt: &str, _resume: Option<Uuid>) -> io::Result<Invocation> {
        let format: Option<Box<dyn Format>> = match self.0.settings.output() {
            AgentOutput::Claude => Some(Box::new(claude::Events::default())),
            AgentOutput::Codex => Some(Box::new(codex::Events)),
            AgentOutput::Text | AgentOutput::Unspecified => None,
        };
        Ok(Invocation { command: self.0.command(), input: prompt.to_owned(), format })
    }

    fn judge(&self, exit: &Exit, report: &Report) -> Result<(), Failure> {
        require_start(&self.0.settings, exit)?;
        report.check()?;
        match exit {
            Exit::Code(0) => Ok(()),
            Exit::Code(TRY_AGAIN) => Err(FailureKind::Transient.because(report.explain(&format!("the agent {exit}")))),
            _ => Err(FailureKind::Failed.because(report.explain(&format!("the agent {exit}")))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exit_code_decides() {
        let command = Command(Brief::example("/t".as_ref(), &Default::default()));
        let judge = |exit| command.judge(&exit, &Report::default()).map_err(|f| f.kind);
        assert_eq!(judge(Exit::Code(0)), Ok(()));
        assert_eq!(judge(Exit::Code(1)), Err(FailureKind::Failed));
        assert_eq!(judge(Exit::Signal(9)), Err(FailureKind::Failed));
        assert_eq!(judge(Exit::Code(75)), Err(FailureKind::Transient));
        assert_eq!(judge(Exit::NotStarted("no such file".into())), Err(FailureKind::AgentUnfit));
    }
}
