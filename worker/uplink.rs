//! The worker's second connection, for logs, checkpoints and credentials, so that no upload can starve a heartbeat.

use std::{
    fs::File,
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use drover::{
    checkpoint,
    client::{self, Bearer, Connection, Servers},
    limits,
    v1::{
        AppendLogRequest, Checkpoint, Conversation, Credential, DownloadCheckpointRequest, GetCredentialRequest,
        GetFileRequest, JobRef, ReportSettingsRequest, UploadCheckpointRequest,
        lease_service_client::LeaseServiceClient,
    },
};
use tonic::{Code, Status};

use crate::worker::failure::{Failure, FailureKind};

const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
/// How many times to retry a call that the server received and failed with an internal error. That takes about a
/// minute, in which an operator or an upgrade may repair the cause before the job gives up its slot.
const SERVER_ERROR_RETRIES: usize = 45;

#[derive(Debug, thiserror::Error)]
pub enum UplinkError {
    #[error("the job is no longer live")]
    Superseded,
    /// The server or its database is unavailable.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    ServerError(String),
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Disk(#[from] io::Error),
}

impl From<Status> for UplinkError {
    fn from(status: Status) -> Self {
        let message = status.message().to_owned();
        match (client::reason(&status).as_str(), status.code()) {
            ("JOB_SUPERSEDED", _) => Self::Superseded,
            ("INTERNAL" | "TASK_UNREADABLE" | "SETTINGS_UNREADABLE", _) => Self::ServerError(message),
            ("", Code::DeadlineExceeded) => Self::Unavailable(message),
            _ if client::is_outage(&status) => Self::Unavailable(message),
            _ => Self::Refused(message),
        }
    }
}

/// Retries `call` for as long as the server is unavailable.
pub async fn retry_while_unavailable<T, F: Future<Output = Result<T, UplinkError>>>(
    call: impl Fn() -> F,
) -> Result<T, UplinkError> {
    let (shortest, longest) = (Duration::from_millis(50), Duration::from_secs(1));
    let pauses = ExponentialBuilder::new().with_min_delay(shortest).with_max_delay(longest).without_max_times();
    let mut pauses = pauses.with_jitter().build();
    let mut server_errors = 0;
    loop {
        match call().await {
            Err(UplinkError::Unavailable(cause)) => tracing::debug!(%cause, "the server is unavailable"),
            Err(UplinkError::ServerError(_)) if server_errors < SERVER_ERROR_RETRIES => server_errors += 1,
            result => return result,
        }
        tokio::time::sleep(pauses.next().unwrap_or(longest)).await;
    }
}

pub struct Uplink {
    /// The connection reconnects by itself, and follows the worker's stream when that moves to another replica.
    connection: Connection,
    /// Numbers the uploads, so that the server can tell which is newer.
    uploads: AtomicU64,
}

impl Uplink {
    pub fn new(servers: &Servers, bearer: Bearer) -> Self {
        Self { connection: servers.connection(bearer, CONNECTION_TIMEOUT), uploads: AtomicU64::new(0) }
    }

    fn client(&self) -> LeaseServiceClient<Connection> {
        LeaseServiceClient::new(self.connection.clone()).max_decoding_message_size(limits::GRPC_MESSAGE)
    }

    /// Returns how many bytes of the job's log the server has.
    pub async fn append_log(&self, job: &JobRef, offset: u64, text: &str) -> Result<u64, UplinkError> {
        let request = AppendLogRequest { job: Some(job.clone()), offset: offset.cast_signed(), text: text.to_owned() };
        Ok(self.client().append_log(request).await?.get_ref().stored_bytes.max(0).cast_unsigned())
    }

    pub async fn credential(&self, job: &JobRef, for_push: bool) -> Result<Credential, UplinkError> {
        Ok(self.client().get_credential(GetCredentialRequest { job: Some(job.clone()), for_push }).await?.into_inner())
    }

    pub async fn file(&self, job: &JobRef, name: &str) -> Result<Vec<u8>, UplinkError> {
        let request = GetFileRequest { job: Some(job.clone()), name: name.to_owned() };
        Ok(self.client().get_file(request).await?.into_inner().content)
    }

    /// Returns why the project keeps its settings, or "" if it now has others.
    pub async fn report_settings(&self, request: ReportSettingsRequest) -> Result<String, UplinkError> {
        Ok(self.client().report_settings(request).await?.into_inner().problem)
    }

    pub async fn upload(
        &self,
        job: &JobRef,
        checkpoint: &Checkpoint,
        pack: Arc<File>,
        is_revoked: bool,
    ) -> Result<(), UplinkError> {
        let first = UploadCheckpointRequest { checkpoint: Some(checkpoint.clone()), is_revoked, ..Default::default() };
        self.send_parts(job, first, checkpoint.size_bytes, pack).await
    }

    pub async fn upload_conversation(
        &self,
        job: &JobRef,
        conversation: &Conversation,
        transcript: Arc<File>,
    ) -> Result<(), UplinkError> {
        let first = UploadCheckpointRequest { conversation: Some(conversation.clone()), ..Default::default() };
        self.send_parts(job, first, conversation.size_bytes, transcript).await
    }

    /// Uploads `file` in parts. `first` describes the file, and is sent even if the file is empty.
    async fn send_parts(
        &self,
        job: &JobRef,
        mut first: UploadCheckpointRequest,
        size: i64,
        file: Arc<File>,
    ) -> Result<(), UplinkError> {
        first.job = Some(job.clone());
        first.sequence = self.uploads.fetch_add(1, Ordering::Relaxed);
        let parts = checkpoint::parts(file, size)
            .map(move |data| UploadCheckpointRequest { data, ..std::mem::take(&mut first) });
        self.client().upload_checkpoint(tokio_stream::iter(parts)).await?;
        Ok(())
    }

    pub async fn download(&self, job: &JobRef, rival: u32, into: &mut (impl Write + Send)) -> Result<(), UplinkError> {
        self.receive_parts(DownloadCheckpointRequest { job: Some(job.clone()), conversation: false, rival }, into).await
    }

    pub async fn download_conversation(&self, job: &JobRef, into: &mut File) -> Result<(), UplinkError> {
        self.receive_parts(DownloadCheckpointRequest { job: Some(job.clone()), conversation: true, rival: 0 }, into)
            .await
    }

    async fn receive_parts(
        &self,
        request: DownloadCheckpointRequest,
        into: &mut (impl Write + Send),
    ) -> Result<(), UplinkError> {
        let mut parts = self.client().download_checkpoint(request).await?.into_inner();
        while let Some(part) = parts.message().await? {
            into.write_all(&part.data)?;
        }
        Ok(())
    }
}

impl UplinkError {
    /// Converts the error to a job's failure, whose message begins "cannot {what}".
    pub fn into_failure(self, what: &str) -> Failure {
        let kind = match self {
            Self::Superseded => return Failure::revoked(),
            Self::Disk(error) => return error.into(),
            Self::Unavailable(_) | Self::ServerError(_) => FailureKind::Transient,
            Self::Refused(_) => FailureKind::Failed,
        };
        kind.because(format!("cannot {what}: {self}"))
    }
}
