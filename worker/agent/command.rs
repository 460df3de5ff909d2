//! Any program as an agent. Its exit code decides, unless what it printed says otherwise.

use std::{io, sync::Arc};

use drover::v1::{self, AgentOutput};
use uuid::Uuid;

use super::{Agent, Report, Transcripts};
use crate::{
    data::TaskFolder,
    failure::{Failure, FailureKind},
    process::{Exit, environment::Environment},
};

/// `EX_TEMPFAIL` of sysexits.h.
const TRY_AGAIN: i32 = 75;

pub struct Command(pub v1::Agent);

impl Agent for Command {
    fn environment(&self) -> Environment {
        Environment::allowing(&self.0.env.iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn command(&self, _task: &TaskFolder, _resume: Option<Uuid>) -> io::Result<Vec<String>> {
        Ok(self.0.command.clone())
    }

    fn transcripts(&self, _task: &TaskFolder) -> Option<Arc<dyn Transcripts>> {
        None
    }

    fn prints_events(&self) -> bool {
        self.0.output() == AgentOutput::Claude
    }

    fn judge(&self, exit: &Exit, report: &Report) -> Result<(), Failure> {
        if let Exit::NotStarted(cause) = exit {
            let program = self.0.command.first().map_or("", String::as_str);
            return Err(FailureKind::AgentUnfit.because(format!(
                "cannot start the agent's program '{program}': {cause}; install it on the worker, or correct agent.command"
            )));
        }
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
        let judge = |exit| Command(v1::Agent::default()).judge(&exit, &Report::default()).map_err(|f| f.kind);
        assert_eq!(judge(Exit::Code(0)), Ok(()));
        assert_eq!(judge(Exit::Code(1)), Err(FailureKind::Failed));
        assert_eq!(judge(Exit::Signal(9)), Err(FailureKind::Failed));
        assert_eq!(judge(Exit::Code(75)), Err(FailureKind::Transient));
        assert_eq!(judge(Exit::NotStarted("no such file".into())), Err(FailureKind::AgentUnfit));
    }
}
