//! Sends a job's log to the server from the spool, one batch at a time.

use std::{
    io::{self, Write},
    time::Duration,
};

use drover::{limits, v1::JobRef};

use super::JobLog;
use crate::worker::uplink::{Uplink, UplinkError, retry_while_unavailable};

/// Lines that come this close together share a batch, unless the job ends.
const GATHER: Duration = Duration::from_millis(50);

impl JobLog {
    /// Returns once the log has ended and the server has all of it. Retries throughout any outage.
    pub async fn ship(&self, uplink: &Uplink, job: &JobRef) -> Result<(), UplinkError> {
        let mut extent = self.extent.subscribe();
        let mut stored = 0;
        loop {
            let _ = extent.wait_for(|extent| extent.ended || extent.bytes > stored).await;
            let is_due = extent.wait_for(|extent| extent.ended || extent.bytes >= stored + limits::LOG_BATCH as u64);
            let _ = tokio::time::timeout(GATHER, is_due).await;
            if extent.borrow().bytes <= stored {
                return Ok(());
            }
            let batch = self.spool().read(stored)?;
            let now_stored = retry_while_unavailable(|| uplink.append_log(job, stored, &batch)).await?;
            if now_stored == stored {
                return Err(UplinkError::Refused("the server stores no more of it".to_owned()));
            }
            stored = now_stored;
        }
    }

    /// Writes the log to stderr instead of a server, until the log has ended.
    pub async fn print(&self) {
        let (mut extent, mut printed) = (self.extent.subscribe(), 0);
        while extent.wait_for(|extent| extent.ended || extent.bytes > printed).await.is_ok() {
            let Ok(batch) = self.spool().read(printed) else { return };
            printed += batch.len() as u64;
            drop(io::stderr().write_all(batch.as_bytes()));
        }
    }
}
