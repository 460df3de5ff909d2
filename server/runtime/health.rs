//! Whether this replica can do its work.

use std::collections::BTreeSet;

use tokio::sync::watch;

use super::Topic;

#[derive(Default)]
pub struct Health {
    /// The loops whose last pass panicked, and the vital ones that could not reach the database.
    failing: watch::Sender<BTreeSet<Topic>>,
    /// Why the server must exit.
    fatal: watch::Sender<Option<String>>,
}

impl Health {
    pub(super) fn set_working(&self, topic: Topic, works: bool) {
        self.failing.send_if_modified(|failing| if works { failing.remove(&topic) } else { failing.insert(topic) });
    }

    pub(super) fn give_up(&self, why: String) {
        self.fatal.send_replace(Some(why));
    }

    /// Returns once the replica is healthy, if `wanted` is true, or unhealthy, if it is false.
    pub async fn becomes(&self, wanted: bool) {
        let _ = self.failing.subscribe().wait_for(|failing| failing.is_empty() == wanted).await;
    }

    /// Returns the reason once the server must exit.
    pub async fn fatal_error(&self) -> String {
        let mut fatal = self.fatal.subscribe();
        fatal.wait_for(Option::is_some).await.ok().and_then(|why| why.clone()).unwrap_or_default()
    }
}
