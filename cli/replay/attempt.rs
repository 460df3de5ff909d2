//! Runs one configuration on one task, and scores its work with the tests that the agent never saw.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use drover::{
    convert,
    directive::{Directive, Verb},
    files,
    v1::{CreateProjectRequest, CreateTaskRequest, Job, ListEventsRequest, ListJobsRequest, Task, TaskState, Usage},
};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use tonic::Code;

use super::{INTERRUPTED, Replay, config::Config, records, tasks::PastTask};
use crate::{
    api::{Api, all_pages, call, new_request_id},
    local::shared::SystemHandle,
    output::{self, format},
    repo::history::PastCommit,
};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The record of the task that was last started.
const LAST_STARTED: &str = "last-started";
const ANSWER: &str = "Nobody can answer questions about this task. Decide for yourself, and go on.";

/// The reasons for which a task may stay queued for hours.
const LONG_WAITS: [&str; 3] = ["AGENT_LIMITED", "BACKOFF", "NO_WORKER"];

/// The reasons for blocking that count against a configuration. Any other reason is a fault of the machine.
const FAULTS_OF_CONFIG: [&str; 10] = [
    "OPEN_QUESTIONS",
    "NO_CHANGE",
    "TRIES_SPENT",
    "CHECKS_FAILED",
    "REVIEW_UNMET",
    "RACE_FAILED",
    "PROTECTED_PATH",
    "BUDGET_SPENT",
    "PROJECT_BUDGET_SPENT",
    "JOBS_SPENT",
];

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Score {
    Solved,
    /// The pipeline accepted work that fails the commit's tests.
    Wrong,
    /// The pipeline would have delivered nothing.
    Blocked,
    Flaky,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Attempt {
    pub task_id: String,
    pub score: Score,
    /// Why the task is not solved, or "".
    pub reason: String,
    /// Absent unless every agent's job reported its cost.
    pub cost_usd: Option<f64>,
    /// The time that the task's jobs took, which leaves out any pause.
    pub seconds: f64,
}

impl Replay<'_> {
    pub fn attempt_key(&self, past: &PastTask, config: &Config) -> String {
        records::key(&[&past.commit.id, &self.checker.key(), &config.text, &past.title, &past.body])
    }

    /// Pauses the task that was last started, so that it spends nothing unless a replay asks for it again.
    pub async fn pause_last_started(&self, api: &Api) -> Result<()> {
        let Some(id) = self.records.get::<String>(LAST_STARTED)? else { return Ok(()) };
        let pause = async {
            if !api.task(&id).await?.is_settled() {
                api.direct(&id, Directive::new(Verb::Pause), new_request_id()).await?;
            }
            Ok::<_, crate::api::ApiError>(())
        };
        match pause.await {
            Err(error) if ![Code::NotFound, Code::FailedPrecondition].contains(&error.code) => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub async fn attempt(
        &mut self,
        api: &Api,
        system: &SystemHandle,
        past: &PastTask,
        config: &Config,
    ) -> Result<Attempt> {
        let key = self.attempt_key(past, config);
        let task = self.start(api, &key, past, config).await?;
        let task = tokio::select! {
            task = follow(api, &task.id) => task?,
            error = system.failure() => return Err(error),
            () = self.interrupts.next() => bail!(INTERRUPTED),
        };
        let jobs = jobs_of(api, &task).await?;
        let (score, reason) = match task.state() {
            TaskState::Complete => self.score(api, &task, past).await?,
            _ if has_given_up(&task, &jobs) => (Score::Blocked, task.reason.clone().unwrap_or_default().summary),
            _ => bail!("task {} cannot go on: {}", task.id, task.reason.unwrap_or_default().summary),
        };
        let times = jobs.iter().filter_map(|job| {
            let (start, end) = (convert::from_timestamp(job.start_time?)?, convert::from_timestamp(job.end_time?)?);
            Some(end.duration_since(start).as_secs_f64())
        });
        let cost_usd = task.cost_usd.filter(|_| task.jobs_without_cost == 0);
        let attempt = Attempt { task_id: task.id.clone(), score, reason, cost_usd, seconds: times.sum() };
        self.records.put(&key, &attempt)?;
        if let Err(error) = self.clean_up(api, &key, &task).await {
            output::warning(&format!("cannot remove the files of task {}: {error:#}", task.id));
        }
        Ok(attempt)
    }

    /// Submits the task, or continues it if an earlier replay did.
    async fn start(&self, api: &Api, key: &str, past: &PastTask, config: &Config) -> Result<Task> {
        let (project, repo) = (project_name(key), self.repository(key));
        self.history.extract(&repo, &past.commit.parent, None)?;
        let (repo, settings) = (repo.to_string_lossy().into(), config.text.clone());
        match call!(api.projects.create_project(CreateProjectRequest { name: project.clone(), repo, settings })).await {
            Err(error) if error.code != Code::AlreadyExists => return Err(error).context(config.name.clone()),
            _ => {}
        }
        let (title, body) = (past.title.clone(), past.body.clone());
        let request = CreateTaskRequest { project, title, body, request_id: key.into(), ..Default::default() };
        let task = api.task(&call!(api.tasks.create_task(request)).await?.id).await?;
        self.records.put(LAST_STARTED, &task.id)?;
        let may_retry = !has_given_up(&task, &jobs_of(api, &task).await?);
        Ok(api.continue_task(task, may_retry).await?)
    }

    fn repository(&self, key: &str) -> PathBuf {
        self.data.join(format!("repositories/{key}.git"))
    }

    /// Frees the disk that a scored attempt used. The server keeps the task's log and diff.
    async fn clean_up(&self, api: &Api, key: &str, task: &Task) -> Result<()> {
        if !task.state().has_ended() {
            api.direct(&task.id, Directive::new(Verb::Cancel), new_request_id()).await?;
        }
        self.data.await_release(task).await;
        self.data.remove_project_caches(&project_name(key))?;
        Ok(files::remove(&self.repository(key))?)
    }

    async fn score(&self, api: &Api, task: &Task, past: &PastTask) -> Result<(Score, String)> {
        let mut pack = tempfile::tempfile_in(self.data.path())?;
        let work = api.download_work(task, 0, false, &mut pack).await?;
        work.checkpoint.with_context(|| format!("the server no longer has the work of task {}", task.id))?;
        self.history.add_work(pack)?;
        let PastCommit { id: answer, parent, .. } = &past.commit;
        let check = async |own_tests: &[String]| {
            self.checker.run(parent, &self.history.with_tests_of(&work.commit, answer, own_tests)?).await
        };
        let mut checked = check(&[]).await?;
        if checked.failure.is_some() {
            // A build file may list the agent's new tests, and then the build fails without them.
            let own_tests = self.history.added_tests(parent, &work.commit)?;
            if !own_tests.is_empty() {
                checked = check(&own_tests).await?;
            }
        }
        let (passed, required) = (checked.tests.map_or(0, |tests| tests.passed), past.proof.tests);
        Ok(match checked.failure {
            Some(failure) if checked.is_refused => bail!("cannot score task {}: {failure}", task.id),
            Some(failure) => (Score::Wrong, failure),
            None if passed < required => (Score::Wrong, format!("Only {passed} of at least {required} tests passed.")),
            None if checked.is_flaky => (Score::Flaky, "A check failed, and then passed.".into()),
            None => (Score::Solved, String::new()),
        })
    }
}

/// A project of its own gives an attempt its own clone, which holds no later commit and no other attempt's work.
fn project_name(key: &str) -> String {
    format!("replay-{key}")
}

/// Returns the jobs of the task and of all its candidates, each task's in order.
async fn jobs_of(api: &Api, task: &Task) -> Result<Vec<Job>> {
    let request = ListEventsRequest { task_id: task.id.clone(), ..Default::default() };
    let events = all_pages!(api.tasks.list_events(request).events);
    let races = events.iter().filter(|event| event.kind == "race_started").filter_map(|it| it.details.get("tasks"));
    let mut jobs = Vec::new();
    for id in races.flat_map(|tasks| tasks.split(", ")).chain([task.id.as_str()]) {
        jobs.extend(all_pages!(api.tasks.list_jobs(ListJobsRequest { task_id: id.into(), ..Default::default() }).jobs));
    }
    Ok(jobs)
}

/// Whether the configuration is to blame for a blocked task. It is not if a last try never reached a model.
fn has_given_up(task: &Task, jobs: &[Job]) -> bool {
    let had_no_model =
        |id: &str| jobs.iter().rfind(|job| job.task_id == id).is_some_and(|job| job.usage == Some(Usage::NO_MODEL));
    match task.reason_code() {
        "TRIES_SPENT" if had_no_model(&task.id) => false,
        "RACE_FAILED" if task.race.iter().flat_map(|race| &race.candidates).any(|it| had_no_model(&it.task_id)) => {
            false
        }
        code => FAULTS_OF_CONFIG.contains(&code),
    }
}

/// Returns once the task can go no further. Its first questions get an answer that tells the agent nothing.
async fn follow(api: &Api, id: &str) -> Result<Task> {
    let (mut has_answered, mut shown_waits) = (false, BTreeSet::new());
    loop {
        let task = api.task(id).await?;
        if task.reason_code() == "OPEN_QUESTIONS" && !std::mem::replace(&mut has_answered, true) {
            // The request's id is fixed, so that a resumed replay does not answer a second time.
            let reply = Directive { text: ANSWER.into(), ..Directive::new(Verb::Reply) };
            api.direct(id, reply, format!("replay-answer-{id}")).await?;
        } else if task.is_settled() || task.reason_code() == "AGENT_UNAVAILABLE" {
            return Ok(task);
        } else if let Some(reason) = task.reason.filter(|reason| LONG_WAITS.contains(&reason.code.as_str()))
            && shown_waits.insert(reason.code)
        {
            output::raw_note(&format!("waiting ({}) ", format::one_line(&reason.summary)));
        }
        sleep(POLL_INTERVAL).await;
    }
}
