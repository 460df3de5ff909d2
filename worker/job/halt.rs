//! The order to end a job early. A stop may become a revocation, never the reverse.

use tokio_util::sync::CancellationToken;

use crate::worker::failure::{Failure, FailureKind};

#[derive(Clone)]
pub struct Halt {
    revoked: CancellationToken,
    /// Stopped or revoked.
    halted: CancellationToken,
}

impl Default for Halt {
    fn default() -> Self {
        let revoked = CancellationToken::new();
        Self { halted: revoked.child_token(), revoked }
    }
}

impl Halt {
    /// The job is still live: its work and its log are stored.
    pub fn stop(&self) {
        self.halted.cancel();
    }

    /// The job is superseded: the server takes nothing more from it but its usage.
    pub fn revoke(&self) {
        self.revoked.cancel();
    }

    pub fn is_revoked(&self) -> bool {
        self.revoked.is_cancelled()
    }

    pub async fn revoked(&self) {
        self.revoked.cancelled().await;
    }

    pub async fn requested(&self) -> Failure {
        self.halted.cancelled().await;
        if self.is_revoked() { Failure::revoked() } else { FailureKind::Stopped.because("the job was stopped") }
    }
}
