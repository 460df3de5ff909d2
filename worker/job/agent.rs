//! A job that runs an agent. A read-only one's changes are undone as the next job starts;
//! a committing one's are kept, however it ends.

use std::{collections::BTreeSet, fs};

use drover::v1::{Commit, RunAgent};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{Findings, Job, checkpoint::Checkpoints, conversation::Conversation, limit, some_of, source::Purpose};
use crate::{
    agent::{self, Agent, Ending, Invocation, Run},
    data,
    failure::{Failure, FailureKind},
    git::{Work, Worktree},
    process::Program,
};

impl Job<'_> {
    pub(super) async fn run_agent(&self, run: &RunAgent, findings: &mut Findings) -> Result<(), Failure> {
        let unknown = || FailureKind::AgentUnfit.because("this worker does not know that kind of agent; upgrade it");
        let agent = agent::for_job(run, &self.task, self.worker.sandbox.is_some()).ok_or_else(unknown)?;
        self.warn_of_withheld("agent.env", run.agent.iter().flat_map(|agent| &agent.env));
        let conversation = Conversation::new(self, agent.as_ref(), run);
        match &run.commit {
            Some(commit) => self.run_and_commit(agent.as_ref(), &conversation, &run.prompt, commit, findings).await,
            None => self.run_read_only(agent.as_ref(), &conversation, &run.prompt, findings).await,
        }
    }

    async fn run_read_only(
        &self,
        agent: &dyn Agent,
        conversation: &Conversation<'_>,
        prompt: &str,
        findings: &mut Findings,
    ) -> Result<(), Failure> {
        let (worktree, work) = self.prepare(Purpose::Read, findings).await?;
        self.set_up(&worktree, &work).await?;
        let verdict = self.converse(agent, conversation, prompt, None, findings).await;
        if let Err(failure) = &verdict {
            conversation.hand_on(failure).await;
        }
        verdict?;
        findings.result.commit = work.files.to_string();
        self.collect_artefacts(findings)
    }

    async fn run_and_commit(
        &self,
        agent: &dyn Agent,
        conversation: &Conversation<'_>,
        prompt: &str,
        commit: &Commit,
        findings: &mut Findings,
    ) -> Result<(), Failure> {
        let purpose = if commit.merge_base { Purpose::MergeBase } else { Purpose::Commit };
        let (worktree, mut work) = self.prepare(purpose, findings).await?;
        self.set_up(&worktree, &work).await?;
        let leased = work.clone();
        let conflicts = self.merge(&worktree, &mut work, &findings.result.base, commit.merge_base).await?;

        // Before the agent runs, since the base branch may be gone by the time that its work is stored.
        let pack_start = self.before_deliveries(&worktree.clone, &findings.result.base, work.base).await?;
        let mut checkpoints = Checkpoints::new(self, &worktree, &leased, &work, pack_start);
        fs::write(self.task.unsaved_mark(), "")?;
        let prompt = prompt.to_owned() + &conflict_notice(&conflicts);
        let mut verdict = self.converse(agent, conversation, &prompt, Some(&mut checkpoints), findings).await;
        if verdict.is_ok() {
            verdict = self.fix(commit).await;
        }
        let snapshot = match self.reading_files(worktree.snapshot(&work)).await {
            _ if self.halt.is_revoked() => {
                data::remove(&self.task.unsaved_mark())?;
                return Err(Failure::revoked());
            }
            Ok(snapshot) => snapshot,
            Err(cause) => return Err(self.work_not_kept(verdict.err(), cause)),
        };
        worktree.adopt(&snapshot)?;
        let finished = async {
            verdict?;
            self.collect_artefacts(findings)?;
            self.commit(&worktree, &work, &snapshot, commit).await
        };
        match finished.await {
            Ok(made) => {
                let (stored, described) =
                    tokio::join!(checkpoints.store(made, true), worktree.clone.describe(work.base, made));
                stored?;
                data::remove(&self.task.unsaved_mark())?;
                let mut committed = described?;
                committed.diff = self.secrets.masker().bytes(&committed.diff);
                findings.result.commit.clone_from(&committed.commit);
                findings.result.committed = Some(committed);
                Ok(())
            }
            Err(failure) => match checkpoints.store_unfinished(snapshot.tree, true).await {
                Ok(()) => {
                    data::remove(&self.task.unsaved_mark())?;
                    conversation.hand_on(&failure).await;
                    Err(failure)
                }
                Err(cause) => Err(self.work_not_kept(Some(failure), cause)),
            },
        }
    }

    /// The failure to report when the work could not be checkpointed. "Stopped" would promise that it was.
    fn work_not_kept(&self, earlier: Option<Failure>, cause: Failure) -> Failure {
        match earlier {
            Some(earlier) if earlier.kind != FailureKind::Stopped && cause.kind == FailureKind::Failed => {
                self.log.warn(&format!("the work since the last checkpoint is not kept: {}", cause.message));
                earlier
            }
            _ => cause,
        }
    }

    /// Merges what others pushed to the branch, then `base` if asked. Answers the paths in conflict.
    async fn merge(
        &self,
        worktree: &Worktree,
        work: &mut Work,
        base: &String,
        merge_base: bool,
    ) -> Result<BTreeSet<String>, Failure> {
        let clone = &worktree.clone;
        let mut tips =
            Vec::from_iter(clone.remote_tip(&self.source.branch).await?.map(|tip| (&self.source.branch, tip)));
        if merge_base {
            work.base = clone.base_tip(base).await?;
            tips.push((base, work.base));
        } else if let (Some((_, theirs)), Some(newest)) = (tips.first(), clone.remote_tip(base).await?)
            && let Ok(merged) = clone.common_ancestor(*theirs, newest).await
            && clone.holds(merged, work.base).await?
        {
            // Somebody merged the base into the branch, and what it brought is not the task's change.
            work.base = merged;
        }
        let mut conflicts = BTreeSet::new();
        for (branch, tip) in tips {
            if !clone.holds(work.files, tip).await? {
                self.log.write(&format!("Merging origin/{branch} at {tip}"));
                conflicts.extend(self.unless_interrupted(worktree.merge(self, work, branch, tip)).await?);
                self.reset(worktree, work).await?;
            }
        }
        if !work.is_clean() {
            // An earlier job may have left some.
            conflicts.extend(clone.unresolved(work.files).await?);
        }
        if !conflicts.is_empty() {
            self.log.warn(&format!("the agent must resolve conflicts in {}", some_of(&conflicts)));
        }
        Ok(conflicts)
    }

    /// Runs the agent, in the earlier conversation if it can, and stores its work at intervals.
    async fn converse(
        &self,
        agent: &dyn Agent,
        conversation: &Conversation<'_>,
        prompt: &str,
        files: Option<&mut Checkpoints<'_>>,
        findings: &mut Findings,
    ) -> Result<(), Failure> {
        let resume = conversation.restore().await?;
        let prompt = prompt.to_owned() + &conversation.notice();
        let done = CancellationToken::new();
        let invoke = async {
            let _done = done.drop_guard_ref();
            let ending = self.invoke(agent, conversation, &prompt, resume).await?;
            match ending.early_failure().filter(|_| resume.is_some()) {
                Some(failure) => {
                    conversation.start_afresh(&failure.message);
                    self.invoke(agent, conversation, &prompt, None).await
                }
                None => Ok(ending),
            }
        };
        let Ending { verdict, exit_code, report } =
            tokio::join!(invoke, self.keep_until(&done, conversation, files)).0?;
        findings.result.usage = Some(report.usage);
        findings.result.last_words = report.last_words;
        findings.footer = exit_code.map(|code| format!("Completed with exit code {code}"));
        findings.footer_tells_failure = verdict.is_err() && exit_code.is_some_and(|code| code != 0);
        verdict
    }

    async fn invoke(
        &self,
        agent: &dyn Agent,
        conversation: &Conversation<'_>,
        prompt: &str,
        resume: Option<Uuid>,
    ) -> Result<Ending, Failure> {
        self.go_on().await?;
        let Invocation { command, input, format } = agent.invocation(prompt, resume)?;
        let is_dialogue = format.as_ref().is_some_and(|format| format.is_dialogue());
        let program = Program { input, is_dialogue, ..self.agent_program(agent, command)? };
        let (masker, progress) = (&self.secrets.masker(), &conversation.progress);
        let stall_timeout = limit(self.lease.stall_timeout);
        let run = Run { agent, task: &self.task, log: &self.log, masker, progress, stall_timeout };
        run.run(&program, format, self.interrupted()).await
    }
}

fn conflict_notice(conflicts: &BTreeSet<String>) -> String {
    if conflicts.is_empty() {
        return String::new();
    }
    format!(
        "\n\n## Merge conflicts\n\nOther people's commits were merged into your working tree, and these files conflict: \
         {}. Edit each so that it keeps the intent of both sides, and remove every conflict marker (`<<<<<<<`, \
         `=======`, `>>>>>>>`). A file without markers is binary, or one side removed or renamed it: decide what should \
         remain. Do not commit or abort the merge. The job fails if a marker is left.\n",
        some_of(conflicts)
    )
}
