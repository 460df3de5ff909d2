//! Lets tasks that a cap on open pull requests or on spend holds back go on, once there is room.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use crate::server::{
    Services,
    engine::EngineError,
    pipeline::{Code, Input},
};

const INTERVAL: Duration = Duration::from_secs(1);

pub async fn make_room_for_ever(services: Services) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if let Err(error) = make_room(&services).await {
            tracing::debug!("cannot look for room: {error}");
        }
        if let Err(error) = offer_allowances(&services).await {
            tracing::debug!("cannot offer allowances: {error}");
        }
    }
}

/// It only queues them. The claim counts again, under a lock.
async fn make_room(services: &Services) -> Result<(), EngineError> {
    let mut room: HashMap<String, u32> = HashMap::new();
    for (task, project) in services.store.waiting_for(&Code::TooManyPulls.to_string()).await? {
        if !room.contains_key(&project) {
            let cap =
                services.projects.get(&project).and_then(|project| project.settings.forge.as_ref()?.max_open_pulls);
            room.insert(
                project.clone(),
                cap.unwrap_or(u32::MAX).saturating_sub(services.store.open_pulls(&project).await?),
            );
        }
        if let Some(places) = room.get_mut(&project).filter(|places| **places > 0) {
            *places -= 1;
            services.offer(task, Input::Room).await?;
        }
    }
    Ok(())
}

/// A queued task reserves nothing yet, so only the first of each project is asked at a time.
async fn offer_allowances(services: &Services) -> Result<(), EngineError> {
    let mut projects = HashSet::new();
    for (task, project) in services.store.waiting_for(&Code::AwaitingAllowance.to_string()).await? {
        if projects.insert(project) {
            services.offer(task, Input::Room).await?;
        }
    }
    Ok(())
}
