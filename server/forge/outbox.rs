//! Runs the calls in the outbox. Any replica may, and a call whose replica dies is made again, so each looks before
//! it creates.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::{task::JoinSet, time::sleep};
use tracing::Instrument;

use super::{Failure, ForgeError, Result, Site};
use crate::{
    Services,
    engine::EngineError,
    pipeline::{ForgeCall, news::News},
    projects::Project,
    store::{Errand, StoreError},
};

const TICK: Duration = Duration::from_millis(200);
/// Per project, so that one slow forge holds up no other.
const ERRANDS_AT_ONCE: usize = 4;
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
/// With the backoff, these outlast an outage of about 25 minutes.
const TRIES_WHILE_UNAVAILABLE: i32 = 13;
const TRIES_WHEN_REFUSED: i32 = 3;

pub async fn run_for_ever(services: Services) {
    let mut running = JoinSet::new();
    let mut projects_at_work: HashMap<tokio::task::Id, String> = HashMap::new();
    let mut polled_versions = HashMap::new();
    loop {
        tokio::select! {
            () = sleep(TICK) => {}
            () = services.forges.has_errands.notified() => {}
            Some(ended) = running.join_next_with_id() => {
                projects_at_work.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
        }
        let projects = services.projects.all().into_iter().filter(|project| project.settings.forge.is_some());
        let projects: HashMap<String, Arc<Project>> = projects.map(|it| (it.record.name.clone(), it)).collect();
        match take(&services, &projects, &projects_at_work, &mut polled_versions).await {
            Err(error) => tracing::debug!("cannot read the outbox: {error}"),
            Ok(errands) => errands.into_iter().for_each(|errand| {
                let (name, kind): (_, &str) = (errand.project.clone(), (&errand.call).into());
                let span = tracing::info_span!("forge", project = name, task = errand.task.0, call = kind);
                let errand = run(services.clone(), projects[&name].clone(), errand).instrument(span);
                projects_at_work.insert(running.spawn(errand).id(), name);
            }),
        }
    }
}

async fn take(
    services: &Services,
    projects: &HashMap<String, Arc<Project>>,
    at_work: &HashMap<tokio::task::Id, String>,
    polled_versions: &mut HashMap<String, i64>,
) -> Result<Vec<Errand>, StoreError> {
    if projects.is_empty() {
        return Ok(Vec::new());
    }
    for (name, project) in projects {
        if polled_versions.get(name) != Some(&project.record.version) {
            services.store.enqueue(name, &ForgeCall::Poll).await?;
            polled_versions.insert(name.clone(), project.record.version);
        }
    }
    let room = |name: &String| ERRANDS_AT_ONCE.saturating_sub(at_work.values().filter(|busy| *busy == name).count());
    let (names, counts): (Vec<&str>, Vec<i64>) = projects.keys().map(|name| (name.as_str(), room(name) as i64)).unzip();
    services.store.take_errands(&names, &counts, services.lease).await
}

async fn run(services: Services, project: Arc<Project>, errand: Errand) {
    let calling = async { Site::of(&services, project)?.call(&errand).await };
    let holding = async {
        loop {
            sleep(services.lease / 3).await;
            // Unheld, it may be taken by another replica, and the two must not run side by side.
            if let Err(error) = services.store.hold_errand(&errand, services.lease).await {
                return Err(error.into());
            }
        }
    };
    let outcome = tokio::select! { outcome = calling => outcome, outcome = holding => outcome };
    if let Err(error) = conclude(&services, &errand, outcome).await {
        tracing::warn!("it will be made again: {error}");
    }
}

/// `outcome` says when the call wants to run again, if at all.
async fn conclude(services: &Services, errand: &Errand, outcome: Result<Option<Duration>>) -> Result<(), EngineError> {
    let store = &services.store;
    let failure = match outcome {
        Ok(None) => return Ok(store.finish_errand(errand).await?),
        Ok(Some(again)) => return Ok(store.postpone_errand(errand, again, 0).await?),
        Err(Failure::Forge(ForgeError::Limited { until })) => {
            let wait = Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
            return Ok(store.postpone_errand(errand, wait.max(TICK), errand.tries).await?);
        }
        Err(failure) => failure,
    };
    tracing::warn!("{failure}");
    let allowed = match (&errand.call, &failure) {
        (ForgeCall::Poll | ForgeCall::Look { .. }, _)
        | (_, Failure::Engine(EngineError::Store(StoreError::Unavailable(_)))) => i32::MAX,
        (_, Failure::Forge(ForgeError::Unavailable(_))) => TRIES_WHILE_UNAVAILABLE,
        _ => TRIES_WHEN_REFUSED,
    };
    let tries = errand.tries.saturating_add(1);
    if tries < allowed {
        let backoff = Duration::from_millis(500 << tries.min(12)).min(LONGEST_BACKOFF);
        return Ok(store.postpone_errand(errand, backoff, tries).await?);
    }
    let news = News::CallFailed { round: errand.round, call: errand.call.clone(), why: failure.to_string() };
    services.tell(errand.task, news).await?;
    Ok(store.finish_errand(errand).await?)
}
