//! Writes the workers' heartbeats to the store, in one statement with a row for each worker.

use std::{
    mem,
    pin::pin,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use tokio::time::timeout;

use crate::server::{
    fleet::{ConnectedWorker, RenewalHealth},
    runtime::{Loop, Next, Topic},
    services::Services,
    store::StoreError,
};

/// However short the lease, a busy database gets this long to renew it.
const LEAST_TIME_ALLOWED: Duration = Duration::from_secs(1);

pub struct Renewals(pub Services);

#[async_trait]
impl Loop for Renewals {
    fn topic(&self) -> Topic {
        Topic::Renewals
    }

    async fn tick(&mut self) -> Result<Next, StoreError> {
        let (started, allowed) = (Instant::now(), (self.0.lease / 3).max(LEAST_TIME_ALLOWED));
        let mut renewing = pin!(self.renew());
        let renewed = match timeout(allowed, &mut renewing).await {
            Ok(renewed) => renewed,
            Err(_) => {
                self.note_late(started, allowed);
                renewing.await
            }
        };
        renewed.inspect_err(|_| self.note_late(started, allowed))?;
        let health = &mut self.0.fleet.lock().renewal_health;
        if let RenewalHealth::Late(_) = health {
            *health = RenewalHealth::Recovered(Instant::now());
        }
        Ok(Next::WhenWoken)
    }
}

impl Renewals {
    async fn renew(&self) -> Result<(), StoreError> {
        let beats: Vec<_> = mem::take(&mut self.0.fleet.lock().heartbeats).into_values().collect();
        let noted = self.0.store.note_heartbeats(&beats).await?;
        // A worker whose row could not be written must not lose its jobs.
        let skipped = beats.into_iter().filter(|beat| !noted.contains(&beat.from.worker.name));
        let jobs: Vec<_> = skipped.flat_map(|beat| beat.jobs).collect();
        if jobs.is_empty() { Ok(()) } else { self.0.store.renew(&jobs).await }
    }

    /// A replica that cannot renew for `allowed` disconnects its workers, or another replica would expire their jobs.
    fn note_late(&self, started: Instant, allowed: Duration) {
        let mut state = self.0.fleet.lock();
        let mut since = if let RenewalHealth::Late(since) = state.renewal_health { since } else { started };
        if since.elapsed() >= allowed && !state.workers.is_empty() {
            tracing::warn!("cannot renew leases in time, so the workers must reconnect");
            state.workers.values().for_each(ConnectedWorker::end);
            since = Instant::now();
        }
        state.renewal_health = RenewalHealth::Late(since);
    }
}
