//! Bounds the calls in flight before their bodies are read, so that overload costs time and not memory.
//!
//! Each kind of call has its own limit. A worker's stream, which carries heartbeats and results, never waits here.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::ApiError;

/// How long a call waits to be admitted before it fails with `Busy`.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub struct CallLimits {
    logs: Semaphore,
    uploads: Semaphore,
    calls: Semaphore,
}

impl Default for CallLimits {
    fn default() -> Self {
        Self { logs: Semaphore::new(32), uploads: Semaphore::new(32), calls: Semaphore::new(256) }
    }
}

impl CallLimits {
    pub async fn enter(&self, path: &str) -> Result<Option<SemaphorePermit<'_>>, ApiError> {
        let gate = match path.rsplit('/').next().unwrap_or_default() {
            // These calls are long-lived, and count against their token's stream limit instead.
            "Work" | "WaitTask" => return Ok(None),
            "AppendLog" => &self.logs,
            "UploadCheckpoint" => &self.uploads,
            _ => &self.calls,
        };
        let permit = tokio::time::timeout(LONGEST_WAIT, gate.acquire()).await;
        permit.ok().and_then(Result::ok).map(Some).ok_or(ApiError::Busy)
    }
}
