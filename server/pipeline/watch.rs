//! What news from the forge does to a task. Each review, failure and conflict is acted on once.

use drover::{
    limits,
    settings::{ForgeSettings, PhaseKind},
    text,
    v1::TaskState,
};
use jiff::Timestamp;

use super::{
    Code, ForgeCall, Refusal, Status, Step, Task, Verification, Wait,
    news::{Ci, CiNews, News, Obstacle, OwedAnswer, PullNews, ReviewNews},
    task::{Cause, Feedback},
    tidy, writeup,
};

impl Task {
    /// Whether only a person's approval keeps drover from merging the pull request.
    pub fn awaits_merge_approval(&self) -> bool {
        self.status == Status::Waiting(Wait::Merge) && self.work.watch.obstacle == Some(Obstacle::TestsWeakened)
    }
}

impl Step<'_> {
    pub(super) fn approve_merge(&mut self) {
        self.task.work.approved_commit = self.task.commit().to_owned();
        self.task.work.watch.obstacle = None;
        if let Some(pull) = &self.task.pull {
            self.call_forge(ForgeCall::Look { thread: pull.number });
        }
    }

    pub(super) fn hear(&mut self, news: &News) -> Result<(), Refusal> {
        let before = self.task.clone();
        let is_ours = |number: i32| before.pull.as_ref().is_some_and(|pull| pull.number == number);
        match news {
            News::CallFailed { round, call, why } => self.take_failed_call(*round, call, why),
            _ if before.has_ended() => {}
            News::Published { round, commit, pull } if *round == before.round => self.take_publication(commit, pull),
            News::MergeRefused { commit, why } if *commit == before.work.watch.commit => self.note_merge_refusal(why),
            News::MadeReady { number } if is_ours(*number) => self.note_ready(*number),
            News::Pull(pull) if is_ours(pull.number) => self.watch(pull),
            News::PullEnded { number, was_merged } if is_ours(*number) => self.end_with_pull(*number, *was_merged),
            // Forges count whole seconds. In a later round's first, a close may be the echo of the last round's merge.
            News::IssueClosed { by, time }
                if time.as_second() >= before.round_time.as_second() + i64::from(before.round > 1) =>
            {
                self.cancel(by, &format!("{by} closed the issue"));
            }
            News::DependencyClosed(number) => self.take_closed_dependency(*number),
            _ => {}
        }
        if self.task == before && self.effects.is_empty() { Err(Refusal::NothingNew) } else { Ok(()) }
    }

    fn end_with_pull(&mut self, number: i32, was_merged: bool) {
        let why = if was_merged { "the pull request was merged" } else { "the pull request was closed" };
        let work = &self.task.work;
        let has_more = work.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.commit != work.delivered_commit);
        let was_revising = self.task.phase().kind != PhaseKind::Deliver || self.task.pending_replies() > 0;
        // Whether the push or the merge came first, no forge tells reliably.
        let was_just_pushed = was_merged && work.watch.commit != work.delivered_commit;
        self.revoke(why);
        if has_more || was_revising || was_just_pushed {
            let is_not = if has_more || was_revising { "is not" } else { "may not be" };
            let what = format!("A revision was under way, and {is_not} in this pull request");
            self.record("work_undelivered", &what);
            let body =
                writeup::comment(&self.task, "undelivered", &format!("{what}. Task {} has ended.", self.task.id));
            self.call_forge(ForgeCall::Comment { thread: number, body });
        }
        self.end(if was_merged { Status::Complete } else { Status::Cancelled });
        self.record(if was_merged { "task_completed" } else { "task_cancelled" }, format!("The task has ended: {why}"));
    }

    fn watch(&mut self, pull: &PullNews) {
        let Some(forge) = &self.facts.settings.forge else { return };
        let mut causes = Vec::new();
        for review in &pull.reviews {
            if self.take_review(review) && causes.is_empty() {
                causes.push((Cause::Comment, String::new()));
            }
        }
        let is_current = pull.commit == self.task.work.watch.commit;
        if is_current {
            self.note_ci(&pull.ci, forge);
        }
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
        if is_current {
            causes.extend(self.new_faults(pull));
        }
        if !causes.is_empty() {
            // Where the forge cannot tell, as of a draft on Gitea, the merge itself finds out.
            self.task.work.watch.merge_base |= pull.has_conflict != Some(false);
            self.revise_for(causes);
        } else if is_current {
            self.settle_pull(pull, forge);
        }
    }

    /// Returns whether the review is new and asks for something.
    fn take_review(&mut self, review: &ReviewNews) -> bool {
        if self.task.work.watch.reviews_seen.contains(&review.id) {
            return false;
        }
        let mut said = review.text.clone();
        for (thread, comment) in &review.threads {
            let line = if thread.line == 0 { String::new() } else { format!(", line {}", thread.line.abs()) };
            said += &format!("\n\n[T{}] On {}{line}:\n{comment}", thread.id, thread.path);
        }
        let said = text::cut(said.trim(), limits::REPLY);
        // With no room for it, it stays unseen and comes again.
        if self.add_reply(&said, &review.author).is_err() {
            return false;
        }
        let watch = &mut self.task.work.watch;
        watch.reviews_seen.insert(review.id);
        for (thread, _) in &review.threads {
            if watch.threads.iter().all(|owed| owed.thread.id != thread.id) {
                watch.threads.push(OwedAnswer { thread: thread.clone(), answer: String::new() });
            }
        }
        if !said.is_empty() {
            self.record("review_received", text::cut(&said, limits::MESSAGE))
                .by(&review.author)
                .with("review", review.id);
        }
        !said.is_empty()
    }

    fn note_ci(&mut self, news: &CiNews, forge: &ForgeSettings) {
        let has_waited = self.has_waited_for_ci(self.task.work.watch.publish_time, forge);
        let watch = &mut self.task.work.watch;
        watch.has_ci |= *news != CiNews::NoChecks;
        let ci = match news {
            CiNews::NoChecks if has_waited && !watch.has_ci => Ci::Absent,
            CiNews::Skipped if has_waited => Ci::Absent,
            CiNews::NoChecks | CiNews::Skipped | CiNews::Pending => Ci::Pending,
            CiNews::Passed => Ci::Passed,
            CiNews::Failed(_) => Ci::Failed,
        };
        if std::mem::replace(&mut watch.ci, ci) != ci && ci != Ci::Pending {
            let commit = watch.commit.clone();
            self.record("ci_finished", format!("CI on {commit:.12}: {ci}")).with("commit", commit).with("result", ci);
        }
    }

    fn has_waited_for_ci(&self, since: Timestamp, forge: &ForgeSettings) -> bool {
        self.facts.now.duration_since(since).as_secs_f64() >= forge.ci_wait.0.as_secs_f64()
    }

    fn note_ready(&mut self, number: i32) {
        self.task.work.watch.ready_time.get_or_insert(self.facts.now);
        if self.facts.settings.forge.as_ref().is_some_and(|forge| forge.auto_merge) {
            self.call_forge(ForgeCall::Look { thread: number });
        }
    }

    fn note_merge_refusal(&mut self, why: &str) {
        let why = tidy(why);
        if std::mem::replace(&mut self.task.work.watch.merge_refusal, why.clone()) != why {
            self.record("forge_call_failed", format!("The forge refuses the merge: {why}")).with("call", "merge");
        }
    }

    fn new_faults(&mut self, pull: &PullNews) -> Vec<(Cause, String)> {
        let watch = &mut self.task.work.watch;
        let mut faults = Vec::new();
        if let CiNews::Failed(logs) = &pull.ci
            && !std::mem::replace(&mut watch.ci_was_handled, true)
        {
            faults.push((Cause::Ci, format!("CI failed on the pull request.\n\n{logs}")));
        }
        if pull.has_conflict == Some(true) && watch.conflict_handled != pull.base_commit {
            watch.conflict_handled.clone_from(&pull.base_commit);
            let text = "The pull request conflicts with its base, which is now merged into your files. \
                        Resolve the conflicts so that both sides' changes still do what they were meant to.";
            faults.push((Cause::Conflict, text.into()));
        }
        faults
    }

    /// One return to implement serves all the causes, and counts against each.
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

    /// Nothing is to be revised: the pull request may be ready, or even be merged.
    fn settle_pull(&mut self, pull: &PullNews, forge: &ForgeSettings) {
        let is_blocked = matches!(self.task.status, Status::Blocked(_));
        let ci = self.task.work.watch.ci;
        match ci {
            Ci::Failed if !is_blocked => {
                self.block(Code::CiFailed, "CI still fails, and the agent found nothing to change.")
            }
            Ci::Passed if is_blocked => self.await_merge(),
            _ => {}
        }
        if !matches!(ci, Ci::Passed | Ci::Absent) || self.task.state() != TaskState::Waiting {
            return;
        }
        let commit = pull.commit.clone();
        if !std::mem::replace(&mut self.task.work.watch.is_ready, true) {
            self.call_forge(ForgeCall::MarkReady { number: pull.number });
            if !forge.reviewers.is_empty() {
                self.call_forge(ForgeCall::RequestReviews { number: pull.number, reviewers: forge.reviewers.clone() });
            }
        }
        let is_checked = ci == Ci::Passed || self.task.work.verification == Verification::Passed;
        let has_concerns = self.task.work.evidence.as_ref().is_some_and(|evidence| !evidence.concerns().is_empty());
        let is_approved = pull.is_approved || self.task.work.approved_commit == commit;
        // The wait gives a slow check the time to appear beside a quick one that has passed.
        let watch = &self.task.work.watch;
        let has_waited = watch.ready_time.is_some() && self.has_waited_for_ci(watch.last_trigger(), forge);
        let obstacle = match pull.has_conflict {
            _ if !forge.auto_merge || !has_waited => return,
            _ if pull.head_commit != commit => Some(Obstacle::ForeignHead),
            Some(true) => Some(Obstacle::Conflict),
            _ if !is_checked => Some(Obstacle::Unchecked),
            _ if has_concerns && !is_approved => Some(Obstacle::TestsWeakened),
            _ => None,
        };
        self.task.work.watch.obstacle = obstacle;
        if obstacle.is_none() && !pull.is_objected_to {
            self.call_forge(ForgeCall::Merge { number: pull.number, commit });
        }
    }
}
