//! Moves checkpoints between workers and the store, one part in memory at a time.

use drover::{limits, v1};
use sha2::{Digest, Sha256};
use tonic::{Status, Streaming};

use super::{
    ApiError,
    leases::{self, task_of},
    streams::{self, Stream},
};
use crate::{
    Services,
    pipeline::{Checkpoint, Input},
    store::LiveJob,
};

fn is_object_id(id: &str) -> bool {
    [40, 64].contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The parts are stored beside the last good checkpoint, which the engine replaces only once they add up.
pub async fn upload(services: &Services, mut parts: Streaming<v1::UploadCheckpointRequest>) -> Result<(), Status> {
    let invalid = |why: &str| Status::from(ApiError::CheckpointInvalid(why.into()));
    let first = parts.message().await?.ok_or_else(|| invalid("it is empty"))?;
    let job = leases::job(first.job.as_ref())?;
    let v1::Checkpoint { base_commit, commit, size_bytes, sha256 } = first.checkpoint.unwrap_or_default();
    if !is_object_id(&base_commit) || !is_object_id(&commit) {
        return Err(invalid("it names no commit"));
    }
    if size_bytes > limits::CHECKPOINT as i64 {
        return Err(invalid(&format!(
            "it is over the limit of {}; ignore large files in git",
            limits::display(limits::CHECKPOINT)
        )));
    }
    task_of(services, job).await?;

    let upload = rand::random();
    let (mut digest, mut received, mut number) = (Sha256::new(), 0, 0);
    let mut next = Some(first.data);
    while let Some(data) = next {
        received += data.len() as i64;
        if data.len() > limits::CHECKPOINT_PART || received > size_bytes {
            return Err(invalid("it is larger than it says"));
        }
        if !data.is_empty() {
            digest.update(&data);
            services.store.put_checkpoint_part(job.task, upload, number, &data).await?;
            number += 1;
        }
        next = parts.message().await?.map(|part| part.data);
    }
    if received != size_bytes || hex::encode(digest.finalize()) != sha256 {
        return Err(invalid("its bytes do not match its size and digest"));
    }
    let checkpoint = Checkpoint { upload, base_commit, commit, size_bytes, sha256 };
    services.engine.apply(job.task, Input::Checkpoint { job: job.id, checkpoint }).await?;
    Ok(())
}

pub async fn download(services: &Services, job: LiveJob) -> Result<Stream<v1::DownloadCheckpointResponse>, ApiError> {
    let checkpoint = task_of(services, job).await?.work.checkpoint;
    let upload = checkpoint.ok_or_else(|| ApiError::NotFound("the task has no checkpoint".into()))?.upload;
    let store = services.store.clone();
    Ok(streams::produce(services, move |out| async move {
        let mut number = 0;
        while let Some(data) = store.checkpoint_part(job.task, upload, number).await? {
            out.send(v1::DownloadCheckpointResponse { data }).await;
            number += 1;
        }
        Ok(())
    }))
}
