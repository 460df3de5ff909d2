//! The stream of changed tasks.
//!
//! A task gets its change time when it is written, but is visible only after the commit, so changes appear out of
//! order. Each poll therefore reads the last `COMMIT_LAG` again, and skips the changes that it has already sent.

use std::{collections::HashMap, time::Duration};

use drover::{limits, v1};
use jiff::{SignedDuration, Timestamp};

use super::{
    Api, ApiError, Caller,
    streams::{self, Stream},
};
use crate::server::model::TaskId;

/// The least time between two reads, so that changes which come together share one.
const SPACING: Duration = Duration::from_millis(200);
/// The longest time from a write to its commit. Postgres ends a transaction that idles for 10 s.
const COMMIT_LAG: SignedDuration = SignedDuration::from_secs(15);

impl Api {
    pub(super) async fn feed(
        &self,
        caller: &Caller,
        request: v1::StreamTasksRequest,
    ) -> Result<Stream<v1::TaskChange>, ApiError> {
        if !request.project.is_empty() {
            self.require_project(caller, &request.project).await?;
        }
        let projects = caller.scope(&request.project)?;
        let resumed = match request.resume_token.as_str() {
            "" => None,
            token => {
                let time = token
                    .parse()
                    .ok()
                    .filter(|micros| *micros > 0)
                    .and_then(|micros| Timestamp::from_microsecond(micros).ok());
                Some(time.ok_or_else(|| ApiError::invalid("resume_token is invalid; pass that of the last message"))?)
            }
        };
        let (api, store) = (self.clone(), self.services.store.clone());
        let mut follower = self.services.runtime.wakeups.follow(None);
        let mut caught_up = resumed.unwrap_or(store.now().await?);
        let mut sent: HashMap<TaskId, Timestamp> = HashMap::new();
        if resumed.is_none() {
            sent.extend(
                store
                    .changed_tasks(&projects, caught_up - COMMIT_LAG)
                    .await?
                    .into_iter()
                    .filter(|(_, time)| *time < caught_up),
            );
        }
        streams::produce(&self.services, caller, move |out| async move {
            let change =
                |task, time: Timestamp| v1::TaskChange { task, resume_token: time.as_microsecond().to_string() };
            out.send(change(None, caught_up)).await;
            loop {
                let (now, since) = (store.now().await?, caught_up - COMMIT_LAG);
                let mut changed = store.changed_tasks(&projects, since).await?;
                sent.retain(|_, time| *time >= since);
                changed.retain(|(task, time)| sent.insert(*task, *time) != Some(*time));
                for page in changed.chunks(limits::PAGE_ROWS) {
                    let tasks = store.tasks_by_id(&page.iter().map(|(task, _)| task.0).collect::<Vec<_>>()).await?;
                    for task in api.views(&tasks).await? {
                        out.send(change(Some(task), caught_up)).await;
                    }
                }
                caught_up = now;
                if !changed.is_empty() {
                    out.send(change(None, caught_up)).await;
                }
                tokio::join!(tokio::time::sleep(SPACING), follower.next());
            }
        })
    }
}
