//! Opens or updates the pull request for a pushed commit, and handles forge calls that keep failing.

use super::Transition;
use crate::server::{
    model::{Code, CommitId, ForgeCall, PublishedCommit, Pull, PullNumber, Refusal, Repository, Status, Thread, Wait},
    render,
};

impl Transition<'_> {
    pub(super) fn publish(&mut self) {
        for call in std::mem::take(&mut self.task.failed_calls) {
            self.call_forge(call);
        }
        let work = &self.task.work;
        let Some(change) = work.change.clone() else {
            return self.block(Code::NoChange, "There is no commit to open a pull request for.");
        };
        self.call_forge(ForgeCall::Publish {
            branch: work.branch.clone(),
            base: work.base.clone(),
            commit: change.commit.clone(),
            title: render::forge::pull_title(&self.task, self.context.artefacts),
            body: render::forge::pull_body(&self.task, &change, self.context.artefacts, self.context.body),
        });
        self.comment_on_revision(&change.commit);
        self.task.status = Status::Opening;
    }

    fn comment_on_revision(&mut self, commit: &CommitId) {
        let Some(stored) = &mut self.task.pull else { return };
        let pull = stored.clone();
        (stored.owed_answers, stored.last_words) = Default::default();
        // No last words means that implement has not run since the last delivery, so this delivery is a retry.
        if pull.last_words.is_empty() {
            return;
        }
        for owed in &pull.owed_answers {
            let body = render::forge::thread_answer(&self.task, &pull, commit, &owed.answer);
            self.call_forge(ForgeCall::Answer { number: pull.number, thread: owed.thread.clone(), body });
        }
        let body = render::forge::revision_comment(&self.task, &pull, commit);
        self.call_forge(ForgeCall::Comment { number: pull.number, body });
    }

    /// Stores the agent's final message, and extracts its answers to inline comments, which begin like "T17:".
    pub(super) fn note_last_words(&mut self, last_words: &str) {
        let Some(pull) = &mut self.task.pull else { return };
        let mut rest = Vec::new();
        for line in last_words.lines() {
            let (label, answer) = line.trim_start_matches(['-', '*', ' ']).split_once(':').unwrap_or_default();
            let id = label.trim_matches(['*', '[', ']']).strip_prefix('T').and_then(|id| id.parse::<i64>().ok());
            match pull.owed_answers.iter_mut().find(|owed| Some(owed.thread.id) == id) {
                Some(owed) => owed.answer = answer.trim_start_matches('*').trim().into(),
                None => rest.push(line),
            }
        }
        super::account::keep_message(&mut pull.last_words, rest.join("\n").trim().into());
    }

    pub(super) fn take_publication(
        &mut self,
        repository: &Repository,
        number: PullNumber,
        branch: &str,
        url: &str,
        commit: &CommitId,
    ) {
        if self.task.pull.is_none() {
            self.record("pull_opened", format!("Opened {url}")).with("number", number);
        }
        let published = PublishedCommit::new(commit.clone(), self.context.now);
        let pull = self.task.pull.get_or_insert_with(|| Pull {
            repository: repository.clone(),
            number,
            branch: branch.into(),
            url: url.into(),
            published: published.clone(),
            has_ci: false,
            ready_time: None,
            reviews_seen: Default::default(),
            owed_answers: Vec::new(),
            last_words: Vec::new(),
            queue: None,
        });
        // Reviewers are not asked again for a merge of the base.
        let stays_ready = pull.published.is_ready && self.task.work.is_catching_up;
        if pull.published.commit != *commit {
            pull.published = published;
        }
        (pull.published.is_ready, pull.published.merge_blocker) = (stays_ready, None);
        self.refresh_pull();
        if self.task.status == Status::Opening && Some(commit) == self.task.work.delivered_commit.as_ref() {
            self.await_merge();
        }
    }

    pub(super) fn await_merge(&mut self) {
        self.task.status = Status::Waiting(Wait::Merge);
        self.task.work.is_catching_up = false;
        self.record("task_waiting", "The pull request awaits its merge").with("code", Code::AwaitingMerge);
    }

    pub(super) fn take_failed_call(&mut self, round: i32, call: &ForgeCall, why: &str) -> Result<(), Refusal> {
        let is_stuck = matches!(self.task.status, Status::Opening | Status::Waiting(Wait::Merge));
        let is_own_pull = |thread: &_| self.task.pull.as_ref().is_some_and(|pull| Thread::Pull(pull.number) == *thread);
        // The outbox keeps retrying a failed refresh or merge, so the same failure is reported repeatedly.
        let is_merge_to_come = matches!(call, ForgeCall::Merge { .. }) && !is_stuck;
        if is_merge_to_come || matches!(call, ForgeCall::Refresh { thread } if !is_stuck || !is_own_pull(thread)) {
            return Err(Refusal::NothingNew);
        }
        let kind: &str = call.into();
        let what = format!("The forge call {kind} keeps failing: {why}");
        self.record("forge_call_failed", &what).with("call", kind);
        match call {
            // The round's own `Publish` comes next, and blocks the task if the fault lasts.
            ForgeCall::ClosePull { .. } => self.task.failed_calls.push(call.clone()),
            ForgeCall::Publish { .. }
            | ForgeCall::MarkReady { .. }
            | ForgeCall::Merge { .. }
            | ForgeCall::Refresh { .. }
                if round == self.task.round && is_stuck =>
            {
                self.block(Code::ForgeFailed, &what);
            }
            _ => {}
        }
        Ok(())
    }
}
