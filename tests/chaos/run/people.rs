//! What people do during a run: submit, steer, follow and push. The ledger keeps what they were told.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    path::PathBuf,
};

use drover::v1::{project_service_client::ProjectServiceClient, *};
use tonic::Status;

use super::{
    checker::{Directive, Ledger, Push},
    client::Client,
    forge::{self, RemoteForge},
    plan::Verb,
};
use crate::harness::{Repo, Scratch, found};

/// Every job fetches every branch, so one repository for all would measure git.
const TASKS_PER_PROJECT: usize = 50;
/// The blocks that the run's own faults can bring about. A task that is blocked otherwise, or too often, is stuck.
const EXPECTED_BLOCKS: [&str; 4] = ["TRIES_SPENT", "CHECKS_FAILED", "BRANCH_MOVED", "RACE_FAILED"];
/// A dependency was cancelled; or it was restarted, and the work of its two rounds conflicts.
const BLOCKS_BY_OTHERS: [&str; 2] = ["DEPENDENCY_CANCELLED", "DELIVERY_UNUSABLE"];
const MOST_RETRIES: usize = 3;
/// The check of every project, as `check.sh` in its repository.
pub const CHECK: &str =
    "[ ! -e broken ] || exit 1\nfor part in uses-*.sh; do [ ! -e $part ] || sh $part || exit 1; done\n";

pub struct People {
    pub client: Client,
    pub ledger: RefCell<Ledger>,
    pub remotes: HashMap<String, PathBuf>,
    settings: String,
    requests: Cell<usize>,
    retries: RefCell<HashMap<String, usize>>,
}

impl People {
    pub async fn new(scratch: &Scratch, client: Client, tasks: usize, seed: &Repo, forge: &RemoteForge) -> Self {
        let (script, records) = (scratch.file("agent.sh", include_str!("agent.sh")), scratch.path("records"));
        let settings = format!(
            "approve_plan = true
             checks = ['sh {script:?} {records:?} check']
             agent.command = ['sh', {script:?}, {records:?}]
             limits.retry_backoff = '10ms'"
        );
        let create = async |name: String, repo: String, settings: String| {
            let request = CreateProjectRequest { name, repo, settings };
            ProjectServiceClient::new(client.connection()).create_project(request).await.unwrap();
        };
        let mut remotes = HashMap::new();
        for number in 0..=tasks / TASKS_PER_PROJECT {
            let (name, repo) = (format!("project-{number}"), scratch.arg(&format!("remote-{number}.git")));
            seed.git(&["clone", "--bare", "--config", "core.logAllRefUpdates=always", ".", &repo]);
            remotes.insert(name.clone(), PathBuf::from(&repo));
            create(name, repo, settings.clone()).await;
        }
        create(forge::PROJECT.into(), forge.git_url.clone(), format!("{settings}\n{}", forge.settings)).await;
        Self {
            client,
            ledger: RefCell::default(),
            remotes,
            settings,
            requests: Cell::new(0),
            retries: RefCell::default(),
        }
    }

    fn request_id(&self) -> String {
        format!("request-{:06}", self.requests.replace(self.requests.get() + 1))
    }

    pub async fn submit(&self, manner: &str, quick: bool, is_dependant: bool, race: u32) -> String {
        let earlier = self.ledger.borrow().tasks.last().filter(|_| is_dependant).map(|(id, _)| id.clone());
        let request = CreateTaskRequest {
            project: format!("project-{}", self.ledger.borrow().tasks.len() / TASKS_PER_PROJECT),
            title: format!("Work in this manner: {manner}"),
            request_id: self.request_id(),
            quick,
            race,
            after: Vec::from_iter(earlier.clone()),
            ..Default::default()
        };
        let id = self.client.call(async |mut api| api.create_task(request.clone()).await).await.unwrap().id;
        let mut ledger = self.ledger.borrow_mut();
        ledger.tasks.push((id.clone(), request.request_id));
        ledger.after.extend(earlier.map(|earlier| (id.clone(), earlier)));
        id
    }

    pub async fn submit_to_forge(&self) {
        let (project, title) = (forge::PROJECT.into(), "Work in this manner: plain".into());
        let request =
            CreateTaskRequest { project, title, request_id: self.request_id(), quick: true, ..Default::default() };
        let id = self.client.call(async |mut api| api.create_task(request.clone()).await).await.unwrap().id;
        self.ledger.borrow_mut().forge_tasks.push((id, request.request_id));
    }

    /// Gives the project of the newest tasks another check command and another cap on running jobs.
    pub async fn change_settings(&self, target: usize) {
        let name = format!("project-{}", self.ledger.borrow().tasks.len().saturating_sub(1) / TASKS_PER_PROJECT);
        let settings = self.settings.replace(" check'", &format!(" check {target}'"));
        let settings = format!("{settings}\nlimits.running_jobs = {}", 8 + target % 8);
        let request = UpdateProjectRequest { name, settings: Some(settings), ..Default::default() };
        let update =
            async |_| ProjectServiceClient::new(self.client.connection()).update_project(request.clone()).await;
        self.client.call(update).await.unwrap();
    }

    /// Picks a task or a candidate that is under way, or else the first.
    pub async fn pick_task(&self, target: usize) -> String {
        let tasks = self.client.tasks(&[TaskState::Queued, TaskState::Running]).await;
        let candidates = tasks.iter().flat_map(|task| &task.race).flat_map(|race| &race.candidates);
        let ids = Vec::from_iter(tasks.iter().map(|task| &task.id).chain(candidates.map(|it| &it.task_id)));
        ids.get(target % ids.len().max(1)).map_or("1".into(), |id| id.to_string())
    }

    /// The request's id is its text too, by which the checker knows it in events and prompts.
    pub async fn direct(&self, task: &str, verb: Verb, repeat: bool) {
        let text = self.request_id();
        let answer = self.send(task, verb, &text).await.map_err(|status| drover::client::reason(&status));
        let mut answers = vec![answer];
        if repeat {
            answers.push(self.send(task, verb, &text).await.map_err(|status| drover::client::reason(&status)));
        }
        let directive = Directive { task: task.into(), verb: verb.to_string(), text, answers };
        self.ledger.borrow_mut().directives.push(directive);
    }

    async fn send(&self, task: &str, verb: Verb, text: &str) -> Result<Task, Status> {
        let call = self.client.call(async |mut api| {
            let (id, request_id, text) = (task.to_owned(), text.to_owned(), text.to_owned());
            match verb {
                Verb::Approve => {
                    api.approve_task(ApproveTaskRequest { id, request_id, text, ..Default::default() }).await
                }
                Verb::Reply => api.reply_task(ReplyTaskRequest { id, request_id, text, ..Default::default() }).await,
                Verb::ReplyNow => {
                    api.reply_task(ReplyTaskRequest { id, request_id, text, now: true, ..Default::default() }).await
                }
                Verb::Retry => api.retry_task(RetryTaskRequest { id, request_id, text, ..Default::default() }).await,
                Verb::Refine => api.refine_task(RefineTaskRequest { id, request_id, text, ..Default::default() }).await,
                Verb::Replan => api.replan_task(ReplanTaskRequest { id, request_id, text, ..Default::default() }).await,
                Verb::Restart => {
                    api.restart_task(RestartTaskRequest { id, request_id, text, ..Default::default() }).await
                }
                Verb::Pause => api.pause_task(PauseTaskRequest { id, request_id, text, ..Default::default() }).await,
                Verb::Resume => api.resume_task(ResumeTaskRequest { id, request_id, text, ..Default::default() }).await,
                Verb::Cancel => api.cancel_task(CancelTaskRequest { id, request_id, text, ..Default::default() }).await,
                Verb::Proceed => {
                    api.proceed_task(ProceedTaskRequest { id, request_id, text, ..Default::default() }).await
                }
            }
        });
        call.await
    }

    pub async fn unfinished(&self) -> Vec<Task> {
        use TaskState::{Blocked, Paused, Queued, Running, Waiting};
        self.client.tasks(&[Queued, Running, Waiting, Blocked, Paused]).await
    }

    /// Does what the task waits for a person to do. Any other must get on by itself.
    pub async fn attend(&self, task: &Task) {
        let verb = match task.state() {
            TaskState::Waiting if task.reason_code() == "AWAITING_APPROVAL" => Verb::Approve,
            TaskState::Blocked if BLOCKS_BY_OTHERS.contains(&task.reason_code()) => Verb::Proceed,
            TaskState::Paused => Verb::Resume,
            TaskState::Blocked if EXPECTED_BLOCKS.contains(&task.reason_code()) => {
                let retries = *self.retries.borrow_mut().entry(task.id.clone()).and_modify(|n| *n += 1).or_insert(1);
                if retries > MOST_RETRIES {
                    return;
                }
                Verb::Retry
            }
            _ => return,
        };
        self.direct(&task.id, verb, false).await;
    }

    /// Commits to the branch of a task that is under way, or else to a base.
    pub async fn push(&self, target: usize) {
        let mut tasks = self.unfinished().await;
        tasks.retain(|task| !task.branch.is_empty() && task.project != forge::PROJECT);
        let (project, branch) = match tasks.get(target % tasks.len().max(1)) {
            Some(task) => (task.project.as_str(), task.branch.as_str()),
            None => ("project-0", "main"),
        };
        let remote = git2::Repository::open_bare(&self.remotes[project]).unwrap();
        let (reference, file) = (format!("refs/heads/{branch}"), self.request_id());
        let person = git2::Signature::now("Tester", "tester@example.invalid").unwrap();
        let tip = || remote.find_reference(&reference).or_else(|_| remote.head())?.peel_to_commit();
        let push = |parent: git2::Commit| {
            let mut tree = remote.treebuilder(Some(&parent.tree()?))?;
            tree.insert(&file, remote.blob(b"A person's work\n")?, 0o100_644)?;
            let commit =
                remote.commit(None, &person, &person, "Help", &remote.find_tree(tree.write()?)?, &[&parent])?;
            // Like a push, it holds the branch's lock and refuses if the branch has moved.
            let mut update = remote.transaction()?;
            update.lock_ref(&reference)?;
            if tip()?.id() != parent.id() {
                return Err(git2::Error::from_str("the branch has moved"));
            }
            update.set_target(&reference, commit, Some(&person), "push")?;
            update.commit().map(|()| commit)
        };
        let commit = found("a person's push lands", async || tip().and_then(push).ok()).await;
        let push = Push { project: project.into(), branch: branch.into(), commit: commit.to_string() };
        self.ledger.borrow_mut().pushes.push(push);
    }
}
