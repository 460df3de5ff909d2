//! Writes the audit trail. Entries that arrive together share a commit, and they wait in memory through an outage.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
};

use async_trait::async_trait;
use drover::{lock, v1::AuditEntry};
use tokio::sync::oneshot;

use crate::server::{
    runtime::{Loop, Next, Topic, Wakeups},
    store::{Store, StoreError},
};

const BATCH: usize = 256;
const MOST_WAITING: usize = 10_000;

/// Dropping an entry's sender lets its `record` call return.
type Waiting = VecDeque<(AuditEntry, Option<oneshot::Sender<()>>)>;

#[derive(Clone)]
pub struct AuditQueue {
    store: Store,
    wakeups: Wakeups,
    waiting: Arc<Mutex<Waiting>>,
}

impl AuditQueue {
    pub fn new(store: Store, wakeups: Wakeups) -> Self {
        Self { store, wakeups, waiting: Arc::default() }
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        lock(&self.waiting)
    }

    /// Returns once the entry is stored or, if it cannot be stored at once, written to the server's log.
    pub async fn record(&self, entry: AuditEntry) {
        if self.waiting().len() >= MOST_WAITING {
            return tracing::warn!(?entry, "the audit trail lacks this call, since too many wait to be stored");
        }
        let (sender, released) = oneshot::channel();
        self.waiting().push_back((entry, Some(sender)));
        self.wakeups.wake(Topic::Audit);
        let _ = released.await;
    }
}

#[async_trait]
impl Loop for AuditQueue {
    fn topic(&self) -> Topic {
        Topic::Audit
    }

    async fn tick(&mut self) -> Result<Next, StoreError> {
        loop {
            let entries: Vec<AuditEntry> = self.waiting().iter().take(BATCH).map(|(entry, _)| entry.clone()).collect();
            if entries.is_empty() {
                return Ok(Next::WhenWoken);
            }
            if let Err(error) = self.store.audit(&entries).await {
                for (entry, caller) in self.waiting().iter_mut().filter(|(_, caller)| caller.is_some()) {
                    tracing::warn!(?entry, "this call is not in the audit trail yet: {error}");
                    *caller = None;
                }
                return Err(error);
            }
            self.waiting().drain(..entries.len());
        }
    }
}
