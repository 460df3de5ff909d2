//! Removes what is no longer needed.

use std::time::Duration;

use crate::Services;

const INTERVAL: Duration = Duration::from_mins(10);

pub async fn tidy_for_ever(services: Services) {
    loop {
        if let Err(error) = services.store.drop_abandoned_uploads().await {
            tracing::warn!("cannot remove abandoned uploads: {error}");
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
