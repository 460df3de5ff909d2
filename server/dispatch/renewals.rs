//! Writes the workers' heartbeats to the store, in two statements however many workers there are.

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
        let (workers, jobs) = {
            let mut state = self.0.fleet.lock();
            let heard = mem::take(&mut state.workers_with_heartbeat);
            let workers = heard.iter().filter_map(|name| state.workers.get(name)).map(ConnectedWorker::registration);
            (workers.collect::<Vec<_>>(), mem::take(&mut state.renewals))
        };
        if !jobs.is_empty() {
            self.0.store.renew(&jobs).await?;
        }
        self.0.store.note_heartbeats(&workers).await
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
