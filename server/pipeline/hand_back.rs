//! Takes a person's work in place of the agent's. The round keeps its earlier work until a worker has examined the new
//! commit, which then passes the same checks and review as any other.

use drover::{limits, settings::PhaseKind, text};

use super::Transition;
use crate::server::model::{Candidacy, Checkpoint, Code, Effect, HandBack, HandedBack, Refusal};

#[derive(Clone, Debug)]
pub struct HandBackOffer {
    pub author: String,
    pub text: String,
    pub round: i32,
    /// The commit of the checkpoint that the person's work takes into account, or "" for none.
    pub replaces: String,
    pub settles_replies: bool,
    pub checkpoint: Checkpoint,
}

impl Transition<'_> {
    pub(super) fn hand_back(&mut self, offer: &HandBackOffer) -> Result<(), Refusal> {
        self.read_candidates();
        if let Some(why) = self.why_no_hand_back(offer) {
            return Err(Refusal::NotAllowed(format!("cannot hand task {} back: {why}", self.task.id)));
        }
        let HandBackOffer { author, text, checkpoint, .. } = offer;
        let message = format!("handback of {:.12} {}", &*checkpoint.commit, text::cut(text, limits::MESSAGE));
        self.record("directive", message.trim_end()).by(author).with("directive", "handback");
        self.revoke(&format!("{author} handed the task back"));
        self.end_race_by_hand(author);
        // The person's own text asks nothing of the agent, but the person may never have seen other people's replies.
        let is_settled = offer.settles_replies || self.task.pending_replies() == 0;
        self.add_reply(text, author)?;
        if is_settled {
            self.task.replies_handled = self.task.last_reply();
        }

        let earlier_phase = self.drop_hand_back().unwrap_or(self.task.current);
        self.effects.push(Effect::KeepUpload(checkpoint.pack.id));
        let task = &mut self.task;
        task.work.hand_back = Some(HandBack { checkpoint: checkpoint.clone(), author: author.clone(), earlier_phase });
        task.paused = false;
        task.counts = Default::default();
        let after_commits = task.phases.iter().rposition(|phase| phase.kind.commits()).unwrap_or_default() + 1;
        self.go_to(after_commits.min(self.task.phases.len() - 1));
        self.enqueue();
        Ok(())
    }

    fn why_no_hand_back(&self, offer: &HandBackOffer) -> Option<String> {
        let (task, id) = (&self.task, self.task.id);
        let of_race = task.undecided_race().and_then(|race| race.furthest()?.checkpoint.as_ref());
        let newest = task.newest_checkpoint().or(of_race).map_or("", |checkpoint| &*checkpoint.commit);
        let lacks_deliveries = newest.is_empty() && task.work.builds_on.iter().any(|it| it.commit.is_some());
        Some(if let Some(Candidacy { parent, number, .. }) = task.candidacy {
            format!(
                "it is a candidate; `drover pick {parent} {number}`, take task {parent} over, and bring your work there"
            )
        } else if task.has_ended() {
            format!("it has ended; push the work yourself, or `drover restart {id}` and take that round over")
        } else if offer.round != task.round {
            format!("round {} has begun since; take that over in a new folder, and bring your work there", task.round)
        } else if task.position(PhaseKind::Implement).is_none() {
            "its phases make no commit".into()
        } else if task.live_job().is_some_and(|job| task.writes_files(job)) || task.has_running_candidate() {
            format!("its agent is at work; stop it with `drover pause {id}`, and hand back again")
        } else if !task.work.awaited.is_empty() || lacks_deliveries {
            format!("it has yet to start from other tasks' work; let it, or go on with `drover proceed {id}`")
        } else if newest != offer.replaces && newest != &*offer.checkpoint.commit {
            "its work has changed meanwhile; hand back again to see how".into()
        } else {
            return None;
        })
    }

    /// Discards the hand-back that awaits a worker. Returns the phase that the task was in before it.
    pub(super) fn drop_hand_back(&mut self) -> Option<usize> {
        let HandBack { checkpoint, earlier_phase, .. } = self.task.work.hand_back.take()?;
        self.effects.push(Effect::DropUpload(checkpoint.pack.id));
        Some(earlier_phase)
    }

    /// Makes the examined hand-back the round's work. Returns whether there was one.
    pub(super) fn accept_hand_back(&mut self) -> bool {
        let Some(HandBack { checkpoint, author, earlier_phase }) = self.task.work.hand_back.take() else {
            return false;
        };
        self.drop_checkpoint();
        let task = &mut self.task;
        let never_ran = task.phases.iter_mut().take(task.current).skip(earlier_phase);
        never_ran.filter(|phase| phase.kind.plans()).for_each(|phase| phase.skipped = true);
        task.work.handed_back = Some(HandedBack { author, commit: checkpoint.commit.clone() });
        task.work.checkpoint = Some(checkpoint);
        task.work.push_was_rejected = false;
        true
    }

    /// Blocks the task where it was before the hand-back. Returns whether there was one.
    pub(super) fn refuse_hand_back(&mut self, why: &str) -> bool {
        let Some(earlier_phase) = self.drop_hand_back() else { return false };
        self.go_to(earlier_phase);
        self.block(Code::HandBackRefused, &format!("The work that was handed back is refused: {why}"));
        true
    }
}
