//! Stores batches of log. Small batches that arrive together share a commit, and none is answered before its commit.
//!
//! A shared statement waits for no job's row. A batch that it passes over is stored alone, and so is each batch of a
//! statement that Postgres refuses. A locked row or a bad batch therefore harms only itself.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use drover::lock;
use tokio::sync::{Semaphore, oneshot};

use super::admission::Admitted;
use crate::server::{
    runtime::{Loop, Next, Topic, Wakeups},
    store::{LogBatch, Store, StoreError},
};

/// A larger batch gains little from sharing a commit, and would delay the others.
const LARGEST_SHARED: usize = 16 * 1024;
const MOST_WAITING: usize = 1024;

/// The answer is the log's length, or `None` if the batch must be stored alone.
type Waiting = (Arc<LogBatch>, oneshot::Sender<Result<Option<i64>, StoreError>>);

#[derive(Clone)]
pub struct LogQueue {
    store: Store,
    wakeups: Wakeups,
    places: Arc<Semaphore>,
    waiting: Arc<Mutex<Vec<Waiting>>>,
}

impl LogQueue {
    pub fn new(store: Store, wakeups: Wakeups) -> Self {
        Self { store, wakeups, places: Arc::new(Semaphore::new(MOST_WAITING)), waiting: Arc::default() }
    }

    /// Returns the log's length, or `None` if the job is not live.
    pub async fn append(&self, batch: LogBatch, admitted: Option<Admitted>) -> Result<Option<i64>, StoreError> {
        if batch.text.is_empty() || batch.text.len() > LARGEST_SHARED {
            return self.store.append_log(&batch).await;
        }
        // The queue bounds this batch's memory from here on, so another call may be admitted and join the same commit.
        let _place = self.places.acquire().await;
        drop(admitted);
        let (batch, (answer, answered)) = (Arc::new(batch), oneshot::channel());
        lock(&self.waiting).push((batch.clone(), answer));
        self.wakeups.wake(Topic::Logs);
        match answered.await.unwrap_or(Ok(None))? {
            Some(length) => Ok(Some(length)),
            None => self.store.append_log(&batch).await,
        }
    }

    /// Takes the first batch of each task. Batches whose callers have hung up are dropped, as they hold no place.
    fn take_group(&self) -> Vec<Waiting> {
        let (mut waiting, mut tasks) = (lock(&self.waiting), HashSet::new());
        waiting.retain(|(_, answer)| !answer.is_closed());
        let group = waiting.extract_if(.., |(batch, _)| tasks.insert(batch.job.task)).collect();
        if !waiting.is_empty() {
            self.wakeups.wake(Topic::Logs);
        }
        group
    }
}

#[async_trait]
impl Loop for LogQueue {
    fn topic(&self) -> Topic {
        Topic::Logs
    }

    /// An error goes to the callers, whose workers send their batches again.
    async fn tick(&mut self) -> Result<Next, StoreError> {
        let (batches, answers): (Vec<_>, Vec<_>) = self.take_group().into_iter().unzip();
        if batches.is_empty() {
            return Ok(Next::WhenWoken);
        }
        let lengths = match self.store.append_logs(&batches).await {
            Err(StoreError::Refused(_) | StoreError::Locked) => Ok(HashMap::new()),
            lengths => lengths,
        };
        for (batch, answer) in batches.iter().zip(answers) {
            let length = lengths.as_ref().map(|lengths| lengths.get(&batch.job.task).copied());
            let _ = answer.send(length.map_err(StoreError::clone));
        }
        Ok(Next::WhenWoken)
    }
}
