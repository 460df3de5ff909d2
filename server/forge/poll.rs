//! Finds the issues and pull requests that have changed, so that drover works with no webhook at all.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{ProjectForge, Result, comment::PREFIX};
use crate::server::integrations::forge::Thread;
use crate::server::{
    model::{ForgeCall, ThreadNumber},
    store::Cursor,
};

const SECOND: SignedDuration = SignedDuration::from_secs(1);
/// How far the forge's clock may lag ours.
pub(super) const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

impl ProjectForge {
    pub(super) async fn poll(&self) -> Result<()> {
        let (store, now) = (&self.services.store, Timestamp::now());
        let stored = store.cursor(self.name()).await?;
        let first = Timestamp::from_second(self.project.record.create_time.as_second()).unwrap_or(now) - CLOCK_SKEW;
        let cursor = stored.unwrap_or(Cursor { since: first, move_time: now });
        let changed = self.forge.changed_threads(stored.map(|cursor| cursor.since)).await?;
        if !changed.is_empty() {
            for thread in self.worth_a_refresh(&changed, cursor.since).await? {
                store.enqueue(self.name(), ForgeCall::Refresh { thread }).await?;
            }
        }

        // Forges count whole seconds, so the newest second is read again until it has surely passed.
        let next = match changed.iter().map(|thread| thread.update_time).max() {
            Some(newest) if newest > cursor.since => Cursor { since: newest, move_time: now },
            Some(newest) if newest == cursor.since && now.duration_since(cursor.move_time) > 2 * SECOND => {
                Cursor { since: newest + SECOND, move_time: now }
            }
            _ => cursor,
        };
        if stored != Some(next) {
            store.set_cursor(self.name(), next).await?;
        }
        Ok(())
    }

    async fn worth_a_refresh(&self, changed: &[Thread], since: Timestamp) -> Result<BTreeSet<ThreadNumber>> {
        let numbers: Vec<ThreadNumber> = changed.iter().map(|thread| thread.number).collect();
        let mut worthy: BTreeSet<ThreadNumber> =
            self.services.store.live_threads(self.name(), &numbers).await?.into_iter().collect();
        worthy.extend(changed.iter().filter(|thread| self.is_labelled(thread)).map(|thread| thread.number));
        if numbers.iter().any(|number| !worthy.contains(number)) {
            worthy.extend(self.forge.threads_mentioning(PREFIX, since).await?);
        }
        Ok(worthy)
    }
}
