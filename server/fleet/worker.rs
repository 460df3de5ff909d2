//! One connected worker: what it holds, and what it must be told when a task changes.

use std::{collections::HashMap, time::Instant};

use drover::v1::{self, work_response::Message};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::server::{
    model::{JobRef, TaskId},
    store::{Registration, TaskSyncState},
};

/// The messages are boxed, because a channel allocates room for 32 at a time and a lease is large.
pub type Outgoing = mpsc::Sender<Box<Message>>;

pub struct ConnectedWorker {
    pub session: i64,
    pub description: v1::Worker,
    pub tasks_dir: String,
    /// After this time, the worker has missed its heartbeats and gets no new job, since its stream may be half open.
    pub trusted_until: Instant,
    /// Slots that claims in flight have taken.
    pub reserved: usize,
    pub jobs: HashMap<TaskId, HeldJob>,
    /// The jobs that the worker's last heartbeat named.
    pub renewed: Vec<JobRef>,
    pub worktrees: HashMap<TaskId, Worktree>,
    outgoing: Outgoing,
    ended: CancellationToken,
}

pub struct HeldJob {
    pub job: v1::JobRef,
    pub project: String,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Running,
    ToldToStop,
    /// The job's result is being stored, so the job must not be revoked when the task shows that it has ended.
    Reported,
}

#[derive(Default)]
pub struct Worktree {
    /// The task's newest job when this worker last had it, if that is known.
    pub last_job: Option<i32>,
    /// The `TaskSyncState::jobs_at_replan` of the last replan for which the worker was told to clear its artefacts.
    pub cleared_for: i32,
}

impl ConnectedWorker {
    pub fn new(registration: Registration, tasks_dir: String, outgoing: Outgoing, ended: CancellationToken) -> Self {
        let Registration { session, worker } = registration;
        Self {
            session,
            description: worker,
            renewed: Vec::new(),
            tasks_dir,
            trusted_until: Instant::now(),
            reserved: 0,
            jobs: HashMap::new(),
            worktrees: HashMap::new(),
            outgoing,
            ended,
        }
    }

    pub fn free_slots(&self) -> usize {
        let free = (self.description.slots as usize).saturating_sub(self.jobs.len() + self.reserved);
        if free > 0 && Instant::now() < self.trusted_until { free } else { 0 }
    }

    /// Frees the slot of a job whose result is being stored, so that the same transaction can fill it.
    pub fn free_reported_slot(&mut self, task: TaskId) {
        if self.jobs.get(&task).is_some_and(|held| held.stage == Stage::Reported) {
            self.jobs.remove(&task);
        }
    }

    /// Frees a job's slot once its result is stored, or could not be stored yet and should not block other tasks.
    pub fn release(&mut self, task: TaskId, job: &v1::JobRef) {
        if self.jobs.get(&task).is_some_and(|held| held.job == *job) {
            self.jobs.remove(&task);
        }
    }

    pub fn hold(&mut self, task: TaskId, job: v1::JobRef, project: String) {
        let newer_is_held = self.jobs.get(&task).is_some_and(|held| held.job.number > job.number);
        if !newer_is_held {
            self.worktrees.entry(task).or_default().last_job = Some(job.number);
            self.jobs.insert(task, HeldJob { job, project, stage: Stage::Running });
        }
    }

    /// Disconnects a worker that does not read its stream. The worker is reconciled with the store when it reconnects.
    pub fn send(&self, message: Message) {
        if self.outgoing.try_send(Box::new(message)).is_err() {
            self.end();
        }
    }

    pub fn end(&self) {
        self.ended.cancel();
    }

    pub fn registration(&self) -> Registration {
        Registration {
            session: self.session,
            worker: v1::Worker { job_count: self.jobs.len() as i32, ..self.description.clone() },
        }
    }

    /// Sends the worker the messages that follow from `state`, which may be older than the job that the worker holds.
    /// Returns whether the worker still has the task's worktree.
    pub fn reconcile(&mut self, state: TaskSyncState) -> bool {
        let task = TaskId(state.task);
        let Some(worktree) = self.worktrees.get_mut(&task) else { return false };
        let last_job = *worktree.last_job.get_or_insert(state.jobs);
        if state.jobs < last_job {
            return true;
        }
        let is_stale = last_job <= state.jobs_at_replan && worktree.cleared_for < state.jobs_at_replan;
        if is_stale {
            worktree.cleared_for = state.jobs_at_replan;
        }
        self.reconcile_job(task, state);
        if is_stale {
            self.send(Message::ClearArtefacts(task.to_string()));
        }
        if state.has_ended {
            self.worktrees.remove(&task);
            self.send(Message::Release(task.to_string()));
        }
        !state.has_ended
    }

    fn reconcile_job(&mut self, task: TaskId, state: TaskSyncState) {
        let Some(held) = self.jobs.get_mut(&task).filter(|held| held.stage != Stage::Reported) else { return };
        let job = held.job.clone();
        match state.job_stopping.filter(|_| state.jobs == job.number) {
            None => {
                self.jobs.remove(&task);
                self.send(Message::Revoke(job));
            }
            Some(true) if held.stage == Stage::Running => {
                held.stage = Stage::ToldToStop;
                self.send(Message::Stop(job));
            }
            Some(_) => {}
        }
    }
}
