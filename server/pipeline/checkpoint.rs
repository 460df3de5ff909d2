//! What a task keeps so that another worker can go on: its files, and its agent's conversation.

use jiff::Timestamp;

use super::Transition;
use crate::server::model::{Checkpoint, Conversation, Effect, JobId, Refusal};

impl Transition<'_> {
    pub(super) fn keep_checkpoint(&mut self, id: JobId, checkpoint: &Checkpoint) -> Result<(), Refusal> {
        let job = self.live(id)?;
        if !self.task.phases.iter().any(|phase| phase.name == job.phase && phase.kind.commits()) {
            return Err(Refusal::NotAllowed(format!("{} is read-only, and takes no checkpoint", job.phase)));
        }
        self.drop_checkpoint();
        self.task.work.checkpoint = Some(checkpoint.clone());
        Ok(())
    }

    pub(super) fn keep_conversation(&mut self, id: JobId, conversation: &Conversation) -> Result<(), Refusal> {
        // An overtaken job's conversation would be resumed by another phase.
        if !self.live(id)?.overtaken {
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
