//! From a pushed commit to an open pull request.

use super::{Code, ForgeCall, Pull, Status, Step, Wait, news::Ci, writeup};

const LAST_WORDS_KEPT: usize = 3;

impl Step<'_> {
    pub(super) fn publish(&mut self) {
        for call in std::mem::take(&mut self.task.failed_calls) {
            self.call_forge(call);
        }
        let work = &self.task.work;
        self.call_forge(ForgeCall::Publish {
            branch: work.branch.clone(),
            base: work.base.clone(),
            commit: work.delivered_commit.clone(),
            title: writeup::defuse(&self.task.title),
            body: writeup::pull_body(&self.task, self.facts.artefacts, self.facts.body),
        });
        self.tell_of_revision();
        self.task.status = Status::Opening;
    }

    fn tell_of_revision(&mut self) {
        let watch = &mut self.task.work.watch;
        let (threads, last_words) = (std::mem::take(&mut watch.threads), std::mem::take(&mut watch.last_words));
        // No words means that implement has not run since: this is only the delivery, tried again.
        let Some(pull) = self.task.pull.clone().filter(|_| !last_words.is_empty()) else { return };
        for owed in threads {
            let body = writeup::thread_answer(&self.task, &owed.answer, &last_words);
            self.call_forge(ForgeCall::Answer { number: pull.number, thread: owed.thread, body });
        }
        let body = writeup::revision_comment(&self.task, &pull, &last_words);
        self.call_forge(ForgeCall::Comment { thread: pull.number, body });
    }

    /// Keeps what implement said, and takes from it the answers to inline comments, which begin like "T17:".
    pub(super) fn note_last_words(&mut self, last_words: &str) {
        if self.task.pull.is_none() {
            return;
        }
        let watch = &mut self.task.work.watch;
        let mut rest = Vec::new();
        for line in last_words.lines() {
            let (label, answer) = line.trim_start_matches(['-', '*', ' ']).split_once(':').unwrap_or_default();
            let id = label.trim_matches(['*', '[', ']']).strip_prefix('T').and_then(|id| id.parse::<i64>().ok());
            match watch.threads.iter_mut().find(|owed| Some(owed.thread.id) == id) {
                Some(owed) => owed.answer = answer.trim_start_matches('*').trim().into(),
                None => rest.push(line),
            }
        }
        watch.last_words.push(rest.join("\n").trim().into());
        // The first stays, since it answers what the reviewer asked.
        if watch.last_words.len() > LAST_WORDS_KEPT {
            watch.last_words.remove(1);
        }
    }

    pub(super) fn take_publication(&mut self, commit: &str, pull: &Pull) {
        if self.task.pull.is_none() {
            self.record("pull_opened", format!("Opened {}", pull.url)).with("number", pull.number);
        }
        self.task.pull = Some(pull.clone());
        let watch = &mut self.task.work.watch;
        if watch.commit != commit {
            (watch.commit, watch.publish_time) = (commit.into(), self.facts.now);
            (watch.ci, watch.ci_was_handled) = (Ci::Pending, false);
            watch.conflict_handled.clear();
            watch.merge_refusal.clear();
        }
        (watch.is_ready, watch.obstacle) = (false, None);
        self.call_forge(ForgeCall::Look { thread: pull.number });
        if self.task.status == Status::Opening && commit == self.task.work.delivered_commit {
            self.await_merge();
        }
    }

    pub(super) fn await_merge(&mut self) {
        self.task.status = Status::Waiting(Wait::Merge);
        self.record("task_waiting", "The pull request awaits its merge").with("code", Code::AwaitingMerge);
    }

    pub(super) fn take_failed_call(&mut self, round: i32, call: &ForgeCall, why: &str) {
        let is_stuck = matches!(self.task.status, Status::Opening | Status::Waiting(Wait::Merge));
        let is_own_pull = |thread: &i32| self.task.pull.as_ref().is_some_and(|pull| pull.number == *thread);
        // A look is tried for ever, so this news repeats.
        if matches!(call, ForgeCall::Look { thread } if !is_stuck || !is_own_pull(thread)) {
            return;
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
            | ForgeCall::Look { .. }
                if round == self.task.round && is_stuck =>
            {
                self.block(Code::ForgeFailed, &what);
            }
            _ => {}
        }
    }
}
