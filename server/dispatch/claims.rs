//! The one claim path: reads the heads of the queues, places them, and has the engine lease them in a batch.

use std::{collections::HashMap, time::Duration};

use drover::v1::work_response::Message;
use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::time::{MissedTickBehavior, interval};

use super::{
    Fleet,
    placement::{Needs, load_of, place},
};
use crate::{
    Services,
    engine::{Applied, EngineError},
    pipeline::{Claim, Input},
    store::{Candidate, Queue, StoreError},
};

/// Finds what other replicas queued, and what has come out of its backoff.
const POLL: Duration = Duration::from_millis(250);
const CLAIMS_PER_QUEUE: usize = 256;

pub async fn claim_for_ever(services: Services) {
    let mut poll = interval(POLL);
    poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let is_poll = tokio::select! {
            biased;
            _ = poll.tick() => true,
            () = services.fleet.may_claim() => false,
        };
        let looked = async {
            if is_poll {
                stir_all(&services).await?;
            }
            claim(&services).await
        };
        if let Err(error) = looked.await {
            tracing::debug!("cannot claim: {error}");
        }
    }
}

async fn stir_all(services: &Services) -> Result<(), StoreError> {
    services.projects.refresh(&services.store).await?;
    let queues = services.store.queues().await?;
    services.fleet.lock().stirred.extend(queues);
    Ok(())
}

async fn claim(services: &Services) -> Result<(), StoreError> {
    let (wanted, needs) = take_stirred(services);
    if wanted.is_empty() {
        return Ok(());
    }
    let candidates = services.store.candidates(&wanted, Timestamp::now()).await?;

    let mut loads = HashMap::new();
    for project in candidates.iter().map(|candidate| &needs[&candidate.queue].project) {
        if !loads.contains_key(&project.record.name) {
            loads.insert(project.record.name.clone(), load_of(&services.store, project).await?);
        }
    }

    let claims: Vec<_> = {
        let mut state = services.fleet.lock();
        let was_cut_short =
            |(queue, count): &(Queue, usize)| candidates.iter().filter(|it| it.queue == *queue).count() == *count;
        state.stirred.extend(wanted.into_iter().filter(was_cut_short).map(|(queue, _)| queue));
        let (placed, left) = place(candidates, &needs, loads, &mut state.seats);
        state.stirred.extend(left.into_iter().map(|candidate| candidate.queue));
        let claim = |(candidate, worker): (Candidate, String)| {
            let seat = &state.seats[&worker];
            let phase = candidate.queue.phase.clone();
            (candidate, seat.session, Claim { worker, tasks_dir: seat.tasks_dir.clone(), phase, key: rand::random() })
        };
        placed.into_iter().map(claim).collect()
    };
    join_all(claims.into_iter().map(|(candidate, session, claim)| async move {
        let worker = claim.worker.clone();
        let outcome = services.engine.apply(candidate.task, Input::Claim(claim)).await;
        hand_over(&services.fleet, &worker, session, outcome);
    }))
    .await;
    Ok(())
}

/// The stirred queues that some worker has room for, with how much. The others stay stirred.
fn take_stirred(services: &Services) -> (Vec<(Queue, usize)>, HashMap<Queue, Needs>) {
    let state = &mut *services.fleet.lock();
    let open: Vec<_> = state.seats.values().filter(|seat| seat.is_open()).collect();
    let (mut wanted, mut all_needs) = (Vec::new(), HashMap::new());
    if !open.is_empty() {
        state.stirred.retain(|queue| {
            let Some(project) = services.projects.get(&queue.project).filter(|it| !it.record.paused) else {
                return false;
            };
            let needs = Needs::of(project, &queue.phase);
            let room: usize = open.iter().map(|seat| needs.room_on(seat)).sum();
            if room > 0 {
                wanted.push((queue.clone(), room.min(CLAIMS_PER_QUEUE)));
                all_needs.insert(queue.clone(), needs);
            }
            room == 0
        });
    }
    (wanted, all_needs)
}

/// A lease whose worker has gone in the meantime is never renewed, and so expires.
fn hand_over(fleet: &Fleet, worker: &str, session: i64, outcome: Result<Applied, EngineError>) {
    let mut state = fleet.lock();
    if let Some(seat) = state.seat(worker, session) {
        seat.reserved -= 1;
    }
    match outcome {
        Ok(Applied { task, lease: Some(lease), .. }) => {
            if let Some(seat) = state.seats.get_mut(worker) {
                seat.hold(task.id, lease.job.clone().unwrap_or_default(), task.project.clone());
                seat.send(Message::Lease(*lease));
                state.note_holder(task.id, worker);
            }
        }
        Ok(_) | Err(EngineError::Refused(_)) => {}
        Err(error) => tracing::warn!(worker, "cannot lease a job: {error}"),
    }
}
