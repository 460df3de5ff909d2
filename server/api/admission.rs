//! Bounds the calls in flight before their bodies are read, so that overload costs time and not memory.
//!
//! Each kind of call has its own limit. A worker's stream, which carries heartbeats and results, never waits here.

use std::{sync::Arc, time::Duration};

use http::request::Parts;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::ApiError;

/// How long a call waits to be admitted before it fails with `Busy`.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// A call's place among those in flight.
#[derive(Clone)]
pub struct Admitted {
    _permit: Arc<OwnedSemaphorePermit>,
}

pub struct CallLimits {
    logs: Arc<Semaphore>,
    uploads: Arc<Semaphore>,
    calls: Arc<Semaphore>,
}

impl Default for CallLimits {
    fn default() -> Self {
        let [logs, uploads, calls] = [32, 32, 256].map(|places| Arc::new(Semaphore::new(places)));
        Self { logs, uploads, calls }
    }
}

impl CallLimits {
    /// Returns the place that the caller must hold until the call is answered. A batch of log gets its place as an
    /// extension instead, so that its handler can give the place up early.
    pub async fn enter(&self, request: &mut Parts) -> Result<Option<Admitted>, ApiError> {
        match request.uri.path().rsplit('/').next().unwrap_or_default() {
            // These calls are long-lived, and count against their token's stream limit instead.
            "Work" | "WaitTask" => Ok(None),
            "AppendLog" => {
                request.extensions.insert(admit(&self.logs).await?);
                Ok(None)
            }
            "UploadCheckpoint" => admit(&self.uploads).await.map(Some),
            _ => admit(&self.calls).await.map(Some),
        }
    }
}

async fn admit(gate: &Arc<Semaphore>) -> Result<Admitted, ApiError> {
    let permit = tokio::time::timeout(LONGEST_WAIT, gate.clone().acquire_owned()).await;
    permit.ok().and_then(Result::ok).map(|permit| Admitted { _permit: Arc::new(permit) }).ok_or(ApiError::Busy)
}
