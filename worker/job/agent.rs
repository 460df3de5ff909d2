//! A job that runs an agent. A read-only agent's changes are undone when the next job starts. A committing agent's
//! changes are kept, however its job ends.

use std::{sync::Arc, time::SystemTime};

use drover::v1::{self, AgentKind, Commit, RunAgent, Usage};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{
    Findings, Job,
    checkpoint::Checkpoints,
    conversation::Conversation,
    limit,
    merge::conflict_notice,
    source::{Origin, Purpose},
    spend,
};
use crate::worker::{
    agent::{self, Agent, Invocation, Run, RunOutcome, Setup},
    data,
    failure::{Failure, FailureKind},
    git::{CommitFiles, TreePosition},
    process::Program,
    sandbox::gateway::Meter,
    workspace::Workspace,
};

/// An agent, with its conversation and the workspace that it runs in.
pub(super) struct AgentContext<'a> {
    pub agent: &'a dyn Agent,
    conversation: Conversation<'a>,
    pub workspace: Workspace,
    pub settings: v1::Agent,
    pub setup: Setup,
    pub meter: Arc<Meter>,
}

impl Job<'_> {
    pub(super) async fn run_agent(&self, run: &RunAgent, findings: &mut Findings) -> Result<(), Failure> {
        let unknown = || FailureKind::AgentUnfit.because("this worker does not know that kind of agent; upgrade it");
        let settings = run.agent.clone().filter(|agent| agent.kind() != AgentKind::Unspecified).ok_or_else(unknown)?;
        self.follow_settings().await?;
        self.download_files().await?;
        self.warn_of_withheld("agent.env", run.agent.iter().flat_map(|agent| &agent.env));
        let purpose = match &run.commit {
            None => Purpose::Read,
            Some(commit) if commit.merge_base => Purpose::MergeBase,
            Some(_) => Purpose::Commit,
        };
        let (mut origin, leased) = self.find_work(purpose, findings).await?;
        self.preflight(&origin).await?;
        let mut work = leased.clone();
        let workspace = self.open_task_workspace(&origin, &mut work, purpose, findings).await?;
        let (mut setup, template) = self.read_base(run, &settings, &origin, &work).await?;
        setup.is_sealed = self.is_sealed();
        let agent = agent::for_job(run, &self.task, &self.worker.sandbox, setup.clone()).ok_or_else(unknown)?;
        let context = AgentContext {
            agent: agent.as_ref(),
            conversation: Conversation::new(self, agent.as_ref(), run),
            workspace,
            settings,
            setup,
            meter: Arc::new(spend::meter(run, self.worker.headroom.clone())),
        };
        let Some(commit) = &run.commit else {
            self.set_up_task(&context.workspace, &origin, &work).await?;
            findings.result.commit = work.files.to_string();
            return self.run_read_only(&context, &run.prompt, findings).await;
        };

        self.follow_rewritten_base(&context.workspace, &mut origin, &mut work).await?;
        let conflicts = self.merge(&context.workspace, &mut work, &origin.branch, commit.merge_base).await?;
        // Find this commit before the agent runs, since the base branch may be gone by the time the work is stored.
        origin.commit = self.before_deliveries(&origin.clone, &origin.branch, work.base).await?;
        if self.task.unsaved_mark().exists() {
            self.mark_unsaved(&leased, &work)?;
        }
        let advice = Some(template + &self.check_base(&origin).await?).filter(|_| !self.lease.prompt_only);
        let prompt = [run.prompt.clone(), advice.unwrap_or_default(), conflict_notice(&conflicts)].concat();
        self.set_up_task(&context.workspace, &origin, &work).await?;
        self.add_build_caches(&context.workspace, &origin, &work).await?;
        // Release the prepared base, which can be evicted only while no job holds it.
        self.last_base.lock().await.take();
        self.mark_unsaved(&leased, &work)?;
        let mut checkpoints = Checkpoints::new(self, &context.workspace.worktree, Some(&leased), &work, origin.commit);
        let verdict = self.run_and_commit(&context, &mut checkpoints, &prompt, commit, findings).await;
        let is_revoked =
            verdict.as_ref().is_err_and(|it| it.kind == FailureKind::Revoked || self.cancellation.is_revoked());
        if is_revoked && self.task.unsaved_mark().exists() {
            checkpoints.store_after_revocation().await;
        }
        verdict
    }

    /// Reads the agent's setup, and a notice of the pull request's template. Both come from the base commit, so that a
    /// change cannot instruct its own reviewer.
    async fn read_base(
        &self,
        run: &RunAgent,
        settings: &v1::Agent,
        origin: &Origin,
        work: &TreePosition,
    ) -> Result<(Setup, String), Failure> {
        let wants_template = self.is_implement() && run.commit.as_ref().is_some_and(|commit| commit.is_for_forge);
        let (mut setup, mut template) = (Setup::default(), String::new());
        if settings.kind() == AgentKind::Command && !wants_template {
            return Ok((setup, template));
        }
        let base = self.unless_interrupted(CommitFiles::open(&origin.clone, self, origin.commit)).await?;
        if wants_template {
            template = self.template_notice(&base).await?;
        }
        if settings.kind() != AgentKind::Command {
            let (changed, copies) =
                (origin.clone.changed_paths(origin.commit, work.files).await?, self.copies().await?);
            let sources =
                agent::Sources { base: &base, changed: &changed, copies: copies.sources(), repo: &self.source.repo };
            setup = self.unless_interrupted(Setup::gather(settings, sources, &self.task.agent_setup())).await?;
            self.secrets.add(setup.secrets.clone());
            setup.left_out.iter().for_each(|what| self.log.write(&format!("Not loaded: {what}")));
        }
        Ok((setup, template))
    }

    async fn run_read_only(
        &self,
        context: &AgentContext<'_>,
        prompt: &str,
        findings: &mut Findings,
    ) -> Result<(), Failure> {
        let verdict = self.run_conversation(context, prompt, None, findings).await;
        if let Err(failure) = &verdict {
            context.conversation.store_at_end(Some(failure)).await;
        }
        verdict?;
        self.collect_artefacts(findings)
    }

    async fn run_and_commit(
        &self,
        context: &AgentContext<'_>,
        checkpoints: &mut Checkpoints<'_>,
        prompt: &str,
        commit: &Commit,
        findings: &mut Findings,
    ) -> Result<(), Failure> {
        let (AgentContext { conversation, workspace, .. }, work) = (context, checkpoints.start);
        let (worktree, began) = (&workspace.worktree, SystemTime::now());
        let mut verdict = self.run_conversation(context, prompt, Some(checkpoints), findings).await;
        if let Some(left_in_stash) = self.restore_stash(workspace).await? {
            verdict = verdict.and(Err(left_in_stash));
        }
        if verdict.is_ok() {
            verdict = self.fix(workspace, commit).await;
        }
        let snapshot = match self.reading_files(worktree.snapshot(work)).await {
            _ if self.cancellation.is_revoked() => return Err(Failure::revoked()),
            Ok(snapshot) => snapshot,
            Err(cause) => return Err(self.work_not_kept(verdict.err(), cause)),
        };
        worktree.adopt(&snapshot)?;
        if let Some(message) = self.keep_large_files(worktree, &snapshot)? {
            verdict = verdict.inspect_err(|_| self.log.warn(&message)).and(Err(FailureKind::Failed.because(&message)));
        }
        let finished = async {
            verdict?;
            self.collect_artefacts(findings)?;
            if self.is_implement() {
                findings.result.artefacts.extend(self.pictures());
            }
            self.commit(workspace, work, &snapshot, commit).await
        };
        match finished.await {
            Ok(made) => {
                let (stored, described) =
                    tokio::join!(checkpoints.store(made, true), self.describe(&worktree.clone, work.base, made));
                stored?;
                data::remove(&self.task.unsaved_mark())?;
                conversation.store_at_end(None).await;
                let mut committed = described?;
                committed.ignored_files = workspace.ignored_sources(began).await.unwrap_or_default();
                self.report_commit(committed, findings);
                Ok(())
            }
            Err(failure) => match checkpoints.store_unfinished(snapshot.tree, true).await {
                Ok(()) => {
                    data::remove(&self.task.unsaved_mark())?;
                    conversation.store_at_end(Some(&failure)).await;
                    Err(failure)
                }
                Err(cause) => Err(self.work_not_kept(Some(failure), cause)),
            },
        }
    }

    /// Returns the failure to report when the work could not be checkpointed. An earlier `Stopped` is not reported,
    /// because that outcome promises a checkpoint.
    fn work_not_kept(&self, earlier: Option<Failure>, cause: Failure) -> Failure {
        match earlier {
            Some(earlier) if earlier.kind != FailureKind::Stopped && cause.kind == FailureKind::Failed => {
                self.log.warn(&format!("the work since the last checkpoint is only on this worker: {}", cause.message));
                earlier
            }
            _ => cause,
        }
    }

    /// Runs the agent, in the earlier conversation if it can, and stores its work at intervals.
    async fn run_conversation(
        &self,
        context: &AgentContext<'_>,
        prompt: &str,
        files: Option<&mut Checkpoints<'_>>,
        findings: &mut Findings,
    ) -> Result<(), Failure> {
        let conversation = &context.conversation;
        let resume = conversation.restore().await?;
        let prompt = prompt.to_owned() + &conversation.notice();
        let done = CancellationToken::new();
        let invoke = async {
            let _done = done.drop_guard_ref();
            let ending = self.invoke(context, &prompt, resume).await?;
            match ending.early_failure().filter(|_| resume.is_some()) {
                Some(failure) => {
                    conversation.start_afresh(&failure.message);
                    self.invoke(context, &prompt, None).await
                }
                None => Ok(ending),
            }
        };
        let RunOutcome { verdict, exit_code, mut report } =
            tokio::join!(invoke, self.checkpoint_until(&done, conversation, files)).0?;
        spend::add_unreported(&mut report, context.meter.counted());
        let had_no_model = verdict.is_err() && spend::had_no_model(context.settings.kind(), &report);
        findings.result.usage =
            Some(if had_no_model { Usage::NO_MODEL } else { report.priced(context.settings.prices) });
        findings.result.last_words = report.last_words;
        findings.footer = exit_code.map(|code| format!("Completed with exit code {code}"));
        findings.footer_reports_failure = verdict.is_err() && exit_code.is_some_and(|code| code != 0);
        verdict
    }

    async fn invoke(
        &self,
        context: &AgentContext<'_>,
        prompt: &str,
        resume: Option<Uuid>,
    ) -> Result<RunOutcome, Failure> {
        let (agent, conversation) = (context.agent, &context.conversation);
        self.ensure_not_interrupted().await?;
        let Invocation { command, input, format } = agent.invocation(prompt, resume)?;
        let is_dialogue = format.as_ref().is_some_and(|format| format.is_dialogue());
        let (program, _gateway) = self.agent_program(context, command).await?;
        let program = Program { input, is_dialogue, ..program };
        let (masker, progress) = (&self.secrets.masker(), &conversation.progress);
        let stall_timeout = limit(self.lease.stall_timeout);
        let tree = self.worker.sandbox.tree_of(&self.task);
        let run = Run { agent, task: &self.task, tree, log: &self.log, masker, progress, stall_timeout };
        let interrupted = async {
            tokio::select! {
                failure = self.interrupted() => failure,
                () = context.meter.spent() => spend::spent(),
            }
        };
        let mut ending = run.run(&program, format, interrupted).await?;
        if let Err(failure) = &mut ending.verdict {
            // The agent may mistake the gateway's refusal for its provider's, and exit before the worker stops it.
            if context.meter.is_spent() && !matches!(failure.kind, FailureKind::Stopped | FailureKind::Revoked) {
                *failure = spend::spent();
            }
            failure.message.extend(program.refusal().map(|refusal| format!("\n{refusal}")));
        }
        Ok(ending)
    }
}
