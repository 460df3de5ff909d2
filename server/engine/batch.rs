//! One transaction: locks each command's task, lets the pipeline decide, and gathers all the decisions for one write.

use std::{collections::HashMap, sync::Arc};

use drover::artefact;
use jiff::Timestamp;

use super::{Applied, Command, EngineError, EngineResult, Request, facts::CapUsage};
use crate::server::{
    model::{Artefacts, Decision, Effect, JobEnd, Refusal, TaskId},
    pipeline::{self, Context, Input, ProjectSpend, Submission},
    projects::{Project, Projects},
    render::view,
    store::{LockWait, LockedTask, Locks, Store, StoreError, StoredResponse, Transaction, Writes},
};

pub(super) struct Batch<'a> {
    pub transaction: Transaction,
    pub now: Timestamp,
    /// The locked tasks, with this batch's decisions applied.
    pub locks: Locks,
    /// Keyed by project.
    pub cap_usage: HashMap<String, CapUsage>,
    /// Keyed by project. The spend includes this batch's results.
    pub spend: HashMap<String, ProjectSpend>,
    projects: &'a Projects,
    /// The projects as this transaction sees them.
    current_projects: HashMap<String, Arc<Project>>,
    responses: HashMap<(TaskId, String), StoredResponse>,
    pub writes: Writes,
}

impl<'a> Batch<'a> {
    /// Locks each command's task, unless another transaction holds it.
    pub async fn begin(
        store: &Store,
        projects: &'a Projects,
        commands: &[Arc<Command>],
        wait: LockWait,
    ) -> Result<Self, StoreError> {
        let tasks: Vec<TaskId> = commands.iter().filter_map(|command| command.task()).collect();
        let (transaction, locks) = store.begin(&tasks, wait).await?;
        let (cap_usage, spend, current_projects, responses, writes) = Default::default();
        Ok(Self {
            transaction,
            now: Timestamp::now(),
            locks,
            cap_usage,
            spend,
            projects,
            current_projects,
            responses,
            writes,
        })
    }

    /// Locks the tasks of further commands.
    pub async fn lock(&mut self, commands: &[Arc<Command>]) -> Result<(), StoreError> {
        let tasks = commands.iter().filter_map(|command| command.task());
        let tasks: Vec<TaskId> = tasks.filter(|task| !self.locks.held.contains_key(task)).collect();
        self.transaction.lock(&tasks, &mut self.locks).await
    }

    /// Writes what was decided so far, so that the next query sees it.
    pub async fn flush(&mut self) -> Result<(), StoreError> {
        self.transaction.write(&std::mem::take(&mut self.writes)).await
    }

    /// An error of the database fails the whole batch, since Postgres has then aborted the transaction.
    pub async fn run(&mut self, commands: &[Arc<Command>]) -> Result<Vec<EngineResult>, StoreError> {
        let (mut requests, mut creations) = (Vec::new(), 0);
        for command in commands {
            match &**command {
                Command::Create(_) => creations += 1,
                Command::Apply(task, Request::Directive { request_id, .. }) if !request_id.is_empty() => {
                    requests.push((*task, request_id.as_str()));
                }
                Command::Apply(..) => {}
            }
        }
        self.responses = self.transaction.stored_responses(&requests).await?;
        let mut new_ids = self.transaction.new_task_ids(creations).await?.into_iter();
        self.now = Timestamp::now();

        let mut outcomes = Vec::with_capacity(commands.len());
        for command in commands {
            let outcome = match &**command {
                Command::Create(submission) => self.create(new_ids.next().unwrap_or_default(), submission).await,
                Command::Apply(task, request) => {
                    let Some(mut locked) = self.locks.held.remove(task) else {
                        outcomes.push(Err(self.why_not_held(*task)));
                        continue;
                    };
                    let outcome = self.apply(&mut locked, request).await;
                    self.locks.held.insert(*task, locked);
                    outcome
                }
            };
            if let Err(EngineError::Store(error)) = outcome {
                return Err(error);
            }
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }

    fn why_not_held(&self, task: TaskId) -> EngineError {
        match self.locks.unreadable.iter().find(|unreadable| unreadable.id == task) {
            Some(unreadable) => StoreError::Unreadable(Box::new(unreadable.clone())).into(),
            None if self.locks.busy.contains(&task) => EngineError::TaskLocked(task),
            None => EngineError::NoTask(task),
        }
    }

    async fn create(&mut self, id: TaskId, submission: &Submission) -> EngineResult {
        let Submission { project: name, after, issue, body, .. } = submission;
        let project = self.project(name, None).await?;
        if project.record.is_removed {
            return Err(EngineError::NoProject(name.clone()));
        }
        let states = self.transaction.dependency_states(id, name, after, issue.is_some()).await?;
        let (artefacts, project_version) = (Artefacts::new(), project.record.version);
        let mut locked = LockedTask { task: Arc::default(), body: body.clone(), artefacts, project_version };
        let decision = pipeline::submit(id, submission, &states, self.context(&project, &locked))?;
        let applied = self.keep(&mut locked, decision, true);
        self.locks.held.insert(id, locked);
        Ok(applied)
    }

    async fn apply(&mut self, locked: &mut LockedTask, request: &Request) -> EngineResult {
        let task = locked.task.clone();
        let repeatable = match request {
            Request::Directive { directive, request_id, .. } if !request_id.is_empty() => {
                Some((request_id, directive.verb.to_string()))
            }
            _ => None,
        };
        if let Some((request_id, directive)) = &repeatable
            && let Some(first) = self.responses.remove(&(task.id, request_id.to_string()))
        {
            if *directive != first.directive {
                return Err(EngineError::RequestReused(first.directive));
            }
            let first_response = Some(Box::new(first.outcome?));
            let (candidates, has_calls, affects_waits) = Default::default();
            return Ok(Applied { task, lease: None, first_response, candidates, has_calls, affects_waits });
        }

        let project = self.project(&task.project, Some(locked.project_version)).await?;
        let candidates = self.lock_candidates(&task).await?;
        let input = &*self.input_for(request, &project, locked).await?;
        #[cfg(dev_build)]
        let input = &*unfenced(&task, input);
        let candidates = candidates.iter().map(|id| &self.locks.held[id]);
        let candidates = &Vec::from_iter(candidates.map(|locked| (&*locked.task, &locked.artefacts)));
        let decided = pipeline::decide(&task, input, Context { candidates, ..self.context(&project, locked) });
        if let (Input::Claim(..), Ok(decision)) = (input, &decided) {
            self.count_claim(&task, &decision.task);
        }
        if let Some((request_id, directive)) = repeatable {
            let outcome = decided.as_ref().map(|decision| view::task(&decision.task)).map_err(Refusal::clone);
            self.writes.remember(task.id, request_id, StoredResponse { directive, outcome });
        }
        Ok(self.keep(locked, decided?, false))
    }

    fn context<'c>(&self, project: &'c Project, locked: &'c LockedTask) -> Context<'c> {
        Context {
            now: self.now,
            git_url: &project.record.repo,
            settings: &project.settings,
            followed_settings: project.record.follows_settings.then_some(&project.record.settings),
            project_is_removed: project.record.is_removed,
            body: &locked.body,
            artefacts: &locked.artefacts,
            spend: self.spend.get(&project.record.name).copied().unwrap_or_default(),
            candidates: &[],
        }
    }

    /// Queues the decision's writes. Also updates `locked` and the project's spend, since a claim may follow.
    fn keep(&mut self, locked: &mut LockedTask, decision: Decision, is_new: bool) -> Applied {
        let Decision { task, events, effects, candidates } = decision;
        let candidates = candidates.into_iter().map(|decision| self.keep_candidate(locked, decision)).collect();
        for event in &events {
            let _span = tracing::info_span!("decide", task = task.id.0, job = event.job).entered();
            tracing::info!(kind = event.kind, "{}", event.message.lines().next().unwrap_or_default());
        }
        let (mut lease, mut has_calls, mut affects_waits) = (None, false, task.state() != locked.task.state());
        let mut spent = 0.0;
        for effect in &effects {
            if let Effect::EndJob(JobEnd { usage, .. }) | Effect::SettleJob { usage, .. } = effect {
                spent += usage.cost_usd();
            }
            match effect {
                Effect::StartJob(start) => lease = Some(start.lease.clone()),
                Effect::PutArtefact { name, content } if artefact::is_text(name) => {
                    locked.artefacts.insert(name.clone(), String::from_utf8_lossy(content).into_owned());
                }
                Effect::RemoveArtefact(name) => drop(locked.artefacts.remove(name)),
                Effect::Call { .. } => has_calls = true,
                Effect::Await(_) | Effect::HoldFiles(_) | Effect::EndJob(_) | Effect::TellParent(_) => {
                    affects_waits = true
                }
                _ => {}
            }
        }
        if let Some(ProjectSpend { day_usd, month_usd }) = self.spend.get_mut(&task.project) {
            [day_usd, month_usd].into_iter().flatten().for_each(|total| *total += spent);
        }
        locked.task = Arc::new(task);
        self.writes.add(locked.task.clone(), events, effects, is_new.then_some(locked.body.as_str()));
        Applied { task: locked.task.clone(), lease, first_response: None, candidates, has_calls, affects_waits }
    }

    fn keep_candidate(&mut self, parent: &LockedTask, decision: Decision) -> Applied {
        let (id, project_version) = (decision.task.id, parent.project_version);
        let held = self.locks.held.remove(&id);
        let is_new = held.is_none();
        let new = || LockedTask {
            task: Arc::default(),
            body: parent.body.clone(),
            artefacts: Artefacts::new(),
            project_version,
        };
        let mut locked = held.unwrap_or_else(new);
        let applied = self.keep(&mut locked, decision, is_new);
        self.locks.held.insert(id, locked);
        applied
    }

    /// Returns the project as this transaction sees it. The cached copy is used if it has that `version`.
    async fn project(&mut self, name: &str, version: Option<i64>) -> Result<Arc<Project>, EngineError> {
        if let Some(project) = self.current_projects.get(name) {
            return Ok(project.clone());
        }
        let cached = |version: i64| self.projects.get(name).filter(|project| project.record.version == version);
        let project = match version.and_then(cached) {
            Some(project) => project,
            None => {
                let record =
                    self.transaction.project(name).await?.ok_or_else(|| EngineError::NoProject(name.into()))?;
                cached(record.version).map_or_else(|| self.projects.parse_and_cache(record), Ok)?
            }
        };
        self.read_spend(&project).await?;
        self.current_projects.insert(name.into(), project.clone());
        Ok(project)
    }
}

/// Lets a superseded job's result pass as the live job's, so that a test can show that the chaos checker notices.
/// Release builds leave this function out.
#[cfg(dev_build)]
fn unfenced<'a>(task: &crate::server::model::Task, input: &'a Input) -> std::borrow::Cow<'a, Input> {
    match (input, task.live_job()) {
        (Input::Result { result, .. }, Some(live)) if std::env::var_os("DROVER_TEST_UNFENCED").is_some() => {
            std::borrow::Cow::Owned(Input::Result { job: live.id, result: result.clone() })
        }
        _ => std::borrow::Cow::Borrowed(input),
    }
}
