//! The signal that ends a job early, by stopping or revoking it. A stop may become a revocation, never the reverse.

use tokio_util::sync::CancellationToken;

use crate::worker::failure::{Failure, FailureKind};

#[derive(Clone)]
pub struct Cancellation {
    revoked: CancellationToken,
    /// A child of `revoked`, so that revoking the job cancels both tokens.
    stopped_or_revoked: CancellationToken,
}

impl Default for Cancellation {
    fn default() -> Self {
        let revoked = CancellationToken::new();
        Self { stopped_or_revoked: revoked.child_token(), revoked }
    }
}

impl Cancellation {
    /// Stops a job that is still live, so its work and its log are stored.
    pub fn stop(&self) {
        self.stopped_or_revoked.cancel();
    }

    /// Ends a job that is superseded. The server accepts nothing more from it but its usage.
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
        self.stopped_or_revoked.cancelled().await;
        if self.is_revoked() { Failure::revoked() } else { FailureKind::Stopped.because("the job was stopped") }
    }
}
