//! How a task moves between phases and rounds.

use std::time::Duration;

use drover::{
    artefact,
    settings::{PhaseKind, QUICK_PHASES},
    text, v1,
};

use super::Transition;
use crate::server::{
    model::{
        Block, Cause, Code, Counts, Effect, Event, Feedback, ForgeCall, JobEnd, LiveJob, Phase, Places, RevokedJob,
        RoundState, Status, Wait,
    },
    render,
};

const UNSETTLED_JOBS_KEPT: usize = 32;

impl Transition<'_> {
    /// Lays out a round from the project's present settings. The caller queues it.
    pub(super) fn begin_round(&mut self) {
        let settings = self.context.settings;
        let names: Vec<&str> = match self.task.options.quick {
            true => QUICK_PHASES.into(),
            false => settings.phases.iter().map(String::as_str).collect(),
        };
        let phase =
            |name: &str| Phase { name: name.into(), kind: settings.phase_kind(name), reuse: false, skipped: false };
        let task = &mut self.task;
        task.phases = names.into_iter().map(phase).collect();
        task.current = 0;
        task.round += 1;
        task.round_time = self.context.now;
        task.end_time = None;
        task.paused = false;
        task.pull = None;
        // If the project's issues have moved to another place, the issue's number means something else there.
        if let Some(places) = Places::of_project(settings, self.context.git_url) {
            task.issue.take_if(|issue| !issue.repository.matches(&places.issues));
        }
        task.counts = Counts::default();
        task.work =
            RoundState { base: task.options.base.clone(), awaited: task.after.clone(), ..RoundState::default() };
        let of_the_work =
            ["review/", artefact::DIFF, artefact::REVISION_DIFF, artefact::DESCRIPTION, artefact::PICTURES];
        self.remove_artefacts(|name| of_the_work.iter().any(|start| name.starts_with(start)));
    }

    /// Hands the round's branch to the outbox, which finds out whether it has an open pull request.
    pub(super) fn close_pull(&mut self, why: &str) {
        let may_have_one = self.context.settings.forge.is_some() && self.task.work.delivered_commit.is_some();
        let branch =
            self.task.pull.as_ref().map(|pull| &pull.branch).or(may_have_one.then_some(&self.task.work.branch));
        if let Some(branch) = branch.cloned() {
            let comment = render::forge::comment(&self.task, "close", &render::forge::inline(why));
            self.call_forge(ForgeCall::ClosePull { branch, comment });
        }
    }

    pub(super) fn go_to(&mut self, position: usize) {
        self.task.current = position;
        self.task.phases[position].skipped = false;
        self.task.work.is_catching_up = false;
        self.reset_tries();
    }

    pub(super) fn go_to_implement(&mut self) {
        self.go_to(self.task.position(PhaseKind::Implement).unwrap_or_default());
    }

    pub(super) fn reset_tries(&mut self) {
        self.end_conversation();
        let counts = &mut self.task.counts;
        (counts.tries, counts.backoffs, counts.interrupted) = (0, 0, false);
        counts.failure.clear();
    }

    pub(super) fn enqueue(&mut self) {
        self.enqueue_after(Duration::ZERO);
    }

    pub(super) fn enqueue_after(&mut self, delay: Duration) {
        self.return_for_replies(self.task.current);
        self.task.open_questions.clear();
        if self.task.open_race().is_some() {
            return self.resume_race();
        }
        if self.wait_for_others() || self.block_if_protected() {
            return;
        }
        self.task.status =
            Status::Queued { not_before: self.context.now.saturating_add(delay).unwrap_or(self.context.now) };
    }

    /// Returns to an earlier phase if a reply is pending and no phase from `next` on would act on it.
    fn return_for_replies(&mut self, next: usize) -> bool {
        let listener = self.task.phases.iter().rposition(|phase| acts_on_replies(phase.kind));
        let Some(listener) = listener.filter(|listener| *listener < next && self.task.pending_replies() > 0) else {
            return false;
        };
        self.go_to(listener);
        self.task.phases[listener].reuse = false;
        self.record("revision", "Going back to act on a reply").with("cause", Cause::Comment);
        true
    }

    /// Moves the task on after its current phase has succeeded.
    pub(super) fn complete_phase(&mut self) {
        self.record("phase_completed", format!("{} is complete", self.task.phase().name));
        let next = self.task.current + 1;
        let is_last = next == self.task.phases.len();
        let ends_planning = self.task.phase().kind.plans() && !is_last && !self.task.phases[next].kind.plans();
        if self.task.work.is_catching_up && !is_last {
            self.go_on_catching_up(next);
        } else if ends_planning && self.context.settings.approve_plan {
            self.ask_approval();
        } else if !is_last {
            self.go_to(next);
            self.enqueue();
        } else if self.return_for_replies(next) {
            self.enqueue();
        } else if self.task.phase().kind == PhaseKind::Deliver && self.context.settings.forge.is_some() {
            self.publish();
        } else {
            self.end(Status::Complete);
            self.record("task_completed", "The task is complete");
        }
    }

    fn ask_approval(&mut self) {
        // Nobody should be asked to approve a plan that ignores what they said. A restart keeps the plan, so what was
        // said until then is for implement.
        let is_new = self.task.last_reply() > self.task.work.replies_at_restart;
        if self.task.pending_replies() > 0 && is_new && self.plan_again() {
            return;
        }
        self.task.status = Status::Waiting(Wait::Approval);
        self.record("task_waiting", "The plan awaits approval").with("code", Code::AwaitingApproval);
    }

    /// Queues the last planning phase that acts on replies, if there is one.
    pub(super) fn plan_again(&mut self) -> bool {
        let Some(planner) = self.task.planner() else { return false };
        self.go_to(planner);
        self.task.phases[planner].reuse = false;
        self.enqueue();
        true
    }

    pub(super) fn revise(&mut self, feedback: Feedback, spent: Code, summary: &str) {
        let cause = feedback.cause;
        self.task.work.feedback = Some(feedback);
        self.return_to_implement(&[(cause, summary)], spent);
    }

    /// Starts a revision, or blocks with `spent` if any of the causes has used up its revisions.
    pub(super) fn return_to_implement(&mut self, causes: &[(Cause, &str)], spent: Code) {
        let limit = self.context.settings.limits.revisions;
        if let Some((_, summary)) = causes.iter().find(|(cause, _)| self.task.revisions(*cause) >= limit) {
            let what = format!("{summary}\nRevisions used: {limit} of {limit}.");
            if !self.try_afresh(&what) {
                self.block(spent, &what);
            }
            return;
        }
        for (cause, summary) in causes {
            let done = self.task.revisions(*cause) + 1;
            self.task.counts.revisions.insert(*cause, done);
            self.record("revision", format!("Back to implement ({done} of {limit}): {summary}")).with("cause", cause);
        }
        self.go_to_implement();
        self.enqueue();
    }

    pub(super) fn block(&mut self, code: Code, what: &str) {
        self.record("task_blocked", what).with("code", code);
        self.task.status = Status::Blocked(Block { code, what: what.into() });
    }

    pub(super) fn block_on_questions(&mut self, questions: Vec<String>) {
        let list: String = questions.iter().map(|question| format!("\n- {question}")).collect();
        self.block(Code::OpenQuestions, &format!("{} has questions:{list}", self.task.phase().name));
        self.task.open_questions = questions;
    }

    pub(super) fn end(&mut self, status: Status) {
        self.task.status = status;
        self.task.paused = false;
        self.task.open_questions.clear();
        self.task.end_time = Some(self.context.now);
        (self.task.work.awaited, self.task.work.conflicts) = Default::default();
        self.release_files();
    }

    /// Ends the live job, if any, without waiting for its worker. The caller sets the next status.
    pub(super) fn revoke(&mut self, why: &str) {
        if let Some(job) = self.task.live_job().cloned() {
            if self.task.writes_files(&job) {
                self.task.revoked_job = Some(RevokedJob { id: job.id, round: self.task.round, time: self.context.now });
            }
            self.end_job_without_result(&job, v1::Outcome::Revoked, why);
        }
    }

    pub(super) fn end_job_without_result(&mut self, job: &LiveJob, outcome: v1::Outcome, why: &str) {
        let zone = drover::convert::time_zone(&self.context.settings.log.timezone).unwrap_or(jiff::tz::TimeZone::UTC);
        let log_footer =
            text::log_entry(&self.context.now.to_zoned_datetime(zone), &job.phase, &format!("Error: {why}"));
        let usage = v1::Usage::default();
        self.end_job(job, JobEnd { number: job.id.number, outcome, message: why.into(), usage, log_footer });
        if job.runs_agent {
            let unsettled = &mut self.task.spend.unsettled;
            unsettled.push(job.id);
            unsettled.drain(..unsettled.len().saturating_sub(UNSETTLED_JOBS_KEPT));
        }
    }

    pub(super) fn end_job(&mut self, job: &LiveJob, end: JobEnd) -> &mut Event {
        if job.runs_agent {
            self.add_spend(end.usage);
        }
        let outcome = drover::convert::word(end.outcome.as_str_name());
        let message = match end.message.as_str() {
            "" => format!("{} {outcome}", job.phase),
            why => format!("{} {outcome}: {why}", job.phase),
        };
        self.effects.push(Effect::EndJob(end));
        self.record("job_ended", message).of_job(job.id.number, &job.phase).with("outcome", outcome)
    }
}

pub(super) fn acts_on_replies(kind: PhaseKind) -> bool {
    matches!(kind, PhaseKind::Refine | PhaseKind::Plan | PhaseKind::Implement)
}
