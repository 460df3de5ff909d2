//! Ends the leases that nobody renews.
//!
//! A worker cannot renew while the server or the database is away. So a replica expires nothing until it has had
//! a full lease of unbroken contact with the database, and an outage costs no job.

use std::time::{Duration, Instant};

use futures_util::future::join_all;

use crate::server::{Services, engine::EngineError, store::StoreError};

const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_millis(500);

pub async fn expire_for_ever(services: Services) {
    let lease = services.lease;
    let interval = (lease / 8).min(LONGEST_SWEEP_INTERVAL);
    let mut contact_since: Option<Instant> = None;
    loop {
        let before = Instant::now();
        tokio::time::sleep(interval).await;
        let unrenewed = match services.store.unrenewed(lease).await {
            // A long gap means that this process or the database stood still.
            Ok(unrenewed) if before.elapsed() < lease / 2 => unrenewed,
            broken => {
                if let (Some(_), Err(error)) = (contact_since.take(), broken) {
                    tracing::warn!("no lease expires for now: {error}");
                }
                continue;
            }
        };
        if contact_since.get_or_insert_with(Instant::now).elapsed() < lease {
            continue;
        }
        let why =
            |worker| format!("the lease expired: worker {worker} was silent for {}", humantime::format_duration(lease));
        let expired = join_all(unrenewed.into_iter().map(|(job, worker)| services.lose(job, why(worker)))).await;
        for error in expired.into_iter().filter_map(Result::err) {
            tracing::warn!("cannot expire a lease: {error}");
            contact_since.take_if(|_| matches!(error, EngineError::Store(StoreError::Unavailable(_))));
        }
    }
}
