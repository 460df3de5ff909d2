//! Moves checkpoints and conversations to and from the store, one part in memory at a time.

use drover::{limits, text, v1};
use sha2::{Digest, Sha256};
use tokio_stream::StreamExt;
use tonic::{Status, Streaming};

use super::{
    ApiError, Caller,
    leases::{self, task_of},
    streams::{self, Out, Stream},
};
use crate::server::{
    model::{Checkpoint, CommitId, Conversation, Refusal, TaskId, Upload},
    pipeline::Input,
    services::Services,
    store::Store,
};

pub fn invalid(why: &str) -> Status {
    ApiError::CheckpointInvalid(why.into()).into()
}

/// Gives the checkpoint a new upload id.
pub fn checkpoint(
    v1::Checkpoint { base_commit, commit, size_bytes, sha256 }: v1::Checkpoint,
) -> Result<Checkpoint, Status> {
    let commit_id = |id: &str| {
        let is_hash = [40, 64].contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        CommitId::new(id).filter(|_| is_hash).ok_or_else(|| invalid("it names no commit"))
    };
    let pack = Upload { id: rand::random(), size_bytes, sha256, holder: None };
    Ok(Checkpoint { pack, base_commit: commit_id(&base_commit)?, commit: commit_id(&commit)? })
}

/// Stores the parts beside the last good upload, which is replaced only if their size and digest are right.
pub async fn upload(services: &Services, mut parts: Streaming<v1::UploadCheckpointRequest>) -> Result<(), Status> {
    let first = parts.message().await?.ok_or_else(|| invalid("it is empty"))?;
    let (job, sequence) = (leases::job(first.job.as_ref())?, first.sequence);
    let (upload, input) = match (first.checkpoint.map(checkpoint).transpose()?, first.conversation) {
        (Some(checkpoint), None) if first.is_revoked => {
            (checkpoint.pack.clone(), Input::RevokedCheckpoint { job: job.id, checkpoint })
        }
        (Some(checkpoint), None) => (checkpoint.pack.clone(), Input::Checkpoint { job: job.id, sequence, checkpoint }),
        (None, Some(v1::Conversation { agent, recap, size_bytes, sha256, .. })) => {
            let transcript = Upload { id: rand::random(), size_bytes, sha256, holder: None };
            let (agent, recap) = (text::cut(&agent, limits::TITLE).into(), text::cut(&recap, limits::MESSAGE).into());
            let conversation = Conversation { transcript: transcript.clone(), agent, recap, is_of_implement: false };
            (transcript, Input::Conversation { job: job.id, sequence, conversation })
        }
        _ => return Err(invalid("it must be either a checkpoint or a conversation")),
    };
    if first.is_revoked {
        let revoked = services.store.task(job.task).await?.and_then(|task| task.revoked_job);
        revoked.filter(|revoked| revoked.id == job.id).ok_or(ApiError::from(Refusal::Superseded))?;
    } else {
        task_of(services, job).await?;
    }
    store_parts(&services.store, job.task, &upload, first.data, parts.map(|part| part.map(|part| part.data))).await?;
    services.engine.apply(job.task, input).await?;
    Ok(())
}

/// Fails unless `first` and the `rest` add up to `upload`.
pub async fn store_parts(
    store: &Store,
    task: TaskId,
    upload: &Upload,
    first: Vec<u8>,
    mut rest: impl tokio_stream::Stream<Item = Result<Vec<u8>, Status>> + Unpin,
) -> Result<(), Status> {
    if upload.size_bytes > limits::CHECKPOINT as i64 {
        let limit = limits::display(limits::CHECKPOINT);
        return Err(invalid(&format!("it is over the limit of {limit}; have git ignore large files")));
    }
    let (mut digest, mut received, mut number) = (Sha256::new(), 0, 0);
    let mut next = Some(first);
    while let Some(data) = next {
        received += data.len() as i64;
        if data.len() > limits::CHECKPOINT_PART || received > upload.size_bytes {
            return Err(invalid("it is larger than it says"));
        }
        if !data.is_empty() {
            digest.update(&data);
            store.put_upload_part(task, upload.id, number, &data).await?;
            number += 1;
        }
        next = rest.try_next().await?;
    }
    if received != upload.size_bytes || hex::encode(digest.finalize()) != upload.sha256 {
        return Err(invalid("its bytes do not match its size and digest"));
    }
    Ok(())
}

pub async fn download(
    services: &Services,
    caller: &Caller,
    request: &v1::DownloadCheckpointRequest,
) -> Result<Stream<v1::DownloadCheckpointResponse>, ApiError> {
    let task = task_of(services, leases::job(request.job.as_ref())?).await?;
    let upload = match (request.conversation, request.rival) {
        (true, _) => task.conversation_to_resume().map(|it| &it.transcript),
        (false, 0) => task.newest_checkpoint().map(|it| &it.pack),
        (false, rival) => {
            task.undecided_race().and_then(|race| Some(&race.candidate(rival)?.checkpoint.as_ref()?.pack))
        }
    };
    let upload = upload.cloned().ok_or_else(|| ApiError::NotFound("the task has no such checkpoint".into()))?;
    let (store, id) = (services.store.clone(), task.id);
    streams::produce(services, caller, move |out| async move {
        send_parts(&store, id, &upload, &out, |data| v1::DownloadCheckpointResponse { data }).await
    })
}

pub async fn send_parts<T>(
    store: &Store,
    task: TaskId,
    upload: &Upload,
    out: &Out<T>,
    message: fn(Vec<u8>) -> T,
) -> Result<(), ApiError> {
    let mut number = 0;
    while let Some(data) = store.upload_part(upload.holder.unwrap_or(task), upload.id, number).await? {
        out.send(message(data)).await;
        number += 1;
    }
    Ok(())
}
