//! Locks a task's candidates, so that a decision on the task can read and change them.

use super::{EngineError, batch::Batch};
use crate::server::model::{Task, TaskId};

impl Batch<'_> {
    /// Returns the candidates that can be read. If another transaction holds one, the whole race counts as locked.
    pub(super) async fn lock_candidates(&mut self, parent: &Task) -> Result<Vec<TaskId>, EngineError> {
        if !parent.has_candidates {
            return Ok(Vec::new());
        }
        // The decision copies the candidates' stored artefacts and clears their stored news.
        self.flush().await?;
        let mut ids = self.transaction.candidates_of(parent.id).await?;
        let missing: Vec<TaskId> = ids.iter().copied().filter(|id| !self.locks.held.contains_key(id)).collect();
        self.transaction.lock(&missing, &mut self.locks).await?;
        // The parent must look again once such a candidate can be read, if only to stop it.
        for id in ids.extract_if(.., |id| self.locks.unreadable.iter().any(|it| it.id == *id && it.end_time.is_none()))
        {
            self.writes.keep_race_news(parent.id, id);
        }
        ids.retain(|id| self.locks.unreadable.iter().all(|unreadable| unreadable.id != *id));
        ids.sort();
        match ids.iter().all(|id| self.locks.held.contains_key(id)) {
            true => Ok(ids),
            false => Err(EngineError::TaskLocked(parent.id)),
        }
    }
}
