//! Ends the leases that nobody renews.
//!
//! A worker cannot renew while the server or the database is down or slow. A replica therefore expires nothing until
//! the database has answered promptly for a full lease, so that an outage costs no job.

use std::time::{Duration, Instant};

use async_trait::async_trait;

use crate::server::{
    fleet::RenewalHealth,
    pipeline::Input,
    runtime::{Loop, Next, Topic},
    services::Services,
    store::StoreError,
};

/// How soon an overdue job that has not been ended is checked again.
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub struct Expiry {
    services: Services,
    /// When the present run of prompt passes began, and when its latest pass ended.
    contact: Option<(Instant, Instant)>,
}

impl Expiry {
    pub fn new(services: Services) -> Self {
        Self { services, contact: None }
    }
}

#[async_trait]
impl Loop for Expiry {
    fn topic(&self) -> Topic {
        Topic::Expiry
    }

    async fn tick(&mut self) -> Result<Next, StoreError> {
        let Services { store, fleet, runtime, lease, .. } = &self.services;
        // An error leaves `contact` empty.
        let (contact, started, interval) = (self.contact.take(), Instant::now(), *lease / 4);
        let trusted_in = |since: Instant| match fleet.lock().renewal_health {
            RenewalHealth::Prompt => lease.saturating_sub(since.elapsed()),
            RenewalHealth::Recovered(time) => lease.saturating_sub(since.max(time).elapsed()),
            RenewalHealth::Late(_) => *lease,
        };
        let due_in = lease.saturating_sub(store.oldest_renewal().await?);
        let wait = contact.map_or(*lease, |(since, _)| trusted_in(since)).max(due_in);
        let overdue = if wait.is_zero() { store.overdue_jobs(*lease).await? } else { Vec::new() };
        // A slow pass, or a long gap before it, means that the database or this process stood still.
        let contact = contact.filter(|(_, last)| started.elapsed() < *lease / 2 && last.elapsed() < 3 * interval);
        let since = contact.map_or_else(Instant::now, |(since, _)| since);
        self.contact = Some((since, Instant::now()));
        if !wait.is_zero() || !trusted_in(since).is_zero() {
            return Ok(Next::After(if wait.is_zero() { interval } else { wait.min(interval) }));
        }

        let (state, silence) = (fleet.lock(), humantime::format_duration(*lease));
        let expired =
            overdue.into_iter().filter(|(job, worker)| !state.is_renewed(worker, *job)).map(|(job, worker)| {
                let why = format!("the lease expired: worker {worker} was silent for {silence}");
                (job.task, Input::Lost { job: job.id, why }.into())
            });
        // A locked task would make this pass look slow, so the jobs are ended in a separate tokio task.
        let (expired, services) = (expired.collect(), self.services.clone());
        runtime.spawn(async move { _ = services.apply_each(expired).await });
        Ok(Next::After(interval.min(RETRY_AFTER)))
    }
}
