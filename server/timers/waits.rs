//! Lets waiting tasks go on: when a candidate or a task that they wait for has changed, or when a cap has room again.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;

use crate::server::{
    engine::Request,
    model::{Code, TaskId},
    pipeline::Input,
    runtime::{Loop, Next, Topic},
    services::Services,
    store::StoreError,
};

pub struct Waits(pub Services);

#[async_trait]
impl Loop for Waits {
    fn topic(&self) -> Topic {
        Topic::Waits
    }

    /// This pass only queues a task. The task's claim checks the caps again, under the project's lock.
    async fn tick(&mut self) -> Result<Next, StoreError> {
        let Services { store, projects, .. } = &self.0;
        let due = store.due_waiters().await?;
        let mut requests: Vec<_> = due.into_iter().map(|task| (task, Request::CheckDependencies)).collect();
        requests.extend(store.races_with_news().await?.into_iter().map(|task| (task, Input::RaceNews.into())));
        let (mut free_pulls, mut asked_for_allowance) = (HashMap::new(), HashSet::new());
        for (task, project, code) in store.waiting_for(&[Code::TooManyPulls, Code::AwaitingAllowance]).await? {
            if code == Code::AwaitingAllowance {
                // A queued task reserves nothing yet, so only the first of each project is asked in one pass.
                if !asked_for_allowance.contains(&project) && self.is_readable(task).await? {
                    asked_for_allowance.insert(project);
                    requests.push((task, Request::CheckAllowance));
                }
                continue;
            }
            if !free_pulls.contains_key(&project) {
                let cap = projects.get(&project).and_then(|project| project.settings.forge.as_ref()?.max_open_pulls);
                free_pulls
                    .insert(project.clone(), cap.unwrap_or(u32::MAX).saturating_sub(store.open_pulls(&project).await?));
            }
            if let Some(free) = free_pulls.get_mut(&project).filter(|free| **free > 0)
                && self.is_readable(task).await?
            {
                *free -= 1;
                requests.push((task, Input::PullCapacity.into()));
            }
        }
        Ok(self.0.apply_each(requests).await)
    }
}

impl Waits {
    /// An unreadable task would take its turn for ever, and keep those behind it waiting.
    async fn is_readable(&self, task: TaskId) -> Result<bool, StoreError> {
        Ok(self.0.store.stored_task(task).await?.is_some_and(|task| task.is_ok()))
    }
}
