//! `LeaseService`: what workers call.

use drover::{
    limits,
    v1::{self, lease_service_server::LeaseService},
};
use futures_util::stream::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Api, ApiError, Caller, RpcResult, checkpoints, forges, streams::Stream};
use crate::server::{
    dispatch::{Admission, Sessions},
    model::{JobRef, Refusal, Task},
    services::Services,
    store::LogBatch,
};

pub fn job(job: Option<&v1::JobRef>) -> Result<JobRef, ApiError> {
    Ok(job.and_then(JobRef::parse).ok_or(Refusal::Superseded)?)
}

/// The task, if `job` is its live job.
pub async fn task_of(services: &Services, job: JobRef) -> Result<Task, ApiError> {
    let task = services.store.task(job.task).await?;
    Ok(task.filter(|task| task.live_job().is_some_and(|live| live.id == job.id)).ok_or(Refusal::Superseded)?)
}

#[tonic::async_trait]
impl LeaseService for Api {
    type WorkStream = BoxStream<'static, Result<v1::WorkResponse, Status>>;
    type DownloadCheckpointStream = Stream<v1::DownloadCheckpointResponse>;

    async fn work(&self, request: Request<Streaming<v1::WorkRequest>>) -> RpcResult<Self::WorkStream> {
        let caller = Caller::of(&request)?;
        let (projects, ended) = (caller.token.projects.clone(), caller.ended.clone());
        let admission = Admission { projects, ended, permit: caller.open_stream()? };
        let sessions = Sessions(self.services.clone());
        Ok(Response::new(sessions.open(admission, request.into_inner()).await.map_err(ApiError::from)?))
    }

    async fn append_log(&self, request: Request<v1::AppendLogRequest>) -> RpcResult<v1::AppendLogResponse> {
        let (_, mut extensions, request) = request.into_parts();
        let job = job(request.job.as_ref())?;
        if request.text.len() > limits::LOG_BATCH {
            return Err(ApiError::TooLarge { what: "the batch of log lines", limit: limits::LOG_BATCH }.into());
        }
        // The worker cuts its log at the limit, and then adds a mark and the last line.
        if request.offset > (limits::LOG_PER_JOB + limits::LOG_BATCH) as i64 {
            return Err(ApiError::TooLarge { what: "the job's log", limit: limits::LOG_PER_JOB }.into());
        }
        // Postgres stores no NUL in text. The replacement is also one byte long, so that offsets stay valid.
        let text = if request.text.contains('\0') { request.text.replace('\0', "?") } else { request.text };
        let stored = self.logs.append(LogBatch { job, offset: request.offset, text }, extensions.remove()).await?;
        self.services.runtime.wakeups.announce_log(job.task);
        Ok(Response::new(v1::AppendLogResponse { stored_bytes: stored.ok_or(ApiError::from(Refusal::Superseded))? }))
    }

    async fn get_credential(&self, request: Request<v1::GetCredentialRequest>) -> RpcResult<v1::Credential> {
        let task = task_of(&self.services, job(request.get_ref().job.as_ref())?).await?;
        Ok(Response::new(forges::credential(&self.services, &task, request.get_ref().for_push).await?))
    }

    async fn get_file(&self, request: Request<v1::GetFileRequest>) -> RpcResult<v1::Artefact> {
        let v1::GetFileRequest { job: asker, name } = request.into_inner();
        let task = task_of(&self.services, job(asker.as_ref())?).await?;
        let content = self.services.store.artefact(task.holder_of(&name), &name).await?;
        let content = content.ok_or_else(|| ApiError::NotFound(format!("the task has no {name:.80}")))?;
        Ok(Response::new(v1::Artefact { name, content }))
    }

    async fn report_settings(
        &self,
        request: Request<v1::ReportSettingsRequest>,
    ) -> RpcResult<v1::ReportSettingsResponse> {
        let task = task_of(&self.services, job(request.get_ref().job.as_ref())?).await?;
        let (_, set_subject) = super::auth::audited(&request)?;
        set_subject(&format!("project {}", task.project));
        let problem = self.follow_settings(&task.project, request.get_ref()).await?.unwrap_or_default();
        Ok(Response::new(v1::ReportSettingsResponse { problem }))
    }

    async fn upload_checkpoint(
        &self,
        request: Request<Streaming<v1::UploadCheckpointRequest>>,
    ) -> RpcResult<v1::UploadCheckpointResponse> {
        let caller = Caller::of(&request)?;
        let upload = checkpoints::upload(&self.services, request.into_inner());
        caller.ended.run_until_cancelled(upload).await.ok_or(ApiError::TokenInvalid)??;
        Ok(Response::new(v1::UploadCheckpointResponse {}))
    }

    async fn download_checkpoint(
        &self,
        request: Request<v1::DownloadCheckpointRequest>,
    ) -> RpcResult<Self::DownloadCheckpointStream> {
        Ok(Response::new(checkpoints::download(&self.services, &*Caller::of(&request)?, request.get_ref()).await?))
    }
}
