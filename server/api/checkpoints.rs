//! Moves checkpoints and conversations between workers and the store, one part in memory at a time.

use drover::{limits, text, v1};
use sha2::{Digest, Sha256};
use tonic::{Status, Streaming};

use super::{
    ApiError, Caller,
    leases::{self, task_of},
    streams::{self, Stream},
};
use crate::server::{
    model::{Checkpoint, CommitId, Conversation, JobRef, Upload},
    pipeline::Input,
    services::Services,
};

fn invalid(why: &str) -> Status {
    ApiError::CheckpointInvalid(why.into()).into()
}

fn commit_id(id: &str) -> Result<CommitId, Status> {
    let is_hash = [40, 64].contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    CommitId::new(id).filter(|_| is_hash).ok_or_else(|| invalid("it names no commit"))
}

/// Stores the parts beside the last good upload, which is replaced only if their size and digest are right.
pub async fn upload(services: &Services, mut parts: Streaming<v1::UploadCheckpointRequest>) -> Result<(), Status> {
    let first = parts.message().await?.ok_or_else(|| invalid("it is empty"))?;
    let job = leases::job(first.job.as_ref())?;
    let (id, sequence) = (rand::random(), first.sequence);
    let (upload, input) = match (first.checkpoint, first.conversation) {
        (Some(v1::Checkpoint { base_commit, commit, size_bytes, sha256 }), None) => {
            let (base_commit, commit) = (commit_id(&base_commit)?, commit_id(&commit)?);
            let pack = Upload { id, size_bytes, sha256 };
            (
                pack.clone(),
                Input::Checkpoint { job: job.id, sequence, checkpoint: Checkpoint { pack, base_commit, commit } },
            )
        }
        (None, Some(v1::Conversation { agent, recap, size_bytes, sha256 })) => {
            let transcript = Upload { id, size_bytes, sha256 };
            let (agent, recap) = (text::cut(&agent, limits::TITLE).into(), text::cut(&recap, limits::MESSAGE).into());
            (
                transcript.clone(),
                Input::Conversation { job: job.id, sequence, conversation: Conversation { transcript, agent, recap } },
            )
        }
        _ => return Err(invalid("it must be either a checkpoint or a conversation")),
    };
    if upload.size_bytes > limits::CHECKPOINT as i64 {
        let limit = limits::display(limits::CHECKPOINT);
        return Err(invalid(&format!("it is over the limit of {limit}; have git ignore large files")));
    }
    task_of(services, job).await?;

    let (mut digest, mut received, mut number) = (Sha256::new(), 0, 0);
    let mut next = Some(first.data);
    while let Some(data) = next {
        received += data.len() as i64;
        if data.len() > limits::CHECKPOINT_PART || received > upload.size_bytes {
            return Err(invalid("it is larger than it says"));
        }
        if !data.is_empty() {
            digest.update(&data);
            services.store.put_upload_part(job.task, id, number, &data).await?;
            number += 1;
        }
        next = parts.message().await?.map(|part| part.data);
    }
    if received != upload.size_bytes || hex::encode(digest.finalize()) != upload.sha256 {
        return Err(invalid("its bytes do not match its size and digest"));
    }
    services.engine.apply(job.task, input).await?;
    Ok(())
}

pub async fn download(
    services: &Services,
    caller: &Caller,
    job: JobRef,
    of_conversation: bool,
) -> Result<Stream<v1::DownloadCheckpointResponse>, ApiError> {
    let work = task_of(services, job).await?.work;
    let upload =
        if of_conversation { work.conversation.map(|it| it.transcript) } else { work.checkpoint.map(|it| it.pack) };
    let upload = upload.ok_or_else(|| ApiError::NotFound("the task has no such checkpoint".into()))?;
    let store = services.store.clone();
    streams::produce(services, caller, move |out| async move {
        let mut number = 0;
        while let Some(data) = store.upload_part(job.task, upload.id, number).await? {
            out.send(v1::DownloadCheckpointResponse { data }).await;
            number += 1;
        }
        Ok(())
    })
}
