//! Writes the audit trail. Entries that arrive together share a commit.

use drover::v1::AuditEntry;
use tokio::sync::{mpsc, oneshot};

use crate::server::store::Store;

const BATCH: usize = 256;

type Order = (AuditEntry, oneshot::Sender<()>);

#[derive(Clone)]
pub struct Trail(mpsc::Sender<Order>);

impl Trail {
    pub fn start(store: Store) -> Self {
        let (orders, waiting) = mpsc::channel(BATCH);
        tokio::spawn(write(store, waiting));
        Self(orders)
    }

    /// Returns once the entry is stored, or is in the server's own log instead.
    pub async fn record(&self, entry: AuditEntry) {
        let (done, is_done) = oneshot::channel();
        let _ = self.0.send((entry, done)).await;
        let _ = is_done.await;
    }
}

async fn write(store: Store, mut waiting: mpsc::Receiver<Order>) {
    let mut orders = Vec::new();
    while waiting.recv_many(&mut orders, BATCH).await > 0 {
        let (entries, _callers): (Vec<_>, Vec<_>) = orders.drain(..).unzip();
        if let Err(error) = store.audit(&entries).await {
            entries.iter().for_each(|entry| tracing::warn!(?entry, "the audit trail lacks this call: {error}"));
        }
    }
}
