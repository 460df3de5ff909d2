//! One transaction: gathers the facts for each command, lets the pipeline decide, and commits all the decisions.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;

use super::{Applied, Command, EngineError, EngineResult, caps::CapUse, secrets};
use crate::server::{
    pipeline::{
        self, Artefacts, Decision, Dependency, Effect, Facts, Input, Others, ProjectFacts, Refusal, Submission, TaskId,
    },
    projects::{Project, Projects},
    store::{Answer, Locked, Store, StoreError, Transaction, Writes},
    view,
};

pub(super) struct Batch<'a> {
    pub transaction: Transaction,
    pub now: Timestamp,
    /// The tasks that it has locked, as its decisions have left them.
    pub held: HashMap<TaskId, Locked>,
    pub cap_use: HashMap<String, CapUse>,
    projects: &'a Projects,
    known: HashMap<String, (Arc<Project>, ProjectFacts)>,
    answers: HashMap<(TaskId, String), Answer>,
    writes: Writes,
}

impl<'a> Batch<'a> {
    /// It waits for the tasks of `commands`, but for those that are only claimed.
    pub async fn begin(store: &Store, projects: &'a Projects, commands: &[Command]) -> Result<Self, StoreError> {
        let waited = commands.iter().filter_map(|command| match command {
            Command::Apply { task, input, .. } if !matches!(input, Input::Claim(_)) => Some(task.0),
            _ => None,
        });
        let (transaction, held) = store.begin(&waited.collect::<Vec<_>>()).await?;
        let (cap_use, known, answers, writes) = Default::default();
        Ok(Self { transaction, now: Timestamp::now(), held, cap_use, projects, known, answers, writes })
    }

    /// Writes what was decided so far, so that the next query sees it.
    pub async fn flush(&mut self) -> Result<(), StoreError> {
        self.transaction.write(&std::mem::take(&mut self.writes)).await
    }

    pub async fn commit(mut self) -> Result<(), StoreError> {
        self.flush().await?;
        self.transaction.commit().await
    }

    pub async fn run(&mut self, commands: &[Command]) -> Result<Vec<EngineResult>, StoreError> {
        let (mut claimed, mut requests, mut creations) = (Vec::new(), Vec::new(), 0);
        for command in commands {
            match command {
                Command::Create(_) => creations += 1,
                Command::Apply { task, input: Input::Claim(_), .. } if !self.held.contains_key(task) => {
                    claimed.push(task.0)
                }
                Command::Apply { task, request_id, .. } => {
                    requests.extend((!request_id.is_empty()).then_some((*task, request_id.as_str())));
                }
            }
        }
        self.held.extend(self.transaction.lock_free(&claimed).await?);
        self.answers = self.transaction.answers(&requests).await?;
        let mut new_ids = self.transaction.new_task_ids(creations).await?.into_iter();
        self.now = Timestamp::now();

        let mut outcomes = Vec::with_capacity(commands.len());
        for command in commands {
            let outcome = match command {
                Command::Create(submission) => self.create(new_ids.next().unwrap_or_default(), submission).await,
                Command::Apply { task, input, request_id } => match self.held.remove(task) {
                    Some(mut locked) => {
                        let outcome = self.apply(&mut locked, input, request_id).await;
                        self.held.insert(*task, locked);
                        outcome
                    }
                    None if matches!(input, Input::Claim(_)) => Err(EngineError::Contended),
                    None => Err(EngineError::NoTask(*task)),
                },
            };
            if let Err(EngineError::Store(error)) = outcome {
                return Err(error);
            }
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }

    async fn create(&mut self, id: TaskId, submission: &Submission) -> EngineResult {
        let (project, project_facts) = self.project(&submission.project, None).await?;
        let Submission { project: name, after, issue, body, .. } = submission;
        let others = self.transaction.others(id, name, after, issue.is_some()).await?;
        let mut locked = Locked {
            task: Arc::default(),
            body: body.clone(),
            artefacts: Artefacts::new(),
            project_version: project.record.version,
        };
        let decision = pipeline::submit(id, submission, self.facts(&project, project_facts, &locked, &others))?;
        let applied = self.keep(&mut locked, decision, true);
        self.held.insert(id, locked);
        Ok(applied)
    }

    async fn apply(&mut self, locked: &mut Locked, input: &Input, request_id: &str) -> EngineResult {
        let task = locked.task.clone();
        #[cfg(debug_assertions)]
        let input = &*unfenced(&task, input);
        let directive = match input {
            Input::Directive { directive, .. } if !request_id.is_empty() => Some(directive.verb.to_string()),
            _ => None,
        };
        if let Some(first) = directive.as_ref().and_then(|_| self.answers.remove(&(task.id, request_id.to_owned()))) {
            if directive.as_ref() != Some(&first.directive) {
                return Err(EngineError::RequestReused(first.directive));
            }
            return Ok(Applied { task: task.clone(), lease: None, first_answer: Some(Box::new(first.outcome?)) });
        }

        let (project, mut project_facts) = self.project(&task.project, Some(locked.project_version)).await?;
        let (mut others, mut rivals) = (Others::default(), Vec::new());
        let is_claim = matches!(input, Input::Claim(_));
        if let Input::Claim(claim) = input {
            self.count(&project, &claim.worker, &mut project_facts).await?;
            if task.needs_agent() && project.settings.limits.caps_spend() {
                self.lock_project(&task.project).await?;
                self.read_reservations(&project, &mut project_facts).await?;
            }
            let paths = task.files_to_hold(&project.settings, &locked.artefacts).unwrap_or_default();
            rivals = self.rivals(&task, &paths).await?;
            let holders = Vec::from_iter(rivals.iter().map(|rival| Dependency::Task(rival.task)));
            others = self.transaction.others(task.id, &task.project, &holders, false).await?;
        } else if matches!(input, Input::Room) {
            self.read_reservations(&project, &mut project_facts).await?;
        } else if matches!(input, Input::Others) {
            others = self.transaction.others(task.id, &task.project, &task.depends_on(), task.issue.is_some()).await?;
        }
        let mut facts = Facts { rivals: &rivals, ..self.facts(&project, project_facts, locked, &others) };
        if let Some(issue) = task.issue.as_ref().filter(|_| task.has_ended()) {
            facts.issue_is_taken = self.transaction.issue_has_live_task(&task.project, issue.number).await?;
        }
        let masked = secrets::mask(input, &project.masker);
        let decided = pipeline::decide(&task, masked.as_ref().unwrap_or(input), facts);
        if is_claim && let Ok(decision) = &decided {
            self.count_claim(&task, &decision.task);
        }
        if let Some(directive) = directive {
            let outcome = decided.as_ref().map(|decision| view::task(&decision.task)).map_err(Refusal::clone);
            self.writes.remember(task.id, request_id, Answer { directive, outcome });
        }
        Ok(self.keep(locked, decided?, false))
    }

    fn facts<'f>(
        &self,
        project: &'f Project,
        facts: ProjectFacts,
        locked: &'f Locked,
        others: &'f Others,
    ) -> Facts<'f> {
        Facts {
            now: self.now,
            repo: &project.record.repo,
            settings: &project.settings,
            body: &locked.body,
            artefacts: &locked.artefacts,
            project: facts,
            issue_is_taken: false,
            others,
            rivals: &[],
        }
    }

    /// Brings `locked` and the project's spend up to date, since a claim may follow in this batch.
    fn keep(&mut self, locked: &mut Locked, Decision { task, events, effects }: Decision, is_new: bool) -> Applied {
        for event in &events {
            let _span = tracing::info_span!("decide", task = task.id.0, job = event.job).entered();
            tracing::info!(kind = event.kind, "{}", event.message.lines().next().unwrap_or_default());
        }
        let mut lease = None;
        for effect in &effects {
            match effect {
                Effect::StartJob(start) => lease = Some(start.lease.clone()),
                Effect::PutArtefact { name, content } if name != drover::artefact::DIFF => {
                    locked.artefacts.insert(name.clone(), content.clone());
                }
                Effect::RemoveArtefact(name) => drop(locked.artefacts.remove(name)),
                _ => {}
            }
        }
        if let Some((_, facts)) = self.known.get_mut(&task.project) {
            let spent = task.spend.cost_usd.unwrap_or_default() - locked.task.spend.cost_usd.unwrap_or_default();
            facts.day_usd += spent;
            facts.month_usd += spent;
        }
        locked.task = Arc::new(task);
        self.writes.add(locked.task.clone(), events, effects, is_new.then_some(locked.body.as_str()));
        Applied { task: locked.task.clone(), lease, first_answer: None }
    }

    /// The project as this transaction sees it. The copy in memory serves if it has that `version`.
    async fn project(&mut self, name: &str, version: Option<i64>) -> Result<(Arc<Project>, ProjectFacts), EngineError> {
        if let Some(known) = self.known.get(name) {
            return Ok(known.clone());
        }
        let record = match version {
            Some(_) => None,
            None => Some(self.transaction.project(name).await?.ok_or_else(|| EngineError::NoProject(name.into()))?),
        };
        let version = version.or(record.as_ref().map(|record| record.version));
        let project = match (self.projects.get(name).filter(|project| Some(project.record.version) == version), record)
        {
            (Some(project), _) => project,
            (None, Some(record)) => self.projects.learn(record)?,
            (None, None) => {
                let record = self.transaction.project(name).await?;
                self.projects.learn(record.ok_or_else(|| EngineError::NoProject(name.into()))?)?
            }
        };

        let mut facts = ProjectFacts { paused: project.record.paused, ..ProjectFacts::default() };
        self.read_spend(&project, &mut facts).await?;
        self.known.insert(name.into(), (project.clone(), facts));
        Ok((project, facts))
    }
}

/// Lets a superseded job's result pass as the live job's, so that a test can show that the chaos checker notices.
/// A release build does not hold this.
#[cfg(debug_assertions)]
fn unfenced<'a>(task: &pipeline::Task, input: &'a Input) -> std::borrow::Cow<'a, Input> {
    match (input, task.live_job()) {
        (Input::Result { result, .. }, Some(live)) if std::env::var_os("DROVER_TEST_UNFENCED").is_some() => {
            std::borrow::Cow::Owned(Input::Result { job: live.id, result: result.clone() })
        }
        _ => std::borrow::Cow::Borrowed(input),
    }
}
