//! The exit codes that scripts rely on.

use drover::v1::Task;

use crate::output;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    WrongUsage = 2,
    NeedsPerson = 3,
    TimedOut = 4,
}

/// Arguments that are wrong in a way that the parser cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongUsage(pub String);

impl Exit {
    /// Returns the exit code for a task that is no longer followed.
    pub fn of(task: &Task) -> Self {
        if task.is_delivered() { Self::Done } else { Self::NeedsPerson }
    }

    /// Tells the user of the error that ended a command.
    pub fn report(error: &anyhow::Error) -> Self {
        if error.is::<output::ClosedPipe>() {
            return Self::Done;
        }
        output::error(&format!("{error:#}"));
        if error.is::<WrongUsage>() { Self::WrongUsage } else { Self::Failed }
    }

    /// Returns this code even if stdout was closed, so that `| head` cannot turn a failure into success.
    pub fn after(self, printed: anyhow::Result<()>) -> anyhow::Result<Self> {
        match printed {
            Err(error) if !error.is::<output::ClosedPipe>() => Err(error),
            _ => Ok(self),
        }
    }
}
