//! `TaskService`.

use drover::{
    artefact, convert,
    v1::{self, task_service_server::TaskService},
};
use jiff::{Timestamp, tz::TimeZone};
use strum::VariantNames;
use tonic::{Request, Response, Streaming};

use super::{
    Api, ApiError, Caller, RpcResult, auth, forges, input,
    paging::Page,
    streams::{self, Stream},
};
use crate::server::{
    engine::EngineError,
    model::{StoredTask, Task, TaskId, stored::id_of},
    pipeline::Submission,
    render::view,
    store::{StoreError, UsageGroup},
};

impl Api {
    /// A task that the caller may not see is reported as not found.
    async fn stored_task(&self, caller: &Caller, id: &str) -> Result<StoredTask, ApiError> {
        let id = input::task_id(id)?;
        let is_visible = |task: &StoredTask| caller.sees(task.as_ref().map_or_else(|it| &it.project, |it| &it.project));
        Ok(self.services.store.stored_task(id).await?.filter(is_visible).ok_or(EngineError::NoTask(id))?)
    }

    pub(super) async fn task(&self, caller: &Caller, id: &str) -> Result<Task, ApiError> {
        Ok(self.stored_task(caller, id).await?.map_err(StoreError::from)?)
    }

    /// Checks that the caller may see the task. An unreadable task passes, so that its history can still be read.
    async fn visible_id(&self, caller: &Caller, id: &str) -> Result<TaskId, ApiError> {
        Ok(id_of(&self.stored_task(caller, id).await?))
    }

    pub(super) async fn whole(&self, task: StoredTask) -> RpcResult<v1::Task> {
        let body = self.services.store.body(id_of(&task)).await?;
        let reply_effect = task.as_ref().map(Task::reply_effect).unwrap_or_default().into();
        let view = self.views(&[task]).await?.swap_remove(0);
        let project = self.services.projects.get(&view.project);
        let log_timezone = project.map(|project| project.settings.log.timezone.clone()).unwrap_or_default();
        Ok(Response::new(v1::Task { body, reply_effect, log_timezone, ..view }))
    }

    /// Checks the request, and that the caller may see the tasks that it depends on.
    pub(super) async fn submission(
        &self,
        caller: &Caller,
        request: v1::CreateTaskRequest,
    ) -> Result<Submission, ApiError> {
        let submission = Submission::from_request(input::task(request)?, caller.token.name.clone())?;
        for earlier in submission.after.iter().filter_map(|dependency| dependency.task()) {
            self.task(caller, &earlier.to_string()).await?;
        }
        Ok(submission)
    }

    pub(super) async fn require_project(&self, caller: &Caller, name: &str) -> Result<(), ApiError> {
        caller.require(input::name("project", name)?)?;
        self.services.store.project(name).await?.map(drop).ok_or_else(|| EngineError::NoProject(name.into()).into())
    }

    async fn submit(&self, caller: &Caller, request: v1::CreateTaskRequest) -> RpcResult<v1::Task> {
        let issue_url = request.issue_url.clone();
        let submission = self.submission(caller, request).await?;
        if !issue_url.is_empty() {
            return self.whole(Ok(forges::submit_issue(&self.services, caller, &issue_url, submission).await?)).await;
        }
        caller.require(&submission.project)?;
        let (body, asked) = (submission.body.clone(), Timestamp::now());
        match self.services.submit_once(submission).await? {
            first if first.create_time < asked => self.whole(Ok((*first).clone())).await,
            new => Ok(Response::new(v1::Task { body, ..view::task(&new) })),
        }
    }

    /// Returns a report's projects and its start time, which defaults to the first of this month.
    async fn period(
        &self,
        caller: &Caller,
        project: &str,
        start: Option<prost_types::Timestamp>,
    ) -> Result<(Vec<String>, Timestamp), ApiError> {
        if !project.is_empty() {
            self.require_project(caller, project).await?;
        }
        let first_of_month = Timestamp::now().to_zoned_datetime(TimeZone::UTC).date().first_of_month();
        let this_month = || first_of_month.to_zoned_datetime(TimeZone::UTC).ok().map(|start| start.timestamp());
        let since = start
            .map_or_else(this_month, convert::from_timestamp)
            .ok_or_else(|| ApiError::invalid("start_time is out of range"))?;
        Ok((caller.scope(project)?, since.max(Timestamp::UNIX_EPOCH)))
    }
}

#[tonic::async_trait]
impl TaskService for Api {
    type StreamTasksStream = Stream<v1::TaskChange>;
    type StreamEventsStream = Stream<v1::Event>;
    type StreamLogStream = Stream<v1::LogChunk>;
    type DownloadWorkStream = Stream<v1::DownloadWorkResponse>;

    async fn create_task(&self, request: Request<v1::CreateTaskRequest>) -> RpcResult<v1::Task> {
        let (caller, set_subject) = auth::audited(&request)?;
        let task = self.submit(&caller, request.into_inner()).await?;
        set_subject(&format!("task {}", task.get_ref().id));
        Ok(task)
    }

    async fn get_task(&self, request: Request<v1::GetTaskRequest>) -> RpcResult<v1::Task> {
        self.whole(self.stored_task(&*Caller::of(&request)?, &request.get_ref().id).await?).await
    }

    async fn list_tasks(&self, request: Request<v1::ListTasksRequest>) -> RpcResult<v1::ListTasksResponse> {
        Ok(Response::new(self.list(&*Caller::of(&request)?, request.into_inner()).await?))
    }

    async fn stream_tasks(&self, request: Request<v1::StreamTasksRequest>) -> RpcResult<Self::StreamTasksStream> {
        Ok(Response::new(self.feed(&*Caller::of(&request)?, request.into_inner()).await?))
    }

    async fn wait_task(&self, request: Request<v1::WaitTaskRequest>) -> RpcResult<v1::Task> {
        let caller = Caller::of(&request)?;
        let v1::WaitTaskRequest { id, timeout } = request.into_inner();
        let _permit = caller.open_stream()?;
        let mut follower = self.services.runtime.wakeups.follow(Some(input::task_id(&id)?));
        let deadline = tokio::time::sleep(timeout.map_or(std::time::Duration::MAX, convert::from_duration));
        tokio::pin!(deadline);
        loop {
            let task = self.task(&caller, &id).await?;
            if view::task(&task).is_settled() {
                return self.whole(Ok(task)).await;
            }
            tokio::select! {
                () = follower.next() => {}
                () = caller.ended.cancelled() => return Err(ApiError::TokenInvalid.into()),
                () = &mut deadline => return Err(ApiError::TimedOut(id).into()),
                () = self.services.runtime.stopping.cancelled() => return Err(ApiError::Stopping.into()),
            }
        }
    }

    async fn list_events(&self, request: Request<v1::ListEventsRequest>) -> RpcResult<v1::ListEventsResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let (task, page) = (
            self.visible_id(&caller, &request.task_id).await?,
            Page::<i32>::new(request.page_size, &request.page_token)?,
        );
        let mut events = self.services.store.events(task, page.after.unwrap_or_default(), page.limit()).await?;
        let next_page_token = page.finish(&mut events, |event| event.sequence.to_string());
        Ok(Response::new(v1::ListEventsResponse { events, next_page_token }))
    }

    async fn stream_events(&self, request: Request<v1::StreamEventsRequest>) -> RpcResult<Self::StreamEventsStream> {
        let task = self.visible_id(&*Caller::of(&request)?, &request.get_ref().task_id).await?;
        Ok(Response::new(streams::events(
            &self.services,
            &*Caller::of(&request)?,
            task,
            request.get_ref().after_sequence,
        )?))
    }

    async fn list_jobs(&self, request: Request<v1::ListJobsRequest>) -> RpcResult<v1::ListJobsResponse> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let (task, page) = (
            self.visible_id(&caller, &request.task_id).await?,
            Page::<i32>::new(request.page_size, &request.page_token)?,
        );
        let mut jobs = self.services.store.jobs(task, page.after.unwrap_or_default(), page.limit()).await?;
        let next_page_token = page.finish(&mut jobs, |job| job.number.to_string());
        Ok(Response::new(v1::ListJobsResponse { jobs, next_page_token }))
    }

    async fn stream_log(&self, request: Request<v1::StreamLogRequest>) -> RpcResult<Self::StreamLogStream> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let task = self.visible_id(&caller, &request.task_id).await?;
        let start = match request.start {
            None if request.tail_bytes > 0 => self.services.store.log_tail(task, request.tail_bytes).await?,
            start => start.unwrap_or_default(),
        };
        if start.offset < 0 {
            return Err(ApiError::invalid("the offset cannot be negative; pass the `next` of the last chunk").into());
        }
        Ok(Response::new(streams::log(&self.services, &caller, task, start, request.follow)?))
    }

    async fn get_artefact(&self, request: Request<v1::GetArtefactRequest>) -> RpcResult<v1::Artefact> {
        let caller = Caller::of(&request)?;
        let v1::GetArtefactRequest { task_id, name } = request.into_inner();
        let task = self.task(&caller, &task_id).await?;
        // People say "plan.md" for "plan/plan.md".
        let is_meant = |held: &&String| **held == name || held.split('/').next_back() == Some(&name);
        let held = task.artefacts.iter().filter(is_meant).min_by_key(|held| artefact::is_file(held));
        if let Some(name) = held
            && let Some(content) = self.services.store.artefact(task.holder_of(name), name).await?
        {
            return Ok(Response::new(v1::Artefact { name: name.clone(), content }));
        }
        let held: Vec<&str> = task.artefacts.iter().map(String::as_str).collect();
        let held = if held.is_empty() { "none yet".into() } else { held.join(", ") };
        Err(ApiError::NotFound(format!("task {task_id} has no {name:.80}; it has {held}")).into())
    }

    async fn get_prompt(&self, request: Request<v1::GetPromptRequest>) -> RpcResult<v1::Prompt> {
        let caller = Caller::of(&request)?;
        let v1::GetPromptRequest { task_id, phase, job } = request.into_inner();
        let task = self.visible_id(&caller, &task_id).await?;
        let which = if job == 0 { input::name("phase", &phase)?.to_owned() } else { format!("job {job}") };
        let none = || {
            ApiError::NotFound(format!("no agent has run for {which} of task {task_id}; see `drover jobs {task_id}`"))
        };
        Ok(Response::new(self.services.store.prompt(task, &phase, job).await?.ok_or_else(none)?))
    }

    async fn get_usage(&self, request: Request<v1::GetUsageRequest>) -> RpcResult<v1::UsageReport> {
        let caller = Caller::of(&request)?;
        let v1::GetUsageRequest { project, start_time, group_by } = request.into_inner();
        let group = if group_by.is_empty() { Ok(UsageGroup::default()) } else { group_by.parse() };
        let group =
            group.map_err(|_| ApiError::invalid(format!("group by one of {}", UsageGroup::VARIANTS.join(", "))))?;
        let (projects, since) = self.period(&caller, &project, start_time).await?;
        Ok(Response::new(v1::UsageReport { rows: self.services.store.usage(&projects, since, group).await? }))
    }

    async fn get_stats(&self, request: Request<v1::GetStatsRequest>) -> RpcResult<v1::Stats> {
        let (projects, since) =
            self.period(&*Caller::of(&request)?, &request.get_ref().project, request.get_ref().start_time).await?;
        Ok(Response::new(self.services.store.stats(&projects, since).await?))
    }

    async fn approve_task(&self, request: Request<v1::ApproveTaskRequest>) -> RpcResult<v1::Task> {
        self.direct(request).await
    }

    async fn proceed_task(&self, request: Request<v1::ProceedTaskRequest>) -> RpcResult<v1::Task> {
        self.direct(request).await
    }

    async fn pick_task(&self, request: Request<v1::PickTaskRequest>) -> RpcResult<v1::Task> {
        self.direct(request).await
    }

    async fn reply_task(&self, request: Request<v1::ReplyTaskRequest>) -> RpcResult<v1::Task> {
        self.direct(request).await
    }

    async fn retry_task(&self, request: Request<v1::RetryTaskRequest>) -> RpcResult<v1::Task> {
        self.direct(request).await
    }

    async fn refine_task(&self, request: Request<v1::RefineTaskRequest>) -> RpcResult<v1::Task> {
        self.direct(request).await
    }

    async fn replan_task(&self, request: Request<v1::ReplanTaskRequest>) -> RpcResult<v1::Task> {
        self.direct(request).await
    }

    async fn restart_task(&self, request: Request<v1::RestartTaskRequest>) -> RpcResult<v1::Task> {
        self.direct(request).await
    }

    async fn pause_task(&self, request: Request<v1::PauseTaskRequest>) -> RpcResult<v1::Task> {
        self.direct(request).await
    }

    async fn resume_task(&self, request: Request<v1::ResumeTaskRequest>) -> RpcResult<v1::Task> {
        self.direct(request).await
    }

    async fn cancel_task(&self, request: Request<v1::CancelTaskRequest>) -> RpcResult<v1::Task> {
        self.direct(request).await
    }

    async fn direct_tasks(&self, request: Request<v1::DirectTasksRequest>) -> RpcResult<v1::DirectTasksResponse> {
        self.direct_many(request).await
    }

    async fn download_work(&self, request: Request<v1::DownloadWorkRequest>) -> RpcResult<Self::DownloadWorkStream> {
        self.send_work(request).await
    }

    async fn take_over_task(&self, request: Request<v1::TakeOverTaskRequest>) -> RpcResult<v1::Task> {
        self.take_over(request).await
    }

    async fn hand_back_task(&self, request: Request<Streaming<v1::HandBackTaskRequest>>) -> RpcResult<v1::Task> {
        self.hand_back(request).await
    }
}
