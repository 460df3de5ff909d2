//! Passes wakeups between replicas.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::sleep;

use super::{Loop, Next, Topic, Wakeups, wakeups::Changes};
use crate::server::{
    log_once,
    store::{Store, StoreError},
};

/// A message with this many ids of each kind stays under the size that Postgres allows.
const IDS_PER_MESSAGE: usize = 180;
const RECONNECT_AFTER: Duration = Duration::from_millis(500);
const TRY_NOTIFY_AGAIN_AFTER: Duration = Duration::from_mins(1);

/// Sends this replica's announcements. The other replicas' polls make up for any that are lost.
pub struct Announcer {
    pub store: Store,
    pub wakeups: Wakeups,
    /// Marks this replica's messages, since Postgres sends them to their sender too.
    pub replica: u32,
}

#[async_trait]
impl Loop for Announcer {
    fn topic(&self) -> Topic {
        Topic::Announcements
    }

    async fn tick(&mut self) -> Result<Next, StoreError> {
        let (mut rest, mut messages) = (self.wakeups.take_unannounced(), Vec::new());
        while rest != Changes::default() {
            let part = Changes {
                topics: std::mem::take(&mut rest.topics),
                tasks: std::iter::from_fn(|| rest.tasks.pop_first()).take(IDS_PER_MESSAGE).collect(),
                logs: std::iter::from_fn(|| rest.logs.pop_first()).take(IDS_PER_MESSAGE).collect(),
            };
            messages.push(format!("{} {}", self.replica, serde_json::to_string(&part)?));
        }
        if !messages.is_empty() {
            self.store.broadcast(&messages).await?;
        }
        Ok(Next::WhenWoken)
    }
}

/// Receives the other replicas' announcements, for ever. While none can arrive, every loop polls more often.
pub async fn listen(store: Store, wakeups: Wakeups, replica: u32, lease: Duration) {
    let (own, ping_interval) =
        (replica.to_string(), (lease / 3).clamp(Duration::from_secs(2), Duration::from_secs(10)));
    let receive = |message: &str| {
        // A message of a newer release may be unreadable. The polls make up for it.
        let from_another = message.split_once(' ').filter(|(sender, _)| *sender != own);
        if let Some(changes) = from_another.and_then(|(_, json)| serde_json::from_str(json).ok()) {
            wakeups.receive(changes);
        }
    };
    loop {
        match store.listen().await {
            Ok(Some(listener)) => {
                wakeups.set_has_notify(true);
                store.receive(listener, ping_interval, receive).await;
                wakeups.set_has_notify(false);
            }
            Ok(None) => {
                log_once::warn("no NOTIFY arrives from the database, as behind PgBouncer, so this replica polls");
                sleep(TRY_NOTIFY_AGAIN_AFTER).await;
            }
            Err(error) => tracing::debug!("cannot listen to the database: {error}"),
        }
        sleep(RECONNECT_AFTER).await;
    }
}
