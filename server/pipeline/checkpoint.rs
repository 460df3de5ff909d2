//! What a task keeps so that another worker can go on: its files, and its agent's conversation.

use drover::settings::PhaseKind;
use jiff::Timestamp;

use super::Transition;
use crate::server::model::{Checkpoint, Conversation, EarlierRound, Effect, JobId, LiveJob, Race, Refusal, Status};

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
        let merges_base = self.task.work.is_catching_up && self.task.phase().kind.commits();
        if !self.task.writes_files(&job) && !merges_base {
            return Err(Refusal::NotAllowed(format!("{} is read-only, and takes no checkpoint", job.phase)));
        }
        self.drop_checkpoint();
        self.task.work.checkpoint = Some(checkpoint.clone());
        Ok(())
    }

    /// No job goes on from this work, since its round is over.
    pub(super) fn keep_revoked_checkpoint(&mut self, id: JobId, checkpoint: &Checkpoint) -> Result<(), Refusal> {
        let task = &mut self.task;
        let job = task.revoked_job.take_if(|job| job.id == id).ok_or(Refusal::Superseded)?;
        let is_over = task.has_ended();
        let stored = match task.earlier_rounds.iter_mut().find(|earlier| earlier.round == job.round) {
            Some(earlier) => &mut earlier.checkpoint,
            None if job.round == task.round && is_over => &mut task.work.checkpoint,
            None => return Err(Refusal::Superseded),
        };
        self.effects.extend(stored.replace(checkpoint.clone()).map(|old| Effect::DropUpload(old.pack.id)));
        self.effects.push(Effect::KeepUpload(checkpoint.pack.id));
        Ok(())
    }

    /// Moves the round's work to the earlier rounds, and discards its conversations.
    pub(super) fn shelve_round(&mut self) {
        self.drop_conversations();
        let (round, commit) = (self.task.round, self.task.newest_commit().cloned());
        let candidate = self.task.undecided_race().and_then(Race::furthest).map(|candidate| candidate.task);
        if let Some(hand_back) = self.task.work.hand_back.take() {
            self.drop_checkpoint();
            self.task.work.checkpoint = Some(hand_back.checkpoint);
        }
        let work = &mut self.task.work;
        if !work.has_expired {
            let (branch, base, checkpoint) = (work.branch.clone(), work.base.clone(), work.checkpoint.take());
            self.effects.extend(checkpoint.iter().map(|kept| Effect::KeepUpload(kept.pack.id)));
            self.task.earlier_rounds.push(EarlierRound { round, branch, base, commit, checkpoint, candidate });
        }
    }

    pub(super) fn keep_conversation(
        &mut self,
        id: JobId,
        sequence: u64,
        conversation: &Conversation,
    ) -> Result<(), Refusal> {
        // An overtaken job's conversation would be resumed by another phase.
        let job = self.accept_upload(id, sequence)?;
        if job.runs_agent && !job.overtaken {
            let is_of_implement = self.task.phase().kind == PhaseKind::Implement;
            self.effects.extend(self.task.work.conversation.take().map(|old| Effect::DropUpload(old.transcript.id)));
            self.task.work.conversation = Some(Conversation { is_of_implement, ..conversation.clone() });
        }
        Ok(())
    }

    pub(super) fn drop_checkpoint(&mut self) {
        self.effects.extend(self.task.work.checkpoint.take().map(|old| Effect::DropUpload(old.pack.id)));
    }

    /// Ends the current try's conversation. That of implement is kept, for a revision or for a person.
    pub(super) fn end_conversation(&mut self) {
        let Some(ended) = self.task.work.conversation.take() else { return };
        let dropped = if ended.is_of_implement && ended.transcript.size_bytes > 0 {
            self.effects.push(Effect::KeepUpload(ended.transcript.id));
            self.task.work.last_conversation.replace(ended)
        } else {
            Some(ended)
        };
        self.effects.extend(dropped.map(|old| Effect::DropUpload(old.transcript.id)));
    }

    fn drop_conversations(&mut self) {
        let both = [self.task.work.conversation.take(), self.task.work.last_conversation.take()];
        self.effects.extend(both.into_iter().flatten().map(|old| Effect::DropUpload(old.transcript.id)));
    }

    /// Drops the uploads of a task that ended at `end_time` and of its candidates, unless it has been restarted since.
    pub(super) fn drop_expired_uploads(&mut self, end_time: Timestamp) -> Result<(), Refusal> {
        if self.task.end_time.is_some_and(|ended| ended.as_millisecond() <= end_time.as_millisecond()) {
            self.drop_uploads();
            self.candidates.iter_mut().for_each(Self::drop_uploads);
        }
        let has_dropped = !self.effects.is_empty() || self.candidates.iter().any(|it| !it.effects.is_empty());
        if has_dropped { Ok(()) } else { Err(Refusal::NothingNew) }
    }

    fn drop_uploads(&mut self) {
        self.drop_checkpoint();
        self.drop_hand_back();
        self.drop_conversations();
        let earlier = self.task.earlier_rounds.drain(..).filter_map(|earlier| earlier.checkpoint);
        self.effects.extend(earlier.map(|old| Effect::DropUpload(old.pack.id)));
        (self.task.work.has_expired, self.task.revoked_job) = (true, None);
    }
}
