//! Runs the calls in the outbox. Any replica may, and a call whose replica dies is made again, so each looks before
//! it creates.

mod setback;

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use setback::{Setback, TRIES_TO_CLOSE, backoff};
use tokio::{task::JoinSet, time::sleep};
use tracing::Instrument;

use crate::server::{
    Services,
    engine::EngineError,
    forge::{self, Site},
    notify,
    pipeline::{Call, ForgeCall, Input, news::News},
    projects::Project,
    store::{HeldCall, LANES, StoreError},
};

const TICK: Duration = Duration::from_millis(200);
/// Per project and lane, so that one slow forge or receiver holds up no other.
const CALLS_AT_ONCE: usize = 4;

/// When the call wants to run again, if at all.
type Made = Result<Option<Duration>, Setback>;
/// The project and lane of each call that is under way.
type AtWork = HashMap<tokio::task::Id, (String, String)>;

pub async fn run_for_ever(services: Services) {
    let (mut running, mut at_work, mut seen_versions) = (JoinSet::new(), AtWork::new(), HashMap::new());
    loop {
        tokio::select! {
            () = sleep(TICK) => {}
            () = services.has_calls.notified() => {}
            Some(ended) = running.join_next_with_id() => {
                at_work.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
        }
        let projects = services.projects.all().into_iter();
        let projects: HashMap<String, Arc<Project>> = projects.map(|it| (it.record.name.clone(), it)).collect();
        match take(&services, &projects, &at_work, &mut seen_versions).await {
            Err(error) => tracing::debug!("cannot read the outbox: {error}"),
            Ok(calls) => calls.into_iter().for_each(|held| {
                let (name, lane) = (held.project.clone(), held.lane.clone());
                let span = tracing::info_span!("outbox", project = name, task = held.task.0, call = held.call.kind());
                let run = run(services.clone(), projects[&name].clone(), held).instrument(span);
                at_work.insert(running.spawn(run).id(), (name, lane));
            }),
        }
    }
}

async fn take(
    services: &Services,
    projects: &HashMap<String, Arc<Project>>,
    at_work: &AtWork,
    seen_versions: &mut HashMap<String, i64>,
) -> Result<Vec<HeldCall>, StoreError> {
    let mut asked = Vec::new();
    for (name, project) in projects {
        let (has_forge, notifies) = (project.settings.forge.is_some(), project.settings.notify.is_some());
        let (used, unused): (Vec<_>, Vec<_>) =
            LANES.into_iter().partition(|lane| if *lane == "notify" { notifies } else { has_forge });
        if seen_versions.get(name) != Some(&project.record.version) {
            services.store.drop_calls(&project.record, &unused).await?;
            if has_forge {
                services.store.enqueue(name, ForgeCall::Poll).await?;
            }
            seen_versions.insert(name.clone(), project.record.version);
        }
        for lane in used {
            let busy = at_work.values().filter(|busy| busy.0 == *name && busy.1 == lane).count();
            asked.push((name.as_str(), lane, CALLS_AT_ONCE.saturating_sub(busy)));
        }
    }
    if asked.is_empty() { Ok(Vec::new()) } else { services.store.take_calls(&asked, services.lease).await }
}

async fn run(services: Services, project: Arc<Project>, held: HeldCall) {
    let holding = async {
        loop {
            sleep(services.lease / 3).await;
            // Unheld, it may be taken by another replica, and the two must not run side by side.
            if let Err(error) = services.store.hold_call(&held, services.lease).await {
                return Err(Setback::DatabaseAway(error.to_string()));
            }
        }
    };
    let made = tokio::select! { made = make(&services, project, &held) => made, made = holding => made };
    if let Err(error) = conclude(&services, &held, made).await {
        tracing::warn!("it will be made again: {error}");
    }
}

async fn make(services: &Services, project: Arc<Project>, held: &HeldCall) -> Made {
    match &held.call {
        Call::Notify { notification } => Ok(notify::send(&project, notification).await.map(|()| None)?),
        Call::Forge(call) => {
            let site = Site::of(services, project).map_err(forge::Failure::from)?;
            Ok(site.call(held.task, held.round, call).await?)
        }
    }
}

async fn conclude(services: &Services, held: &HeldCall, made: Made) -> Result<(), EngineError> {
    let store = &services.store;
    let setback = match made {
        Ok(None) => return Ok(store.finish_call(held).await?),
        Ok(Some(again)) => return Ok(store.postpone_call(held, again, 0).await?),
        Err(Setback::Limited { until }) => {
            let wait = Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
            return Ok(store.postpone_call(held, wait.max(TICK), held.tries).await?);
        }
        Err(setback) => setback,
    };
    tracing::warn!("{setback}");
    let tries = held.tries.saturating_add(1);
    if tries < setback.tries_allowed() || outlives_its_tries(services, held, &setback, tries).await? {
        return Ok(store.postpone_call(held, backoff(tries), tries).await?);
    }
    let why = setback.to_string();
    let input = match held.call.clone() {
        Call::Notify { notification } => Input::NotificationFailed { occasion: notification.occasion, why },
        Call::Forge(call) => Input::Forge(News::CallFailed { round: held.round, call, why }),
    };
    services.offer(held.task, input).await?;
    Ok(store.finish_call(held).await?)
}

/// Some calls go on because nothing would ask for them again. A refused look is reported all the same.
async fn outlives_its_tries(
    services: &Services,
    held: &HeldCall,
    setback: &Setback,
    tries: i32,
) -> Result<bool, EngineError> {
    let store = &services.store;
    Ok(match &held.call {
        Call::Forge(ForgeCall::Poll) => true,
        Call::Forge(call @ ForgeCall::Look { thread }) => {
            if let Setback::Refused(why) = setback
                && let Some(task) = store.task_of_thread(&held.project, *thread).await?
            {
                let news = News::CallFailed { round: task.round, call: call.clone(), why: why.clone() };
                services.tell(task.id, news).await?;
            }
            true
        }
        Call::Forge(ForgeCall::ClosePull { .. }) => {
            tries < TRIES_TO_CLOSE && store.task(held.task).await?.is_some_and(|task| task.has_ended())
        }
        _ => false,
    })
}
