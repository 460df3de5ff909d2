//! What a forge event does to a task. Each review, failure and conflict is acted on once.

use drover::{
    limits,
    settings::{ForgeSettings, PhaseKind},
    text,
    v1::TaskState,
};
use jiff::Timestamp;

use super::{CiReport, ForgeEvent, NewReview, PullSnapshot, Transition, clean_text};
use crate::server::{
    model::{
        Cause, Ci, Code, CommitId, Feedback, ForgeCall, MergeBlocker, OwedAnswer, PublishedCommit, Pull, PullNumber,
        Refusal, Repository, Status, Verification, Wait,
    },
    render,
};

impl Transition<'_> {
    pub(super) fn approve_merge(&mut self) {
        self.task.work.approved_commit = self.task.commit().cloned();
        if let Some(pull) = &mut self.task.pull {
            pull.published.merge_blocker = None;
            let thread = pull.number.into();
            self.call_forge(ForgeCall::Refresh { thread });
        }
    }

    pub(super) fn take_forge_event(&mut self, repository: &Repository, event: &ForgeEvent) -> Result<(), Refusal> {
        let before = self.task.clone();
        let is_ours = |number: PullNumber| before.pull.as_ref().is_some_and(|pull| pull.number == number);
        match event {
            // In another repository, the same number is somebody else's issue or pull request.
            _ if before.has_ended() || !before.belongs_in(repository) => {}
            ForgeEvent::Published { round, commit, number, branch, url } if *round == before.round => {
                self.take_publication(repository, *number, branch, url, commit);
            }
            ForgeEvent::MergeRefused { commit, why } => self.note_merge_refusal(commit, why),
            ForgeEvent::MadeReady { number } if is_ours(*number) => self.note_ready(*number),
            ForgeEvent::Pull(snapshot) if is_ours(snapshot.number) => self.take_snapshot(snapshot),
            ForgeEvent::PullEnded { number, was_merged } if is_ours(*number) => {
                self.end_with_pull(*number, *was_merged)
            }
            // Forges count whole seconds. A close in the first second of a later round may come from the previous
            // round's merge, so it is ignored.
            ForgeEvent::IssueClosed { by, time }
                if time.as_second() >= before.round_time.as_second() + i64::from(before.round > 1) =>
            {
                self.cancel(by, &format!("{by} closed the issue"));
            }
            ForgeEvent::DependencyClosed(number) => self.take_closed_dependency(*number),
            _ => {}
        }
        if self.task == before && self.effects.is_empty() { Err(Refusal::NothingNew) } else { Ok(()) }
    }

    /// Returns the pull request, if `commit` is its published commit.
    fn pull_at(&mut self, commit: &CommitId) -> Option<&mut Pull> {
        self.task.pull.as_mut().filter(|pull| pull.published.commit == *commit)
    }

    fn end_with_pull(&mut self, number: PullNumber, was_merged: bool) {
        let why = if was_merged { "the pull request was merged" } else { "the pull request was closed" };
        let work = &self.task.work;
        let has_more = work
            .checkpoint
            .as_ref()
            .is_some_and(|checkpoint| Some(&checkpoint.commit) != work.delivered_commit.as_ref());
        let was_revising = self.task.phase().kind != PhaseKind::Deliver || self.task.pending_replies() > 0;
        // No forge reports reliably whether the push or the merge came first.
        let published = self.task.pull.as_ref().map(|pull| &pull.published.commit);
        let was_just_pushed = was_merged && published != work.delivered_commit.as_ref();
        self.revoke(why);
        if has_more || was_revising || was_just_pushed {
            let is_not = if has_more || was_revising { "is not" } else { "may not be" };
            let what = format!("A revision was under way, and {is_not} in this pull request");
            self.record("work_undelivered", &what);
            let body =
                render::forge::comment(&self.task, "undelivered", &format!("{what}. Task {} has ended.", self.task.id));
            self.call_forge(ForgeCall::Comment { thread: number.into(), body });
        }
        self.end(if was_merged { Status::Complete } else { Status::Cancelled });
        self.record(if was_merged { "task_completed" } else { "task_cancelled" }, format!("The task has ended: {why}"));
    }

    fn take_snapshot(&mut self, pull: &PullSnapshot) {
        let Some(forge) = &self.context.settings.forge else { return };
        let mut causes = Vec::new();
        for review in &pull.reviews {
            if self.take_review(review) && causes.is_empty() {
                causes.push((Cause::Comment, String::new()));
            }
        }
        self.note_ci(pull, forge);
        let is_idle = match &self.task.status {
            Status::Blocked(block) => block.code == Code::CiFailed,
            status => *status == Status::Waiting(Wait::Merge),
        };
        if !is_idle {
            // A review is a pending reply now, which a queued phase must not run ahead of.
            if !causes.is_empty() && matches!(self.task.status, Status::Queued { .. } | Status::Opening) {
                self.enqueue();
            }
            return;
        }
        causes.extend(self.new_problems(pull));
        if !causes.is_empty() {
            // If the forge cannot detect a conflict, as for a draft on Gitea, merging the base will reveal it.
            self.task.work.merge_base |= pull.has_conflict != Some(false);
            self.revise_for(causes);
        } else {
            self.settle_pull(pull, forge);
        }
    }

    /// Returns whether the review is new and asks for something.
    fn take_review(&mut self, review: &NewReview) -> bool {
        if self.task.pull.as_ref().is_none_or(|pull| pull.reviews_seen.contains(&review.id)) {
            return false;
        }
        let mut said = review.text.clone();
        for (thread, comment) in &review.threads {
            let line = if thread.line == 0 { String::new() } else { format!(", line {}", thread.line.abs()) };
            said += &format!("\n\n[T{}] On {}{line}:\n{comment}", thread.id, thread.path);
        }
        let said = text::cut(said.trim(), limits::REPLY);
        // If too many replies are pending, the review stays unseen, and a later refresh reports it again.
        if self.add_reply(&said, &review.author).is_err() {
            return false;
        }
        let Some(pull) = &mut self.task.pull else { return false };
        pull.reviews_seen.insert(review.id);
        for (thread, _) in &review.threads {
            if pull.owed_answers.iter().all(|owed| owed.thread.id != thread.id) {
                pull.owed_answers.push(OwedAnswer { thread: thread.clone(), answer: String::new() });
            }
        }
        if !said.is_empty() {
            self.record("review_received", text::cut(&said, limits::MESSAGE))
                .by(&review.author)
                .with("review", review.id);
        }
        !said.is_empty()
    }

    fn note_ci(&mut self, snapshot: &PullSnapshot, forge: &ForgeSettings) {
        let now = self.context.now;
        let Some(pull) = self.pull_at(&snapshot.commit) else { return };
        let has_waited = has_waited_for_ci(pull.published.time, now, forge);
        pull.has_ci |= snapshot.ci != CiReport::NoChecks;
        let ci = match snapshot.ci {
            CiReport::NoChecks if has_waited && !pull.has_ci => Ci::Absent,
            CiReport::Skipped if has_waited => Ci::Absent,
            CiReport::NoChecks | CiReport::Skipped | CiReport::Pending => Ci::Pending,
            CiReport::Passed => Ci::Passed,
            CiReport::Failed(_) => Ci::Failed,
        };
        if std::mem::replace(&mut pull.published.ci, ci) != ci && ci != Ci::Pending {
            let commit = &snapshot.commit;
            self.record("ci_finished", format!("CI on {commit:.12}: {ci}")).with("commit", commit).with("result", ci);
        }
    }

    fn note_ready(&mut self, number: PullNumber) {
        let Some(pull) = &mut self.task.pull else { return };
        pull.ready_time.get_or_insert(self.context.now);
        if self.context.settings.forge.as_ref().is_some_and(|forge| forge.auto_merge) {
            self.call_forge(ForgeCall::Refresh { thread: number.into() });
        }
    }

    fn note_merge_refusal(&mut self, commit: &CommitId, why: &str) {
        let Some(pull) = self.pull_at(commit) else { return };
        let why = clean_text(why);
        if pull.published.merge_refusal.replace(why.clone()).as_ref() != Some(&why) {
            self.record("forge_call_failed", format!("The forge refuses the merge: {why}")).with("call", "merge");
        }
    }

    /// Returns the CI failure and the conflict that have not yet been sent back to implement.
    fn new_problems(&mut self, snapshot: &PullSnapshot) -> Vec<(Cause, String)> {
        let mut problems = Vec::new();
        let Some(Pull { published, .. }) = self.pull_at(&snapshot.commit) else { return problems };
        if let CiReport::Failed(logs) = &snapshot.ci
            && !std::mem::replace(&mut published.ci_was_handled, true)
        {
            problems.push((Cause::Ci, format!("CI failed on the pull request.\n\n{logs}")));
        }
        if snapshot.has_conflict == Some(true) && published.conflict_handled != snapshot.base_commit {
            published.conflict_handled.clone_from(&snapshot.base_commit);
            let text = "The pull request conflicts with its base, which is now merged into your files. \
                        Resolve the conflicts so that both sides' changes still do what they were meant to.";
            problems.push((Cause::Conflict, text.into()));
        }
        problems
    }

    /// Returns to implement once for all the causes, and counts a revision against each.
    fn revise_for(&mut self, causes: Vec<(Cause, String)>) {
        let texts: Vec<&str> = causes.iter().map(|(_, text)| text.as_str()).filter(|text| !text.is_empty()).collect();
        let cause = causes.last().map_or(Cause::Comment, |(cause, _)| *cause);
        self.task.work.feedback = Some(Feedback { cause, text: texts.join("\n\n") });
        let summary = |cause: Cause| match cause {
            Cause::Ci => "CI failed on the pull request.",
            Cause::Conflict => "The pull request conflicts with its base.",
            _ => "A review asks for changes.",
        };
        let causes: Vec<_> = causes.iter().map(|(cause, _)| (*cause, summary(*cause))).collect();
        self.return_to_implement(&causes, Code::RevisionsSpent);
    }

    /// Handles a pull request that needs no revision, which may now be marked as ready or merged.
    fn settle_pull(&mut self, snapshot: &PullSnapshot, forge: &ForgeSettings) {
        let Some(pull) = self.pull_at(&snapshot.commit).cloned() else { return };
        let (number, is_blocked) = (pull.number, matches!(self.task.status, Status::Blocked(_)));
        match pull.published.ci {
            Ci::Failed if !is_blocked => {
                self.block(Code::CiFailed, "CI still fails, and the agent found nothing to change.")
            }
            Ci::Passed if is_blocked => self.await_merge(),
            _ => {}
        }
        if !pull.is_green() || self.task.state() != TaskState::Waiting {
            return;
        }
        if !pull.published.is_ready {
            self.call_forge(ForgeCall::MarkReady { number });
            if !forge.reviewers.is_empty() {
                self.call_forge(ForgeCall::RequestReviews { number, reviewers: forge.reviewers.clone() });
            }
        }
        let mut published = PublishedCommit { is_ready: true, ..pull.published.clone() };
        // The wait gives a slow check the time to appear beside a quick one that has passed.
        let has_waited = pull.ready_time.is_some() && has_waited_for_ci(pull.last_trigger(), self.context.now, forge);
        if forge.auto_merge && has_waited {
            published.merge_blocker = self.merge_blocker(snapshot, published.ci);
            if published.merge_blocker.is_none() && !snapshot.is_objected_to {
                self.call_forge(ForgeCall::Merge { number, commit: snapshot.commit.clone() });
            }
        }
        self.task.pull = Some(Pull { published, ..pull });
    }

    fn merge_blocker(&self, snapshot: &PullSnapshot, ci: Ci) -> Option<MergeBlocker> {
        let (work, commit) = (&self.task.work, Some(&snapshot.commit));
        let has_concerns = work.evidence.as_ref().is_some_and(|evidence| !evidence.concerns().is_empty());
        let is_approved = snapshot.is_approved || work.approved_commit.as_ref() == commit;
        if snapshot.head_commit.as_ref() != commit {
            Some(MergeBlocker::ForeignHead)
        } else if snapshot.has_conflict == Some(true) {
            Some(MergeBlocker::Conflict)
        } else if ci != Ci::Passed && work.verification != Verification::Passed {
            Some(MergeBlocker::Unchecked)
        } else {
            (has_concerns && !is_approved).then_some(MergeBlocker::TestsWeakened)
        }
    }
}

fn has_waited_for_ci(since: Timestamp, now: Timestamp, forge: &ForgeSettings) -> bool {
    now.duration_since(since).as_secs_f64() >= forge.ci_wait.0.as_secs_f64()
}
