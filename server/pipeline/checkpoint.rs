//! What a task keeps so that another worker can go on: its files, and its agent's conversation.

use jiff::Timestamp;

use super::Transition;
use crate::server::model::{Checkpoint, Conversation, Effect, JobId, LiveJob, Refusal, Status};

impl Transition<'_> {
    /// An upload whose call failed for the worker may still arrive, as from a replica that was frozen. It must not
    /// replace a newer one.
    fn accept_upload(&mut self, id: JobId, sequence: u64) -> Result<LiveJob, Refusal> {
        let job = self.require_live_job(id)?;
        if sequence < job.last_upload {
            return Err(Refusal::Superseded);
        }
        self.task.status = Status::Running(LiveJob { last_upload: sequence, ..job.clone() });
        Ok(job)
    }

    pub(super) fn keep_checkpoint(&mut self, id: JobId, sequence: u64, checkpoint: &Checkpoint) -> Result<(), Refusal> {
        let job = self.accept_upload(id, sequence)?;
        if !self.task.phases.iter().any(|phase| phase.name == job.phase && phase.kind.commits()) {
            return Err(Refusal::NotAllowed(format!("{} is read-only, and takes no checkpoint", job.phase)));
        }
        self.drop_checkpoint();
        self.task.work.checkpoint = Some(checkpoint.clone());
        Ok(())
    }

    pub(super) fn keep_conversation(
        &mut self,
        id: JobId,
        sequence: u64,
        conversation: &Conversation,
    ) -> Result<(), Refusal> {
        // An overtaken job's conversation would be resumed by another phase.
        if !self.accept_upload(id, sequence)?.overtaken {
            self.drop_conversation();
            self.task.work.conversation = Some(conversation.clone());
        }
        Ok(())
    }

    pub(super) fn drop_checkpoint(&mut self) {
        self.effects.extend(self.task.work.checkpoint.take().map(|old| Effect::DropUpload(old.pack.id)));
    }

    pub(super) fn drop_conversation(&mut self) {
        self.effects.extend(self.task.work.conversation.take().map(|old| Effect::DropUpload(old.transcript.id)));
    }

    /// Drops the uploads of a task that ended at `end_time`, unless the task has been restarted since.
    pub(super) fn drop_expired_uploads(&mut self, end_time: Timestamp) -> Result<(), Refusal> {
        if self.task.end_time.is_some_and(|ended| ended.as_millisecond() <= end_time.as_millisecond()) {
            self.drop_checkpoint();
            self.drop_conversation();
        }
        if self.effects.is_empty() { Err(Refusal::NothingNew) } else { Ok(()) }
    }
}
