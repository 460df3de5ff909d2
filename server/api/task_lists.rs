//! Lists of tasks, with what only the fleet can say about those that are queued.

use std::{collections::HashMap, str::FromStr};

use drover::v1::{self, TaskState};
use jiff::Timestamp;

use super::{Api, ApiError, Caller, input, paging::Page};
use crate::server::{
    fleet::{cannot_start, why_queued},
    model::{CandidateState, StoredTask, Task, TaskId, stored::id_of},
    render::view,
    store::{Order, StoreError, TaskFilter},
};

/// A task's place in a list by end time, as a page token holds it.
struct EndKey(Timestamp, TaskId);

impl EndKey {
    fn text_for(task: &StoredTask) -> String {
        let time = task.as_ref().map_or_else(|unreadable| unreadable.end_time, |task| task.end_time);
        format!("{}_{}", time.unwrap_or_default().as_microsecond(), id_of(task))
    }
}

impl FromStr for EndKey {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (micros, id) = text.split_once('_').unwrap_or_default();
        Ok(Self(Timestamp::from_microsecond(micros.parse()?)?, TaskId(id.parse()?)))
    }
}

impl Api {
    /// The workers of every replica.
    pub(super) async fn fleet(&self) -> Result<Vec<v1::Worker>, StoreError> {
        let mut workers = self.services.store.workers("", i64::MAX, self.services.lease).await?;
        self.services.fleet.overlay_local_state(&mut workers);
        Ok(workers)
    }

    /// Returns the tasks as the API shows them. Each queued task gets the reason why it is not running.
    pub(super) async fn views(&self, tasks: &[StoredTask]) -> Result<Vec<v1::Task>, StoreError> {
        let (services, now) = (&self.services, Timestamp::now());
        let is_queued = |task: &Task| task.state() == TaskState::Queued;
        let candidates = self.queued_candidates(tasks).await?;
        let has_queued = tasks.iter().flatten().any(is_queued) || !candidates.is_empty();
        let workers = if has_queued { self.fleet().await? } else { Vec::new() };
        let (mut views, mut loads) = (Vec::new(), HashMap::new());
        for task in tasks {
            let view = views.push_mut(task.as_ref().map_or_else(|unreadable| view::unreadable(unreadable), view::task));
            let Ok(task) = task else { continue };
            let is_stuck = |task: &Task| is_queued(task) && self.is_stuck(&task.project, &task.queue_name(), &workers);
            // A race shows the reason of the candidate that is likeliest to start.
            let own_candidates = candidates.iter().filter(|candidate| candidate.submitted_id() == task.id);
            let task = own_candidates.min_by_key(|candidate| is_stuck(candidate)).unwrap_or(task);
            view.cannot_start = is_stuck(task);
            let project = services.projects.parsed(&task.project).filter(|_| !task.has_ended());
            if let Some(Err(unreadable)) = project {
                view.reason = Some(view::plain_reason("SETTINGS_UNREADABLE", unreadable.to_string()));
            } else if let Some(Ok(project)) = project.filter(|_| is_queued(task)) {
                if project.caps_jobs() && !loads.contains_key(&task.project) {
                    loads.insert(&task.project, services.store.running_jobs(&task.project).await?);
                }
                let load = loads.entry(&task.project).or_default();
                view.reason = Some(why_queued(task, &project, load, &workers, now));
            }
        }
        Ok(views)
    }

    /// The queued candidates of those races in which no candidate runs.
    async fn queued_candidates(&self, tasks: &[StoredTask]) -> Result<Vec<Task>, StoreError> {
        let idle = tasks.iter().flatten().filter(|task| !task.paused && !task.has_running_candidate());
        let candidates = idle.filter_map(Task::open_race).flat_map(|race| &race.candidates);
        let ids: Vec<i64> = candidates.filter(|it| it.state == CandidateState::Queued).map(|it| it.task.0).collect();
        let found = if ids.is_empty() { Vec::new() } else { self.services.store.tasks_by_id(&ids).await? };
        Ok(found.into_iter().flatten().filter(|task| task.state() == TaskState::Queued).collect())
    }

    /// Whether a queue moves only once a person acts.
    fn is_stuck(&self, project: &str, phase: &str, workers: &[v1::Worker]) -> bool {
        let parsed = self.services.projects.parsed(project);
        parsed.is_some_and(|parsed| parsed.ok().is_none_or(|project| cannot_start(&project, phase, workers)))
    }

    pub(super) async fn filter(&self, caller: &Caller, asked: v1::TaskFilter) -> Result<TaskFilter, ApiError> {
        let wants_stuck = asked.cannot_start;
        let mut filter = input::filter(asked, caller)?;
        if wants_stuck {
            let (mut queues, workers) = (self.services.store.filled_queues().await?, self.fleet().await?);
            queues.retain(|(project, phase)| self.is_stuck(project, phase, &workers));
            filter.queues = Some(queues);
        }
        Ok(filter)
    }

    /// Lists the matching tasks. An unknown project or campaign is an error, so that a typo does not read as "no such
    /// tasks".
    pub(super) async fn matching(
        &self,
        caller: &Caller,
        filter: &TaskFilter,
        order: Order,
        limit: i64,
    ) -> Result<Vec<StoredTask>, ApiError> {
        let tasks = self.services.store.tasks(filter, order, limit).await?;
        if tasks.is_empty() {
            if let [project] = &filter.projects[..] {
                self.require_project(caller, project).await?;
            }
            if !filter.campaign.is_empty() {
                self.campaign(caller, &filter.campaign).await?;
            }
        }
        Ok(tasks)
    }

    pub(super) async fn list(
        &self,
        caller: &Caller,
        request: v1::ListTasksRequest,
    ) -> Result<v1::ListTasksResponse, ApiError> {
        let filter = self.filter(caller, request.filter.unwrap_or_default()).await?;
        let mut tasks;
        let next_page_token = if request.by_end_time {
            let page = Page::<EndKey>::new(request.page_size, &request.page_token)?;
            let order = Order::LastEnded(page.after.as_ref().map(|EndKey(time, id)| (*time, *id)));
            tasks = self.matching(caller, &filter, order, page.limit()).await?;
            page.finish(&mut tasks, EndKey::text_for)
        } else {
            let page = Page::<i64>::new(request.page_size, &request.page_token)?;
            tasks = self.matching(caller, &filter, Order::newest(page.after), page.limit()).await?;
            page.finish(&mut tasks, |task| id_of(task).to_string())
        };
        Ok(v1::ListTasksResponse { tasks: self.views(&tasks).await?, next_page_token })
    }
}
