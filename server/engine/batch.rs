//! One transaction: gathers the facts for each command, lets the pipeline decide, and commits all the decisions.

use std::{collections::HashMap, sync::Arc};

use jiff::{Timestamp, tz::TimeZone};

use super::{Applied, Command, EngineError, Outcome, caps::Caps, secrets};
use crate::{
    pipeline::{self, Artefacts, Decision, Effect, Facts, Input, ProjectFacts, Refusal, Submission, TaskId},
    projects::{Project, Projects},
    store::{Answer, Locked, Store, StoreError, Transaction, Writes},
    view,
};

struct Batch<'a> {
    transaction: Transaction,
    projects: &'a Projects,
    now: Timestamp,
    known: HashMap<String, (Arc<Project>, ProjectFacts)>,
    answers: HashMap<(TaskId, String), Answer>,
    caps: Caps,
    writes: Writes,
}

pub(super) async fn commit(
    store: &Store,
    projects: &Projects,
    commands: &[Command],
) -> Result<Vec<Outcome>, StoreError> {
    let (mut waited, mut claimed, mut requests, mut creations) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for command in commands {
        match command {
            Command::Create(_) => creations += 1,
            Command::Apply { task, input: Input::Claim(_), .. } => claimed.push(task.0),
            Command::Apply { task, request_id, .. } => {
                waited.push(task.0);
                requests.extend((!request_id.is_empty()).then_some((*task, request_id.as_str())));
            }
        }
    }

    let transaction = store.begin().await?;
    let mut locked = transaction.lock(&waited, &claimed).await?;
    let answers = transaction.answers(&requests).await?;
    let mut new_ids = transaction.new_task_ids(creations).await?.into_iter();
    let mut batch = Batch {
        transaction,
        projects,
        now: Timestamp::now(),
        known: HashMap::new(),
        caps: Caps::default(),
        answers,
        writes: Writes::default(),
    };

    let mut outcomes = Vec::with_capacity(commands.len());
    for command in commands {
        let outcome = match command {
            Command::Create(submission) => batch.create(new_ids.next().unwrap_or_default(), submission).await,
            Command::Apply { task, input, request_id } => match locked.remove(task) {
                Some(locked) => batch.apply(locked, input, request_id).await,
                None if matches!(input, Input::Claim(_)) => Err(Refusal::NotClaimable.into()),
                None => Err(EngineError::NoTask(*task)),
            },
        };
        if let Err(EngineError::Store(error)) = outcome {
            return Err(error);
        }
        outcomes.push(outcome);
    }
    batch.transaction.commit(&batch.writes).await?;
    Ok(outcomes)
}

impl Batch<'_> {
    async fn create(&mut self, id: TaskId, submission: &Submission) -> Outcome {
        let (project, project_facts) = self.project(&submission.project, None).await?;
        let none = Artefacts::new();
        let decision = pipeline::submit(id, submission, self.facts(&project, project_facts, &submission.body, &none));
        Ok(self.keep(decision, Some(&submission.body)))
    }

    async fn apply(&mut self, locked: Locked, input: &Input, request_id: &str) -> Outcome {
        let id = locked.task.id;
        #[cfg(debug_assertions)]
        let input = &*unfenced(&locked.task, input);
        let directive = match input {
            Input::Directive { directive, .. } if !request_id.is_empty() => Some(directive.verb.to_string()),
            _ => None,
        };
        if let Some(first) = directive.as_ref().and_then(|_| self.answers.remove(&(id, request_id.to_owned()))) {
            if directive.as_ref() != Some(&first.directive) {
                return Err(EngineError::RequestReused(first.directive));
            }
            return Ok(Applied {
                task: Arc::new(locked.task),
                lease: None,
                first_answer: Some(Box::new(first.outcome?)),
            });
        }

        let Locked { task, body, artefacts, project_version } = &locked;
        let (project, project_facts) = self.project(&task.project, Some(*project_version)).await?;
        let mut facts = self.facts(&project, project_facts, body, artefacts);
        if let Some(issue) = task.issue.as_ref().filter(|_| task.has_ended()) {
            facts.issue_is_taken = self.transaction.issue_has_live_task(&task.project, issue.number).await?;
        }
        let is_claim = matches!(input, Input::Claim(_));
        if is_claim {
            self.caps.count(&self.transaction, &project, &mut facts.project).await?;
        }
        let masked = secrets::mask(input, &project.masker);
        let decided = pipeline::decide(task, masked.as_ref().unwrap_or(input), facts);
        if is_claim && let Ok(decision) = &decided {
            self.caps.note_claim(task, &decision.task);
        }
        if let Some(directive) = directive {
            let outcome = decided.as_ref().map(|decision| view::task(&decision.task)).map_err(Refusal::clone);
            self.writes.remember(id, request_id, Answer { directive, outcome });
        }
        Ok(self.keep(decided?, None))
    }

    fn facts<'f>(
        &self,
        project: &'f Project,
        facts: ProjectFacts,
        body: &'f str,
        artefacts: &'f Artefacts,
    ) -> Facts<'f> {
        Facts {
            now: self.now,
            repo: &project.record.repo,
            settings: &project.settings,
            body,
            artefacts,
            project: facts,
            issue_is_taken: false,
        }
    }

    fn keep(&mut self, decision: Decision, body: Option<&str>) -> Applied {
        for event in &decision.events {
            let _span = tracing::info_span!("decide", task = decision.task.id.0, job = event.job).entered();
            tracing::info!(kind = event.kind, "{}", event.message.lines().next().unwrap_or_default());
        }
        let lease = decision.effects.iter().find_map(|effect| match effect {
            Effect::StartJob(start) => Some(start.lease.clone()),
            _ => None,
        });
        let applied = Applied { task: Arc::new(decision.task.clone()), lease, first_answer: None };
        self.writes.add(decision, body);
        applied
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
        let today = self.now.to_zoned_datetime(TimeZone::UTC).date();
        let midnight =
            |day: jiff::civil::Date| day.to_zoned_datetime(TimeZone::UTC).map_or(self.now, |start| start.timestamp());
        if project.settings.limits.day_usd.is_some() {
            facts.day_usd = self.transaction.project_spend(name, midnight(today)).await?;
        }
        if project.settings.limits.month_usd.is_some() {
            facts.month_usd = self.transaction.project_spend(name, midnight(today.first_of_month())).await?;
        }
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
