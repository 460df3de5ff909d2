//! Lets tasks that a cap on open pull requests holds back go on, once there is room.

use std::{collections::HashMap, time::Duration};

use crate::{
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
