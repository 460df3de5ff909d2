//! Finds the jobs that a batch should start: among the tasks that it has just queued, and at the heads of the queues.

use std::collections::HashMap;

use super::batch::Batch;
use crate::server::{
    fleet::Claims,
    store::{Candidate, StoreError},
};

impl Batch<'_> {
    pub(super) async fn find_claims(&mut self, claims: &mut Claims<'_>) -> Result<(), StoreError> {
        let tasks = || self.locks.held.values().map(|held| &*held.task);
        let mut candidates: Vec<Candidate> = tasks().filter_map(|task| Candidate::of(task, self.now)).collect();
        let wanted = claims.queues_to_read(tasks(), &candidates);
        if !wanted.is_empty() {
            let heads = self.transaction.candidates(&wanted, &claims.deferred(), self.now).await?;
            claims.keep_full_queues_dirty(&wanted, &heads);
            // This batch's decisions may not be written yet, so the stored rows of its own tasks are ignored.
            candidates.extend(heads.into_iter().filter(|head| !self.locks.held.contains_key(&head.task)));
        }
        let mut loads = HashMap::new();
        for project in claims.capped_projects(&candidates) {
            self.flush().await?;
            loads.insert(project.clone(), self.transaction.running_jobs(&project).await?);
        }
        claims.place(candidates, loads);
        Ok(())
    }
}
