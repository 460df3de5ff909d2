//! Keeps the store and this replica's workers in step, in a few statements however many workers there are.

use std::{collections::HashSet, mem, time::Duration};

use drover::v1::{WorkerState, work_response::Message};
use tokio::time::{Instant, sleep, timeout};

use super::seat::Seat;
use crate::{
    Services,
    store::{Standing, StoreError},
};

/// Heartbeats that arrive within this time share a write.
const RENEW_EVERY: Duration = Duration::from_millis(100);
/// However short the lease, a busy database gets this long to renew it.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
/// How late a worker may hear of a directive that another replica took.
const RECONCILE_EVERY: Duration = Duration::from_millis(750);

/// A replica that cannot renew sends its workers away, or another replica would expire their jobs.
pub async fn renew_for_ever(services: Services) {
    let patience = (services.lease / 6).max(LEAST_PATIENCE);
    let mut failing_since = None;
    loop {
        if failing_since.is_none() {
            services.fleet.has_heartbeats().await;
        }
        let began = Instant::now();
        let silent = |_| Err(StoreError::Unavailable("it does not answer".into()));
        match timeout(patience, renew(&services)).await.unwrap_or_else(silent) {
            Ok(()) => failing_since = None,
            Err(error) if failing_since.get_or_insert(began).elapsed() < patience => {
                tracing::debug!("cannot renew leases: {error}");
            }
            Err(error) => {
                tracing::warn!("cannot renew leases, so workers must dial again: {error}");
                services.fleet.lock().seats.values().for_each(Seat::end);
                failing_since = None;
            }
        }
        sleep(RENEW_EVERY).await;
    }
}

async fn renew(services: &Services) -> Result<(), StoreError> {
    let (renewals, beats) = {
        let mut state = services.fleet.lock();
        let heard = mem::take(&mut state.heard);
        let beats: Vec<_> =
            heard.iter().filter_map(|name| state.seats.get(name)).map(|seat| seat.registration()).collect();
        (mem::take(&mut state.renewals), beats)
    };
    if !renewals.is_empty() {
        services.store.renew(&renewals).await?;
    }
    services.store.note_heartbeats(&beats).await
}

pub async fn reconcile_for_ever(services: Services) {
    loop {
        sleep(RECONCILE_EVERY).await;
        let tasks: Vec<i64> = services.fleet.lock().holders.keys().map(|task| task.0).collect();
        if let Err(error) = async { tokio::try_join!(reconcile(&services, &tasks), pass_on_drains(&services)) }.await {
            tracing::debug!("cannot reconcile: {error}");
        }
    }
}

/// Tells the holders of `tasks` whatever has happened to them, wherever it was decided.
pub(super) async fn reconcile(services: &Services, tasks: &[i64]) -> Result<(), StoreError> {
    if tasks.is_empty() {
        return Ok(());
    }
    let mut standings = services.store.standings(tasks).await?;
    let known: HashSet<i64> = standings.iter().map(|standing| standing.task).collect();
    let unknown = tasks.iter().filter(|task| !known.contains(task));
    standings.extend(unknown.map(|&task| Standing {
        task,
        has_ended: true,
        jobs: i32::MAX,
        jobs_at_replan: 0,
        job_stopping: None,
    }));
    let mut state = services.fleet.lock();
    standings.into_iter().for_each(|standing| state.reconcile(standing));
    Ok(())
}

async fn pass_on_drains(services: &Services) -> Result<(), StoreError> {
    let requests = services.store.drain_requests().await?;
    requests.into_iter().for_each(|(name, drain)| services.fleet.drain(&name, drain));
    Ok(())
}

impl super::Fleet {
    /// Does nothing if the worker is on another replica, which finds the request in the store.
    pub fn drain(&self, name: &str, drain: drover::v1::Drain) {
        if let Some(seat) = self.lock().seats.get(name).filter(|seat| seat.worker.state() == WorkerState::Online) {
            seat.send(Message::Drain(drain));
        }
    }
}
