//! What each directive does, and in which states.

use drover::{
    convert,
    directive::{Directive, Verb},
    limits, text,
};

use super::{Transition, evidence};
use crate::server::model::{Refusal, Reply, Status, Task, Wait};

/// Older replies are dropped when all replies together exceed this many bytes. Pending replies are never dropped.
const REPLIES_KEPT: usize = 4 * limits::REPLY;

impl Transition<'_> {
    pub(super) fn direct(&mut self, directive: &Directive, author: &str, issue_is_taken: bool) -> Result<(), Refusal> {
        let verb = directive.verb;
        if !directive.decision_digest.is_empty() && directive.decision_digest != self.task.decision_digest() {
            return Err(Refusal::DecisionStale);
        }
        if let Some(notice) = self.task.candidate_notice() {
            return Err(Refusal::NotAllowed(format!("cannot {verb} task {}. {notice}", self.task.id)));
        }
        if !self.task.allows(verb) {
            let (id, allowed) = (self.task.id, self.task.allowed_directives().join(", "));
            let state = convert::word(self.task.state().as_str_name());
            return Err(Refusal::NotAllowed(format!("cannot {verb} task {id}: it is {state}, which allows {allowed}")));
        }
        let may_revive = matches!(verb, Verb::Restart | Verb::Pick);
        if may_revive && issue_is_taken {
            let id = self.task.id;
            return Err(Refusal::NotAllowed(format!("cannot {verb} task {id}: its issue has another live task")));
        }
        if may_revive && self.context.project_is_removed {
            let Task { id, project, .. } = &self.task;
            return Err(Refusal::NotAllowed(format!("cannot {verb} task {id}: add its project {project} again first")));
        }
        if !directive.approval_digest.is_empty() && directive.approval_digest != self.task.approval_digest() {
            return Err(Refusal::ApprovalStale);
        }

        let said = directive.text.trim();
        let message =
            if said.is_empty() { verb.to_string() } else { format!("{verb}: {}", text::cut(said, limits::MESSAGE)) };
        self.record("directive", message).by(author).with("directive", verb);
        if verb.sends_text_to_agent() {
            self.add_reply(said, author)?;
        }
        self.task.counts.jobs = 0;
        self.task.counts.stuck_since = None;

        match verb {
            Verb::Approve => self.approve(),
            Verb::Proceed => self.proceed(),
            Verb::Pick => self.pick(said, author)?,
            Verb::Reply => self.reply(directive.now),
            Verb::Retry => self.retry(),
            Verb::Refine => self.refine(),
            Verb::Replan => self.replan(author),
            Verb::Restart => self.restart(author),
            Verb::Pause => self.pause(),
            Verb::Resume => self.resume(!said.is_empty()),
            Verb::Cancel => self.cancel(author, &format!("{author} cancelled the task")),
        }
        Ok(())
    }

    pub(super) fn add_reply(&mut self, text: &str, author: &str) -> Result<(), Refusal> {
        let task = &mut self.task;
        let size = |replies: &[Reply]| replies.iter().map(|reply| reply.text.len()).sum::<usize>();
        let first_pending = task.replies.partition_point(|reply| reply.number <= task.replies_handled);
        if size(&task.replies[first_pending..]) + text.len() > REPLIES_KEPT {
            return Err(Refusal::TooManyReplies);
        }
        if !text.is_empty() {
            let (number, questions) = (task.last_reply() + 1, task.open_questions.clone());
            task.replies.push(Reply { number, author: author.into(), text: text.into(), questions });
        }
        while size(&task.replies) > REPLIES_KEPT {
            task.replies.remove(0);
        }
        Ok(())
    }

    fn approve(&mut self) {
        match self.task.status {
            Status::Waiting(Wait::Merge) => return self.approve_merge(),
            Status::Blocked(_) => self.approve_protected(),
            _ => self.go_to(self.task.current + 1),
        }
        self.enqueue();
    }

    fn reply(&mut self, now: bool) {
        match &mut self.task.status {
            Status::Running(job) => job.stopping |= now && job.runs_agent,
            Status::Racing => self.direct_candidates(|candidate| candidate.reply(now)),
            Status::Blocked(_) => self.retry(),
            Status::Waiting(Wait::Approval) => drop(self.plan_again()),
            _ => self.enqueue(),
        }
    }

    pub(super) fn retry(&mut self) {
        // The last failure stays, so that the next prompt still says what went wrong.
        let counts = &mut self.task.counts;
        (counts.tries, counts.backoffs) = (0, 0);
        counts.revisions.clear();
        // A CI failure or a conflict that remains can then send the task back to implement again.
        if let Some(pull) = &mut self.task.pull {
            (pull.published.ci_was_handled, pull.published.conflict_handled) = (false, None);
        }
        self.enqueue();
    }

    fn refine(&mut self) {
        self.task.paused = false;
        self.task.counts.revisions.clear();
        self.task.work.revises_in_conversation = false;
        // The plan may change, so candidates race anew. The earlier ones keep their work.
        self.task.work.race.take_if(|race| race.outcome.is_none());
        self.task.phases.iter_mut().for_each(|phase| (phase.reuse, phase.skipped) = (false, false));
        self.go_to(0);
        match &mut self.task.status {
            // A pause is still saving its work, which revoking the job would lose.
            Status::Running(job) => job.overtaken = true,
            _ => self.enqueue(),
        }
    }

    fn replan(&mut self, author: &str) {
        self.next_round(&format!("{author} replanned the task"));
        self.enqueue();
        self.remove_artefacts(|name| name.starts_with("plan/"));
        let task = &mut self.task;
        task.plan_given = false;
        task.plan_digest.clear();
        task.jobs_at_replan = task.jobs;
        task.replan_attempt += 1;
        let attempt = task.replan_attempt;
        self.record("replan_attempt", format!("Replan attempt {attempt}")).by(author).with("attempt", attempt);
    }

    fn restart(&mut self, author: &str) {
        self.next_round(&format!("{author} restarted the task"));
        self.enqueue();
        self.task.work.replies_at_restart = self.task.last_reply();
        for phase in &mut self.task.phases {
            phase.reuse = evidence::is_reusable(phase, self.context.artefacts, self.task.plan_given);
        }
    }

    /// The caller queues the new round.
    pub(super) fn next_round(&mut self, why: &str) {
        self.revoke(why);
        self.close_pull(&format!("This pull request is superseded: {why}. The new round will open another."));
        self.shelve_round();
        self.begin_round();
        self.record("round_started", format!("Round {} begins: {why}", self.task.round));
    }

    fn resume(&mut self, with_reply: bool) {
        self.task.paused = false;
        if with_reply {
            self.reply(false);
        }
    }

    pub(super) fn pause(&mut self) {
        self.task.paused = true;
        if let Status::Running(job) = &mut self.task.status {
            job.stopping = true;
        }
    }

    /// "Nothing to do" is a usual end for a recurring task, and must not stop its schedule.
    pub(super) fn cancel_if_idle(&mut self, schedule: &str) -> Result<(), Refusal> {
        if !self.task.found_nothing() {
            return Err(Refusal::NothingNew);
        }
        self.cancel("", &format!("The task found nothing to change, and schedule {schedule} is due again"));
        Ok(())
    }

    pub(super) fn cancel(&mut self, author: &str, why: &str) {
        self.revoke(why);
        self.close_pull(&format!("Closing this pull request: {why}."));
        self.end(Status::Cancelled);
        self.record("task_cancelled", why).by(author);
    }
}
