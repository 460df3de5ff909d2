//! Keeps the store and this replica's workers in step, in a few statements however many workers there are.

use std::{collections::HashSet, mem, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use crate::server::{
    Services,
    fleet::{Seat, limited_agents},
    store::{Queue, Standing, StoreError},
};

/// Heartbeats that arrive within this time share a write.
const RENEW_EVERY: Duration = Duration::from_millis(100);
/// However short the lease, a busy database gets this long to renew it.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
/// How late a worker may hear of a directive that another replica took.
const RECONCILE_EVERY: Duration = Duration::from_millis(750);
/// Finds what other replicas queued, and what has come out of its backoff.
const STIR_EVERY: Duration = Duration::from_millis(250);

pub async fn stir_for_ever(services: Services) {
    loop {
        if let Err(error) = stir_all(&services).await {
            tracing::debug!("cannot read the queues: {error}");
        }
        sleep(STIR_EVERY).await;
    }
}

async fn stir_all(services: &Services) -> Result<(), StoreError> {
    services.projects.refresh(&services.store).await?;
    let queues = services.store.queues().await?;
    let lacks_an_agent = |seat: &Seat| seat.worker.benches.iter().any(|it| !it.limited && !it.agent.is_empty());
    let mut workers = Vec::new();
    let has_fallback = |queue: &Queue| {
        services.projects.get(&queue.project).is_some_and(|it| it.settings.fallback_for(&queue.phase).is_some())
    };
    if queues.iter().any(has_fallback) && services.fleet.lock().seats.values().any(lacks_an_agent) {
        workers = services.store.workers("", i64::MAX, services.lease).await?;
    }
    let mut state = services.fleet.lock();
    state.limited_agents = limited_agents(&workers);
    queues.into_iter().for_each(|queue| state.stir(queue));
    services.fleet.wake_claims();
    Ok(())
}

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
