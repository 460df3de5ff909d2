//! The commands' client for the server. Every call is retried through a short outage, so each write must be safe to
//! repeat.

mod directives;
mod feeds;
mod target;
mod work;

use std::{error::Error, time::Duration};

use anyhow::Result;
use drover::{
    artefact::{self, Checks},
    client::{self, Bearer, Connection, Servers, TlsArgs},
    limits,
    v1::{
        CheckProjectRequest, GetArtefactRequest, GetTaskRequest, Task, campaign_service_client::CampaignServiceClient,
        project_service_client::ProjectServiceClient, schedule_service_client::ScheduleServiceClient,
        task_service_client::TaskServiceClient, token_service_client::TokenServiceClient,
        worker_service_client::WorkerServiceClient,
    },
};
pub use feeds::{EventFeed, LogFeed, TaskFeed};
pub use target::Target;
use tokio::time::{Instant, sleep};
use tonic::{Code, Response, Status};

use crate::output;

const PING_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_RETRY_WINDOW: Duration = Duration::from_secs(10);
const FOLLOW_RETRY_WINDOW: Duration = Duration::from_mins(15);

/// `call!(api.tasks.get_task(request))` makes the call, and retries it while the server is unavailable.
macro_rules! call {
    ($api:ident . $service:ident . $method:ident ($request:expr)) => {{
        let request = $request;
        let service = $api.$service.clone();
        $api.retrying(move || {
            let (mut service, request) = (service.clone(), request.clone());
            async move { service.$method(request).await }
        })
    }};
}

/// Gathers the field `$items` of every page of a list.
macro_rules! all_pages {
    ($api:ident . $service:ident . $method:ident ($request:expr) . $items:ident) => {{
        let (mut request, mut items) = ($request, Vec::new());
        request.page_size = drover::limits::PAGE_ROWS as i32;
        loop {
            let page = $crate::api::call!($api.$service.$method(request.clone())).await?;
            items.extend(page.$items);
            if page.next_page_token.is_empty() {
                break items;
            }
            request.page_token = page.next_page_token;
        }
    }};
}

pub(crate) use {all_pages, call};

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub code: Code,
    /// The server's stable name for the error, or "".
    pub reason: String,
    message: String,
}

#[derive(Clone)]
pub struct Api {
    pub tasks: TaskServiceClient<Connection>,
    pub projects: ProjectServiceClient<Connection>,
    pub campaigns: CampaignServiceClient<Connection>,
    pub schedules: ScheduleServiceClient<Connection>,
    pub tokens: TokenServiceClient<Connection>,
    pub workers: WorkerServiceClient<Connection>,
    pub url: String,
    retry_window: Duration,
}

impl Api {
    /// Fails at once if nothing listens at `url`, which may be a list of replicas.
    pub async fn connect(url: &str, token: &str, tls: &TlsArgs) -> Result<Self> {
        let connection = Servers::new(url, tls)?.connect(Bearer::new(token)?, PING_TIMEOUT).await?;
        Ok(Self {
            tasks: TaskServiceClient::new(connection.clone()).max_decoding_message_size(limits::GRPC_MESSAGE),
            projects: ProjectServiceClient::new(connection.clone()).max_decoding_message_size(limits::GRPC_MESSAGE),
            campaigns: CampaignServiceClient::new(connection.clone()),
            schedules: ScheduleServiceClient::new(connection.clone()),
            tokens: TokenServiceClient::new(connection.clone()),
            workers: WorkerServiceClient::new(connection),
            url: url.to_owned(),
            retry_window: CALL_RETRY_WINDOW,
        })
    }

    /// Returns a client for following a task, which retries long enough to outlast a restart of the server or its
    /// database.
    pub fn with_long_retries(&self) -> Self {
        Self { retry_window: FOLLOW_RETRY_WINDOW, ..self.clone() }
    }

    pub async fn retrying<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T, ApiError>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut outage = Outage::default();
        loop {
            match attempt().await {
                Ok(response) => return Ok(response.into_inner()),
                Err(status) => outage.wait_to_retry(self, &status).await?,
            }
        }
    }

    pub async fn task(&self, id: &str) -> Result<Task, ApiError> {
        call!(self.tasks.get_task(GetTaskRequest { id: id.into() })).await
    }

    /// Returns the problems that keep drover from working on the project's forge, each with its remedy.
    pub async fn forge_problems(&self, project: &str) -> Result<Vec<String>, ApiError> {
        Ok(call!(self.projects.check_project(CheckProjectRequest { name: project.into() })).await?.problems)
    }

    /// The artefact's content, if the task has it.
    pub async fn artefact(&self, task: &Task, name: &str) -> Result<Option<Vec<u8>>, ApiError> {
        match call!(self.tasks.get_artefact(GetArtefactRequest { task_id: task.id.clone(), name: name.into() })).await {
            Err(error) if error.code == Code::NotFound => Ok(None),
            found => found.map(|artefact| Some(artefact.content)),
        }
    }

    pub async fn artefact_text(&self, task: &Task, name: &str) -> Result<Option<String>, ApiError> {
        let content = self.artefact(task, name).await?;
        Ok(content.map(|bytes| drover::text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into())))
    }

    pub async fn checks(&self, task: &Task) -> Result<Option<Checks>, ApiError> {
        Ok(self.artefact_text(task, artefact::CHECKS).await?.and_then(|text| Checks::parse(&text).ok()))
    }

    fn explain(&self, status: &Status) -> ApiError {
        let message = match status.code() {
            _ if client::reason(status).is_empty() && status.code() != Code::DeadlineExceeded => format!(
                "no answer from drover at {}: {}; check the address, and that the server runs",
                self.url,
                status.source().map_or_else(|| status.message().to_owned(), client::root_cause),
            ),
            _ => status.message().to_owned(),
        };
        ApiError { code: status.code(), reason: client::reason(status), message }
    }
}

pub fn new_request_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// An unbroken run of failed attempts.
#[derive(Default)]
struct Outage {
    since: Option<Instant>,
    announced: bool,
}

impl Outage {
    /// Sleeps until the next attempt is due, or fails if retrying cannot help.
    async fn wait_to_retry(&mut self, api: &Api, status: &Status) -> Result<(), ApiError> {
        let lasted = self.since.get_or_insert_with(Instant::now).elapsed();
        // A forge's outage can last for hours, and the person should hear of it at once.
        if !client::is_outage(status) || client::reason(status) == "FORGE_UNAVAILABLE" || lasted > api.retry_window {
            return Err(api.explain(status));
        }
        if lasted > Duration::from_secs(2) && !std::mem::replace(&mut self.announced, true) {
            output::warning(&format!("the server at {} is unavailable; trying again", api.url));
        }
        sleep((lasted / 2).clamp(Duration::from_millis(50), Duration::from_secs(1))).await;
        Ok(())
    }
}
