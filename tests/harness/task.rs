//! Follows and steers one task. Reads go through gRPC, and directives through the CLI.

use drover::v1::*;

use super::{Agent, Api, Cli, Output, Repo, eventually, wait::poll};

pub struct TaskHandle {
    pub id: String,
    pub(super) api: Api,
    pub(super) cli: Cli,
    pub(super) agent: Agent,
    pub(super) origin: Repo,
}

impl TaskHandle {
    pub async fn get(&self) -> Task {
        self.api.tasks().get_task(GetTaskRequest { id: self.id.clone() }).await.unwrap().into_inner()
    }

    /// Awaits a condition, through outages of the server too.
    pub async fn until(&self, what: &str, holds: impl Fn(&Task) -> bool) -> Task {
        poll(&format!("task {} {what}", self.id), async || {
            let answer = self.api.tasks().get_task(GetTaskRequest { id: self.id.clone() }).await;
            let task = answer.map_err(|status| status.to_string())?.into_inner();
            if holds(&task) { Ok(task) } else { Err(format!("{task:?}")) }
        })
        .await
    }

    pub async fn completes(&self) -> Task {
        self.settles(TaskState::Complete, "").await
    }

    /// Awaits a block with this code, and gives its message.
    pub async fn blocks(&self, code: &str) -> String {
        self.settles(TaskState::Blocked, code).await.reason.unwrap().message
    }

    pub async fn awaits_approval(&self) -> Task {
        self.settles(TaskState::Waiting, "AWAITING_APPROVAL").await
    }

    /// Awaits this reason for waiting, with these tasks in the way, and gives its message.
    pub async fn waits(&self, code: &str, others: &[&TaskHandle]) -> String {
        let holds =
            |task: &Task| task.reason_code() == code && task.waits_for.iter().eq(others.iter().map(|it| &it.id));
        self.until(&format!("waits with {code}"), holds).await.reason.unwrap().message
    }

    /// Awaits this reason for being queued, and gives its message.
    pub async fn queues(&self, code: &str) -> String {
        let holds = |task: &Task| task.state() == TaskState::Queued && task.reason_code() == code;
        self.until(&format!("is queued with {code}"), holds).await.reason.unwrap().message
    }

    async fn settles(&self, state: TaskState, code: &str) -> Task {
        let task = self.until("settles", Task::is_settled).await;
        if (task.state(), task.reason_code()) != (state, code) {
            let log = self.log().await;
            panic!(
                "expected {state:?} {code}, not {:?} {:?}\n{}",
                task.state(),
                task.reason,
                drover::text::cut(&log, 8000)
            );
        }
        task
    }

    /// Runs `drover COMMAND ID ARGS`.
    pub async fn drover(&self, command: &str, args: &[&str]) -> Output {
        self.cli.run(&[&[command, &self.id], args].concat()).await
    }

    /// Gives a directive, which must be accepted.
    pub async fn direct(&self, directive: &str, args: &[&str]) {
        self.drover(directive, args).await.ok();
    }

    /// Retries the task each time it blocks, until `holds`. On a busy machine, a short timeout can pass before a job
    /// has reached the step that it is meant to interrupt.
    pub async fn retries_until(&self, what: &str, holds: impl Fn(&Task) -> bool) -> Task {
        poll(what, async || {
            let task = self.until("settles", Task::is_settled).await;
            if holds(&task) {
                return Ok(task);
            }
            self.direct("retry", &[]).await;
            Err(format!("{task:?}"))
        })
        .await
    }

    /// Pauses a running task, and awaits the end of its job.
    pub async fn pause(&self) {
        self.direct("pause", &[]).await;
        eventually("its job stops", async || self.jobs().await.last().unwrap().outcome() == Outcome::Stopped).await;
    }

    pub async fn events(&self) -> Vec<Event> {
        let request = ListEventsRequest { task_id: self.id.clone(), page_size: 1000, ..Default::default() };
        self.api.tasks().list_events(request).await.unwrap().into_inner().events
    }

    pub async fn events_of(&self, kind: &str) -> Vec<Event> {
        self.events().await.into_iter().filter(|event| event.kind == kind).collect()
    }

    pub async fn jobs(&self) -> Vec<Job> {
        let request = ListJobsRequest { task_id: self.id.clone(), page_size: 1000, ..Default::default() };
        self.api.tasks().list_jobs(request).await.unwrap().into_inner().jobs
    }

    /// The phase of each job so far, joined by spaces.
    pub async fn route(&self) -> String {
        self.jobs().await.into_iter().map(|job| job.phase).collect::<Vec<_>>().join(" ")
    }

    /// The worker of each job so far.
    pub async fn workers(&self) -> Vec<String> {
        self.jobs().await.into_iter().map(|job| job.worker).collect()
    }

    pub async fn outcomes(&self, phase: &str) -> Vec<Outcome> {
        self.jobs().await.iter().filter(|job| job.phase == phase).map(Job::outcome).collect()
    }

    pub async fn log(&self) -> String {
        self.drover("logs", &[]).await.ok()
    }

    /// The artefact that the server holds, if any.
    pub async fn artefact(&self, name: &str) -> Option<String> {
        match self.api.tasks().get_artefact(GetArtefactRequest { task_id: self.id.clone(), name: name.into() }).await {
            Ok(artefact) => Some(String::from_utf8(artefact.into_inner().content).unwrap()),
            Err(status) if status.code() == tonic::Code::NotFound => None,
            Err(status) => panic!("{status}"),
        }
    }

    /// What each run of the scripted agent was given for this phase.
    pub fn prompts(&self, phase: &str) -> Vec<String> {
        self.agent.prompts(&self.id, phase)
    }

    /// Awaits completion, and reads a file from the branch on the remote.
    pub async fn delivers(&self, path: &str) -> String {
        self.origin.show(&self.completes().await.branch, path)
    }
}

/// The names of a task's phases that are in this state, joined by spaces.
pub fn phases_in(task: &Task, state: PhaseState) -> String {
    let phases = task.phases.iter().filter(|phase| phase.state() == state);
    phases.map(|phase| phase.name.as_str()).collect::<Vec<_>>().join(" ")
}
