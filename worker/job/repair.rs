//! Rebuilds a damaged clone and continues the job from what the server holds, so that the damage spends no try.

use std::time::Instant;

use super::{Findings, Job};
use crate::worker::failure::{Failure, FailureKind};

impl Job<'_> {
    pub(super) async fn act_and_repair(&self, findings: &mut Findings) -> Result<(), Failure> {
        let began = Instant::now();
        let failure = match self.act(findings).await {
            Err(failure) if failure.may_be_damaged_clone => failure,
            outcome => return outcome,
        };
        let rebuild = async { Ok::<_, Failure>(self.clone_of_project().await?.rebuild_if_damaged(began).await?) };
        if !self.unless_interrupted(rebuild).await.unwrap_or(false) {
            return Err(failure);
        }
        let message = format!("the worker's clone was damaged, and is made anew ({})", failure.message);
        if findings.result.usage.is_some() {
            // The agent has run, and may have stored a newer checkpoint than this lease names.
            return Err(FailureKind::Transient.because(message));
        }
        self.log.warn(&message);
        self.act(findings).await
    }
}
