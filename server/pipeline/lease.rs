//! Starts a job: decides whether it may run, and writes all that its worker needs into the lease.

use drover::{
    artefact,
    settings::{self, Check, PhaseKind},
    v1::{self, lease::Action},
};

use super::Transition;
use crate::server::{
    model::{
        Cause, Checkpoint, Code, CommitId, Effect, FileConflict, JobId, JobStart, LiveJob, Refusal, RunningJobs,
        Status, TaskId, TaskSummary, Wait, artefacts,
    },
    render::{naming, prompt},
};

/// A worker's offer to run a task's next job.
#[derive(Clone, Debug)]
pub struct Claim {
    pub worker: String,
    pub tasks_dir: String,
    /// The queue that the worker was chosen for, as `Task::queue_name` names it. The task may have moved on since.
    pub phase: String,
    pub key: i64,
    /// The phase's agent has spent its quota on this worker.
    pub uses_fallback: bool,
}

/// What a claim needs to know of the project's other tasks. A count is `None` if no cap applies to it.
#[derive(Clone, Debug, Default)]
pub struct ClaimFacts {
    pub project_is_paused: bool,
    pub running_jobs: Option<RunningJobs>,
    /// The tasks that have an open pull request, or are on their way to one.
    pub open_pulls: Option<u32>,
    /// The sum of the allowances of the project's running jobs.
    pub reserved_usd: Option<f64>,
    /// The tasks that hold any of `Task::files_to_hold`.
    pub conflicts: Vec<(FileConflict, TaskSummary)>,
    /// A new id for each of `Task::candidates_to_start`.
    pub candidate_ids: Vec<TaskId>,
}

impl Transition<'_> {
    pub(super) fn claim(&mut self, claim: &Claim, facts: &ClaimFacts) -> Result<(), Refusal> {
        let is_due = matches!(self.task.status, Status::Queued { not_before } if not_before <= self.context.now);
        let settings = self.context.settings;
        let is_full = facts.running_jobs.as_ref().is_some_and(|jobs| {
            jobs.full_cap(settings, &self.task.phase().name).is_some() || jobs.fills_worker(settings, &claim.worker)
        });
        if !is_due || is_full || self.task.paused || facts.project_is_paused || self.task.queue_name() != claim.phase {
            return Err(Refusal::NotClaimable);
        }
        let cap = settings.limits.task_jobs;
        if self.task.counts.jobs >= cap {
            self.block(Code::JobsSpent, &format!("The task has had {cap} jobs (`limits.task_jobs`) without a person."));
        } else if self.task.needs_agent() && self.usd_left() <= 0.0 {
            self.block_on_budget(0.0);
        } else if self.task.needs_agent() && self.has_spent_its_tokens() {
            self.block_on_tokens();
        } else if self.has_lost_its_checks() {
            let what = format!("The settings no longer give the phase {} any commands.", self.task.phase().name);
            self.block(Code::SettingsInvalid, &format!("{what} Only a new round, by `restart`, goes without it."));
        } else if self.must_wait_for_capacity(facts.open_pulls) {
            self.task.status = Status::Waiting(Wait::PullCapacity);
            self.record("task_waiting", "The project is at its cap on open pull requests")
                .with("code", Code::TooManyPulls);
        } else if let Some(reserved) = facts.reserved_usd
            && facts.candidate_ids.is_empty()
            && self.reports_cost(claim)
            && !self.has_allowance(reserved)
        {
            self.wait_for_allowance(reserved);
        } else {
            match self.name_branch().and_then(|()| self.action(claim)) {
                Ok(_) if !self.hold_files(&facts.conflicts) => {}
                Ok(_) if !facts.candidate_ids.is_empty() => self.start_race(&facts.candidate_ids),
                Ok(action) => self.start_job(claim, action),
                Err(error) => self.block(Code::SettingsInvalid, &format!("A template cannot be used: {error}")),
            }
        }
        Ok(())
    }

    /// A round keeps its list of phases, so a check phase that the settings have since renamed would pass without
    /// running anything.
    fn has_lost_its_checks(&self) -> bool {
        let phase = self.task.phase();
        phase.kind == PhaseKind::Checks && self.context.settings.phase_kind(&phase.name) != PhaseKind::Checks
    }

    /// The cap holds back only rounds that have yet to begin.
    fn must_wait_for_capacity(&self, open_pulls: Option<u32>) -> bool {
        let cap = self.context.settings.forge.as_ref().and_then(|forge| forge.max_open_pulls);
        self.task.work.branch.is_empty() && cap.zip(open_pulls).is_some_and(|(cap, open)| open >= cap)
    }

    fn name_branch(&mut self) -> Result<(), String> {
        if self.task.work.branch.is_empty() {
            self.task.work.branch = naming::branch(&self.task, self.context.settings)?;
        }
        Ok(())
    }

    fn action(&self, claim: &Claim) -> Result<Action, String> {
        let (settings, phase) = (self.context.settings, self.task.phase());
        Ok(match phase.kind {
            _ if self.task.work.hand_back.is_some() => Action::TakeHandBack(v1::TakeHandBack {
                earlier_base: CommitId::or_empty(self.task.work.checkpoint.as_ref().map(|it| &it.base_commit)),
                max_file_bytes: self.max_file_bytes(),
            }),
            PhaseKind::Implement if self.task.work.is_catching_up => Action::MergeBase(self.commit_order()?),
            _ if phase.reuse => Action::Reuse(format!("Keeping what {} made earlier; no agent runs", phase.name)),
            PhaseKind::Deliver => Action::Push(v1::Push {}),
            PhaseKind::RaceTests => {
                let checks = self.main_check_phase().into_iter().flat_map(|phase| settings.checks_for(phase));
                Action::TestRivals(v1::TestRivals { checks: checks.map(Check::to_proto).collect() })
            }
            PhaseKind::Checks => Action::RunChecks(v1::RunChecks {
                checks: settings.checks_for(&phase.name).iter().map(Check::to_proto).collect(),
                evidence: match settings.evidence {
                    _ if self.task.work.is_catching_up => v1::EvidenceScope::Unspecified,
                    _ if self.main_check_phase() != Some(&phase.name) => v1::EvidenceScope::Unspecified,
                    true => v1::EvidenceScope::Full,
                    false => v1::EvidenceScope::WithoutRuns,
                }
                .into(),
                compare_base: self.task.revisions(Cause::Verify) >= settings.limits.revisions,
            }),
            _ => Action::RunAgent(v1::RunAgent {
                agent: Some(self.agent(claim)),
                conversation: (self.task.conversation_to_resume()).map(|it| v1::Conversation {
                    has_finished: self.task.work.conversation.is_none(),
                    ..it.to_proto()
                }),
                prompt: prompt::render(
                    &self.task,
                    prompt::Sources {
                        settings,
                        body: self.context.body,
                        artefacts: self.context.artefacts,
                        tasks_dir: &claim.tasks_dir,
                    },
                )?,
                commit: phase.kind.commits().then(|| self.commit_order()).transpose()?,
                max_cost_usd: Some(self.usd_left()).filter(|left| left.is_finite()),
                max_tokens: Some(self.tokens_left()),
                allowed_commands: settings.checks.iter().map(|check| check.run.clone()).collect(),
            }),
        })
    }

    /// The current phase's agent, on a worker where its quota is not spent.
    pub(super) fn chosen_agent(&self) -> v1::Agent {
        let mut agent = self.context.settings.agent_for(&self.task.phase().name);
        if !self.task.options.model.is_empty() {
            agent.model.clone_from(&self.task.options.model);
        }
        self.context.settings.overridden(agent, self.task.agent_choice())
    }

    fn agent(&self, claim: &Claim) -> v1::Agent {
        let fallback = || self.context.settings.fallback_for(&self.task.phase().name, self.task.agent_choice());
        claim.uses_fallback.then(fallback).flatten().unwrap_or_else(|| self.chosen_agent())
    }

    fn reports_cost(&self, claim: &Claim) -> bool {
        self.agent(claim).may_report_cost()
    }

    fn commit_order(&self) -> Result<v1::Commit, String> {
        let settings = self.context.settings;
        let (name, email) = settings.commit.author().unwrap_or_default();
        Ok(v1::Commit {
            message: naming::commit_message(&self.task, settings)?,
            message_pattern: naming::commit_message_pattern(&self.task, settings)?,
            is_for_forge: settings.forge.is_some(),
            kept_commit: CommitId::or_empty(self.task.work.handed_back.as_ref().map(|it| &it.commit)),
            merge_base: self.task.work.merge_base,
            author_name: name.into(),
            author_email: email.into(),
            sign: settings.commit.sign == Some(true),
            max_file_bytes: self.max_file_bytes(),
            squash_unpushed: self.task.work.push_was_rejected,
            fix: settings.fix.clone(),
            check: settings.commit.check.clone().unwrap_or_default(),
        })
    }

    fn max_file_bytes(&self) -> i64 {
        i64::from(self.context.settings.git.max_file_mib) << 20
    }

    fn main_check_phase(&self) -> Option<&str> {
        self.context.settings.main_check_phase(self.task.phases.iter().map(|phase| phase.name.as_str()))
    }

    /// Adds the round's work to the source that the settings give.
    fn source(&self, project: v1::Source) -> v1::Source {
        let work = &self.task.work;
        v1::Source {
            base: if work.base.is_empty() { project.base.clone() } else { work.base.clone() },
            branch: work.branch.clone(),
            commit: CommitId::or_empty(self.task.newest_commit()),
            revision_start: self.revision_start(),
            builds_on: (work.builds_on.iter())
                .map(|delivery| v1::Delivery {
                    task_id: delivery.task.to_string(),
                    commit: CommitId::or_empty(delivery.commit.as_ref()),
                    base: delivery.base.clone(),
                })
                .collect(),
            borrow_credential: self
                .context
                .settings
                .forge
                .as_ref()
                .is_some_and(|it| it.provides_credential(self.context.git_url)),
            checkpoint: self.task.newest_checkpoint().map(Checkpoint::to_proto),
            rivals: self.task.rivals(),
            ..project
        }
    }

    fn start_job(&mut self, claim: &Claim, action: Action) {
        let (settings, phase) = (self.context.settings, self.task.phase().clone());
        let id = JobId { number: self.task.jobs + 1, key: claim.key };
        let outputs = if phase.reuse { Vec::new() } else { artefacts::possible_outputs(&phase) };
        // A phase is never given its own earlier output, which could pass for new evidence. The description is none.
        let is_input = |name: &String| !outputs.contains(name) || name == artefact::DESCRIPTION;
        let inputs = self.context.artefacts.iter().filter(|(name, _)| is_input(name));
        let mut common = settings.lease(&self.task.project, self.context.git_url, &phase.name, self.main_check_phase());
        let candidacy = self.task.candidacy.as_ref();
        let preflight = v1::Preflight {
            push: self.task.position(PhaseKind::Deliver).is_some() || candidacy.is_some_and(|it| it.will_push),
            sign: settings.commit.sign == Some(true),
        };
        let lease = v1::Lease {
            job: Some(v1::JobRef { task_id: self.task.id.to_string(), number: id.number, key: id.key.cast_unsigned() }),
            round: self.task.round,
            candidate: candidacy.map_or(0, |candidacy| candidacy.number),
            source: common.source.take().map(|source| self.source(source)),
            preflight: self.task.position(PhaseKind::Implement).map(|_| preflight),
            inputs: inputs
                .map(|(name, text)| v1::Artefact { name: name.clone(), content: text.clone().into() })
                .collect(),
            outputs,
            files: self.task.artefacts.iter().filter(|name| artefact::is_file(name)).cloned().collect(),
            followed_settings: self.context.followed_settings.map(|text| v1::FollowedSettings {
                branch: settings.base.clone().unwrap_or_default(),
                sha256: settings::digest(text),
            }),
            action: Some(action),
            ..common
        };
        self.effects.push(Effect::StartJob(JobStart { worker: claim.worker.clone(), lease: Box::new(lease) }));

        let task = &mut self.task;
        task.jobs = id.number;
        task.counts.jobs += 1;
        task.work.stop_error.clear();
        task.worker.clone_from(&claim.worker);
        task.status = Status::Running(LiveJob {
            id,
            phase: phase.name.clone(),
            runs_agent: task.needs_agent(),
            replies_given: task.last_reply(),
            stopping: false,
            overtaken: false,
            last_upload: 0,
        });
        let uses_fallback = claim.uses_fallback && task.needs_agent();
        let agent = if uses_fallback { ", with the fallback agent" } else { "" };
        let event = self
            .record("job_started", format!("{} started on {}{agent}", phase.name, claim.worker))
            .of_job(id.number, &phase.name)
            .with("worker", &claim.worker);
        if uses_fallback {
            event.with("fallback", true);
        }
    }
}
