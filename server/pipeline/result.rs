//! What the end of a job does to a task. Only the live job's result can move the task on.

use std::time::Duration;

use drover::{
    artefact, hosts, limits,
    settings::PhaseKind,
    text,
    v1::{self, Outcome},
};

use super::{
    Transition, clean_text,
    evidence::{self, Finding, Verdict},
    flow::acts_on_replies,
};
use crate::server::model::{Cause, Code, CommitId, Effect, Feedback, JobEnd, JobId, LiveJob, Refusal, Verification};

/// A race can be decided without its tests or its judge, so those phases get fewer tries.
const TRIES_AT_DECIDING: u32 = 2;

impl Transition<'_> {
    /// Enforces the fence: returns the job only if it is the task's live job.
    pub(super) fn require_live_job(&self, id: JobId) -> Result<LiveJob, Refusal> {
        self.task.live_job().filter(|job| job.id == id).cloned().ok_or(Refusal::Superseded)
    }

    pub(super) fn handle_lost_job(&mut self, id: JobId, why: &str) -> Result<(), Refusal> {
        let job = self.require_live_job(id)?;
        self.end_job_without_result(&job, Outcome::Lost, why);
        self.note_stop_error(&job, why);
        if job.stopping {
            self.go_on_after_stop(&job)
        } else {
            self.try_again(Duration::ZERO, why)
        }
        Ok(())
    }

    pub(super) fn take_result(&mut self, id: JobId, result: &v1::JobResult) -> Result<(), Refusal> {
        let usage = plausible(result.usage.unwrap_or_default());
        let Ok(job) = self.require_live_job(id) else {
            // A job reports its result last, so nothing need wait for its files any more.
            let was_awaited = self.task.revoked_job.take_if(|job| job.id == id).is_some();
            return self.settle(id, usage).or_else(|refusal| if was_awaited { Ok(()) } else { Err(refusal) });
        };
        if !result.set_aside.is_empty() {
            let (worker, folder) = (self.task.worker.clone(), clean_text(&result.set_aside));
            self.record("work_set_aside", format!("Work that no checkpoint holds is kept on {worker}, in {folder}"));
            self.task.work.set_aside = format!("{folder} on {worker}");
        }
        self.note_refused_hosts(&result.refused_hosts);
        let end = |outcome, message: &str| JobEnd {
            number: id.number,
            outcome,
            message: message.into(),
            usage,
            log_footer: String::new(),
        };

        let (outcome, why) = match result.outcome() {
            _ if job.overtaken => (Outcome::Stopped, String::new()),
            Outcome::Succeeded => match evidence::judge(&self.task, self.context, result) {
                Ok(verdict) => {
                    let event = self.end_job(&job, end(Outcome::Succeeded, ""));
                    let commit = result.committed.as_ref().map_or(&result.commit, |committed| &committed.commit);
                    event.with("commit", clean_text(commit));
                    self.accept(&job, verdict, result);
                    return Ok(());
                }
                Err(fault) => (Outcome::Failed, with_last_words(&clean_text(&fault), result)),
            },
            Outcome::Unspecified | Outcome::Revoked => (Outcome::Failed, clean_text(&result.message)),
            outcome => (outcome, clean_text(&result.message)),
        };
        if matches!(outcome, Outcome::Failed | Outcome::Transient | Outcome::Unfit) {
            self.note_stop_error(&job, &why);
        }
        // Whatever went wrong with a job that was told to stop, it spends no try.
        let outcome = if job.stopping { Outcome::Stopped } else { outcome };
        self.end_job(&job, end(outcome, &why));
        match outcome {
            Outcome::Stopped => self.go_on_after_stop(&job),
            Outcome::Failed => self.fail(why),
            Outcome::Transient => self.back_off(&why),
            Outcome::Refused => self.take_refusal(result.refusal(), &why, usage),
            _ => self.try_again(Duration::ZERO, &why),
        }
        Ok(())
    }

    fn note_refused_hosts(&mut self, refused: &[String]) {
        let known = &mut self.task.work.refused_hosts;
        let mut new: Vec<String> = hosts::entries(refused).filter(|host| !known.contains(host)).collect();
        new.truncate(limits::REFUSED_HOSTS.saturating_sub(known.len()));
        if !new.is_empty() {
            known.extend(new.iter().cloned());
            self.record("hosts_refused", hosts::refusal(&new));
        }
    }

    /// Records a superseded job's spend, which is all that such a job can change.
    fn settle(&mut self, id: JobId, usage: v1::Usage) -> Result<(), Refusal> {
        let spend = &mut self.task.spend;
        let position = spend.unsettled.iter().position(|job| *job == id).filter(|_| usage != v1::Usage::default());
        spend.unsettled.remove(position.ok_or(Refusal::Superseded)?);
        spend.jobs_without_cost -= 1;
        self.add_spend(usage);
        self.effects.push(Effect::SettleJob { number: id.number, usage });
        Ok(())
    }

    fn note_stop_error(&mut self, job: &LiveJob, why: &str) {
        if job.stopping && self.task.phase().kind.commits() {
            self.task.work.stop_error = why.into();
        }
    }

    fn go_on_after_stop(&mut self, job: &LiveJob) {
        self.task.counts.interrupted = !job.overtaken;
        self.enqueue();
    }

    fn fail(&mut self, why: String) {
        if self.refuse_hand_back(&why) {
            return;
        }
        // The next try starts a new conversation, since whatever misled the agent would do so again.
        self.end_conversation();
        self.task.work.revises_in_conversation &= self.task.phase().kind != PhaseKind::Implement;
        let counts = &mut self.task.counts;
        counts.tries += 1;
        counts.failure.clone_from(&why);
        let tries = counts.tries;
        let is_deciding = self.task.undecided_race().is_some();
        if tries < self.context.settings.limits.tries && !is_deciding {
            self.back_off(&why);
        } else if tries < self.context.settings.limits.tries.min(TRIES_AT_DECIDING) {
            self.try_again(Duration::ZERO, &why);
        } else if !self.skip_deciding_phase(&why) {
            let times = if tries == 1 { "once".into() } else { format!("{tries} times") };
            self.block(Code::TriesSpent, &format!("{} failed {times}: {why}", self.task.phase().name));
        }
    }

    fn back_off(&mut self, why: &str) {
        let limits = &self.context.settings.limits;
        let (first, longest) = (limits.retry_backoff.0, limits.max_backoff.0);
        let delay = first.saturating_mul(1 << self.task.counts.backoffs.min(20)).min(longest.max(first));
        self.task.counts.backoffs += 1;
        self.try_again(delay, why);
    }

    fn try_again(&mut self, delay: Duration, why: &str) {
        let patience = self.context.settings.limits.progress_timeout.0;
        let since = *self.task.counts.stuck_since.get_or_insert(self.context.now);
        self.task.counts.interrupted = true;
        if self.context.now.duration_since(since).as_secs_f64() < patience.as_secs_f64() {
            self.enqueue_after(delay);
        } else {
            let patience = humantime::format_duration(patience);
            self.block(Code::NoProgress, &format!("No job has succeeded for {patience}. The last one: {why}"));
        }
    }

    fn take_refusal(&mut self, refusal: v1::Refusal, why: &str, usage: v1::Usage) {
        self.task.counts.interrupted |= refusal != v1::Refusal::SettingsChanged;
        match refusal {
            v1::Refusal::SettingsChanged => self.enqueue(),
            v1::Refusal::MergeConflict if self.task.work.is_catching_up => self.revise_for_conflict(),
            v1::Refusal::BranchMoved
                if self.task.phase().kind == PhaseKind::Deliver || self.task.work.is_catching_up =>
            {
                self.task.work.merge_base |= self.task.work.is_catching_up;
                let text = "Someone else pushed to the branch, and their commits are merged into your files. \
                            Keep their work, and make sure that the whole still does what the task asks.";
                self.revise(Feedback { cause: Cause::Conflict, text: text.into() }, Code::BranchMoved, why);
            }
            v1::Refusal::BaseRewritten if self.task.phase().kind == PhaseKind::Deliver => {
                let text = "The base branch was rewritten, and your work is moved onto its new tip. \
                            Make sure that it still does what the task asks.";
                self.revise(Feedback { cause: Cause::Conflict, text: text.into() }, Code::BaseMissing, why);
            }
            v1::Refusal::SetupFailed => self.block(Code::SetupFailed, why),
            v1::Refusal::CheckCannotStart => self.block(Code::CheckCannotStart, why),
            v1::Refusal::BudgetSpent if usage.cost_usd.is_none() && self.has_spent_its_tokens() => {
                self.block_on_tokens()
            }
            v1::Refusal::BudgetSpent => self.block_on_budget(usage.cost_usd.unwrap_or_default()),
            v1::Refusal::PushRejected | v1::Refusal::BranchMoved => {
                self.task.work.push_was_rejected |= self.task.phase().kind == PhaseKind::Deliver;
                self.block(Code::PushRejected, why);
            }
            v1::Refusal::DeliveryUnusable => self.block(Code::DeliveryUnusable, why),
            v1::Refusal::BaseMissing | v1::Refusal::BaseRewritten => self.block(Code::BaseMissing, why),
            v1::Refusal::RepositoryUnusable | v1::Refusal::MergeConflict | v1::Refusal::Unspecified => {
                self.block(Code::RepositoryUnusable, why)
            }
        }
    }

    fn accept(&mut self, job: &LiveJob, verdict: Verdict, result: &v1::JobResult) {
        let kind = self.task.phase().kind;
        self.task.counts.stuck_since = None;
        if job.runs_agent && kind == PhaseKind::Implement {
            let work = &mut self.task.work;
            work.revises_in_conversation = work.conversation.as_ref().is_some_and(|it| it.transcript.size_bytes > 0);
            self.keep_account(result);
        }
        self.reset_tries();
        if self.task.work.base.is_empty() && text::is_branch(&result.base) {
            self.task.work.base.clone_from(&result.base);
        }
        if job.runs_agent && acts_on_replies(kind) {
            self.task.replies_handled = self.task.replies_handled.max(job.replies_given);
        }
        if job.runs_agent && kind.plans() {
            let mut artefacts = self.context.artefacts.clone();
            artefacts.extend(verdict.artefacts.clone());
            self.task.plan_digest = evidence::plan_digest(&artefacts);
            self.task.plan_given &= kind != PhaseKind::Plan;
        }
        // An agent that asks a question has not yet dealt with the feedback, so the feedback is kept.
        if !kind.plans() && !matches!(verdict.finding, Finding::Committed(_, Some(_))) {
            self.task.work.feedback = None;
        }
        for (name, content) in verdict.artefacts {
            self.put_artefact(&name, content.into());
        }
        if let Some(diff) = verdict.diff {
            self.put_artefact(artefact::DIFF, diff);
        }
        self.act_on(verdict.finding, result);
    }

    fn act_on(&mut self, finding: Finding, result: &v1::JobResult) {
        match finding {
            Finding::Nothing => self.complete_phase(),
            // A reply that came as the agent worked may be the answer.
            Finding::Questions(_) if self.task.pending_replies() > 0 => self.enqueue(),
            Finding::Questions(questions) => self.block_on_questions(questions),
            Finding::Committed(merged, _) if self.task.work.is_catching_up => self.accept_base_merge(merged),
            Finding::Committed(change, question) => {
                let (is_empty, was_handed_back) = (change.files_changed == 0, self.accept_hand_back());
                let is_last_phase = self.task.current + 1 == self.task.phases.len();
                if Some(&change.commit) != self.task.commit() {
                    self.remove_artefacts(|name| name.starts_with("review/"));
                    self.keep_revision(result.committed.as_ref());
                }
                self.task.work.verification = Verification::Pending;
                self.task.work.evidence = None;
                self.task.work.merge_base = false;
                self.note_last_words(&clean_text(&result.last_words));
                self.task.work.change = Some(change).filter(|change| change.commit != change.base_commit);
                match question {
                    Some(question) => self.act_on(Finding::Questions(vec![question]), result),
                    // The hand-back's job only borrowed the current phase, which has yet to run.
                    None if was_handed_back && !(is_last_phase && self.task.phase().kind.commits()) => self.enqueue(),
                    None => self.go_on_from_commit(is_empty, result),
                }
            }
            Finding::ChecksPassed { any_ran, evidence } => {
                self.task.work.evidence = evidence.or(self.task.work.evidence.take());
                let verification = &mut self.task.work.verification;
                *verification = match (any_ran, *verification) {
                    (true, _) | (_, Verification::Passed) => Verification::Passed,
                    _ => Verification::Unverified,
                };
                self.complete_phase();
            }
            Finding::ChecksFailed { summary, output, is_hopeless } => {
                self.task.work.verification = Verification::Failed;
                let feedback = self.explain_failed_merge(Feedback { cause: Cause::Verify, text: output });
                if is_hopeless {
                    self.task.work.feedback = Some(feedback);
                    self.block(Code::ChecksFailed, &summary);
                } else {
                    self.revise(feedback, Code::ChecksFailed, &summary);
                }
            }
            Finding::Objections(text) => {
                let summary = format!("{} asks for changes:\n{}", self.task.phase().name, clean_text(&text));
                self.revise(Feedback { cause: Cause::Review, text }, Code::ReviewUnmet, &summary);
            }
            Finding::RivalsTested(tests) => self.take_race_tests(tests),
            Finding::Judged(judgement) => self.take_judgement(judgement),
            Finding::Pushed => {
                let (commit, branch) = (CommitId::or_empty(self.task.commit()), self.task.work.branch.clone());
                self.record("delivered", format!("Pushed {commit:.12} to {branch}"))
                    .with("commit", &commit)
                    .with("branch", branch);
                self.task.work.delivered_commit = self.task.commit().cloned();
                self.task.work.push_was_rejected = false;
                self.complete_phase();
            }
        }
    }

    fn go_on_from_commit(&mut self, is_empty: bool, result: &v1::JobResult) {
        if !is_empty {
            self.complete_phase();
        } else if self.task.pending_replies() > 0 {
            self.enqueue();
        } else {
            let what = format!("{} left no difference from the base.", self.task.phase().name);
            self.block(Code::NoChange, &with_last_words(&what, result));
        }
    }
}

fn with_last_words(what: &str, result: &v1::JobResult) -> String {
    match clean_text(&result.last_words) {
        words if words.is_empty() => what.into(),
        words => format!("{what}\nThe agent's last words: {words}"),
    }
}

/// Drops implausible figures, with which an agent could lower the spend or make every later sum meaningless.
fn plausible(usage: v1::Usage) -> v1::Usage {
    let tokens = |count: Option<i64>| count.filter(|count| (0..1 << 40).contains(count));
    v1::Usage {
        cost_usd: usage.cost_usd.filter(|cost| (0.0..1e9).contains(cost)),
        input_tokens: tokens(usage.input_tokens),
        output_tokens: tokens(usage.output_tokens),
    }
}
