//! Runs the calls in the outbox. Any replica may, and a call whose replica dies is made again, so each looks before
//! it creates.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::{task::JoinSet, time::sleep};
use tracing::Instrument;

use crate::{
    Services,
    engine::EngineError,
    forge::{self, ForgeError, Site},
    notify,
    pipeline::{ForgeCall, news::News},
    projects::Project,
    store::{Errand, LANES, StoreError},
};

const TICK: Duration = Duration::from_millis(200);
/// Per project and lane, so that one slow forge or receiver holds up no other.
const ERRANDS_AT_ONCE: usize = 4;
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
/// With the backoff, these outlast an outage of about 25 minutes.
const TRIES_WHILE_UNAVAILABLE: i32 = 13;
const TRIES_WHEN_REFUSED: i32 = 3;
/// About a week. Nothing else would close the pull request of a task that has ended.
const TRIES_TO_CLOSE: i32 = 2000;

/// Why a call was not made, which decides when it is tried again, and how often.
enum Setback {
    /// It spends no try.
    Limited {
        until: Timestamp,
    },
    DatabaseAway(String),
    Unavailable(String),
    Refused(String),
}

impl From<forge::Failure> for Setback {
    fn from(failure: forge::Failure) -> Self {
        let why = failure.to_string();
        match failure {
            forge::Failure::Forge(ForgeError::Limited { until }) => Self::Limited { until },
            forge::Failure::Engine(EngineError::Store(StoreError::Unavailable(_))) => Self::DatabaseAway(why),
            forge::Failure::Forge(ForgeError::Unavailable(_)) => Self::Unavailable(why),
            _ => Self::Refused(why),
        }
    }
}

impl From<notify::SendError> for Setback {
    fn from(error: notify::SendError) -> Self {
        match error {
            notify::SendError::Unavailable(why) => Self::Unavailable(why),
            notify::SendError::Refused(why) => Self::Refused(why),
        }
    }
}

/// When the call wants to run again, if at all.
type Outcome = Result<Option<Duration>, Setback>;
/// The project and lane of each errand that is under way.
type AtWork = HashMap<tokio::task::Id, (String, String)>;

pub async fn run_for_ever(services: Services) {
    let (mut running, mut at_work, mut seen_versions) = (JoinSet::new(), AtWork::new(), HashMap::new());
    loop {
        tokio::select! {
            () = sleep(TICK) => {}
            () = services.forges.has_errands.notified() => {}
            Some(ended) = running.join_next_with_id() => {
                at_work.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
        }
        let projects = services.projects.all().into_iter();
        let projects: HashMap<String, Arc<Project>> = projects.map(|it| (it.record.name.clone(), it)).collect();
        match take(&services, &projects, &at_work, &mut seen_versions).await {
            Err(error) => tracing::debug!("cannot read the outbox: {error}"),
            Ok(errands) => errands.into_iter().for_each(|errand| {
                let (name, lane, kind): (_, _, &str) =
                    (errand.project.clone(), errand.lane.clone(), (&errand.call).into());
                let span = tracing::info_span!("outbox", project = name, task = errand.task.0, call = kind);
                let errand = run(services.clone(), projects[&name].clone(), errand).instrument(span);
                at_work.insert(running.spawn(errand).id(), (name, lane));
            }),
        }
    }
}

async fn take(
    services: &Services,
    projects: &HashMap<String, Arc<Project>>,
    at_work: &AtWork,
    seen_versions: &mut HashMap<String, i64>,
) -> Result<Vec<Errand>, StoreError> {
    let mut asked = Vec::new();
    for (name, project) in projects {
        let (has_forge, notifies) = (project.settings.forge.is_some(), project.settings.notify.is_some());
        let (used, unused): (Vec<_>, Vec<_>) =
            LANES.into_iter().partition(|lane| if *lane == "notify" { notifies } else { has_forge });
        if seen_versions.get(name) != Some(&project.record.version) {
            services.store.drop_errands(&project.record, &unused).await?;
            if has_forge {
                services.store.enqueue(name, &ForgeCall::Poll).await?;
            }
            seen_versions.insert(name.clone(), project.record.version);
        }
        for lane in used {
            let busy = at_work.values().filter(|busy| busy.0 == *name && busy.1 == lane).count();
            asked.push((name.as_str(), lane, ERRANDS_AT_ONCE.saturating_sub(busy)));
        }
    }
    if asked.is_empty() { Ok(Vec::new()) } else { services.store.take_errands(&asked, services.lease).await }
}

async fn run(services: Services, project: Arc<Project>, errand: Errand) {
    let holding = async {
        loop {
            sleep(services.lease / 3).await;
            // Unheld, it may be taken by another replica, and the two must not run side by side.
            if let Err(error) = services.store.hold_errand(&errand, services.lease).await {
                return Err(Setback::DatabaseAway(error.to_string()));
            }
        }
    };
    let outcome =
        tokio::select! { outcome = call(&services, project, &errand) => outcome, outcome = holding => outcome };
    if let Err(error) = conclude(&services, &errand, outcome).await {
        tracing::warn!("it will be made again: {error}");
    }
}

async fn call(services: &Services, project: Arc<Project>, errand: &Errand) -> Outcome {
    match &errand.call {
        ForgeCall::Notify { notification } => Ok(notify::send(&project, notification).await.map(|()| None)?),
        _ => Ok(Site::of(services, project).map_err(forge::Failure::from)?.call(errand).await?),
    }
}

async fn conclude(services: &Services, errand: &Errand, outcome: Outcome) -> Result<(), EngineError> {
    let store = &services.store;
    let is_refused = matches!(outcome, Err(Setback::Refused(_)));
    let (allowed, why) = match outcome {
        Ok(None) => return Ok(store.finish_errand(errand).await?),
        Ok(Some(again)) => return Ok(store.postpone_errand(errand, again, 0).await?),
        Err(Setback::Limited { until }) => {
            let wait = Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
            return Ok(store.postpone_errand(errand, wait.max(TICK), errand.tries).await?);
        }
        Err(Setback::DatabaseAway(why)) => (i32::MAX, why),
        Err(Setback::Unavailable(why)) => (TRIES_WHILE_UNAVAILABLE, why),
        Err(Setback::Refused(why)) => (TRIES_WHEN_REFUSED, why),
    };
    tracing::warn!("{why}");
    let tries = errand.tries.saturating_add(1);
    let goes_on = match errand.call {
        _ if tries < allowed => true,
        ForgeCall::Poll => true,
        ForgeCall::Look { thread } => {
            if is_refused && let Some(task) = store.task_of_thread(&errand.project, thread).await? {
                let (round, call, why) = (task.round, errand.call.clone(), why.clone());
                services.tell(task.id, News::CallFailed { round, call, why }).await?;
            }
            true
        }
        ForgeCall::ClosePull { .. } => {
            tries < TRIES_TO_CLOSE && store.task(errand.task).await?.is_some_and(|task| task.has_ended())
        }
        _ => false,
    };
    if goes_on {
        let backoff = Duration::from_millis(500 << tries.min(12)).min(LONGEST_BACKOFF);
        return Ok(store.postpone_errand(errand, backoff, tries).await?);
    }
    services.tell(errand.task, News::CallFailed { round: errand.round, call: errand.call.clone(), why }).await?;
    Ok(store.finish_errand(errand).await?)
}
