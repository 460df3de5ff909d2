//! Gives a task's work to a person, and takes it back.

use std::time::Duration;

use drover::{
    directive::{Directive, Verb},
    limits, v1,
};
use jiff::{SignedDuration, Timestamp};
use tokio_stream::StreamExt;
use tonic::{Request, Response, Streaming};

use super::{
    Api, ApiError, Caller, RpcResult, auth, checkpoints, input,
    streams::{self, Stream},
};
use crate::server::{
    engine::{self, EngineError},
    model::{Checkpoint, CommitId, Conversation, EarlierRound, Race, Task},
    pipeline::{HandBackOffer, Input},
};

/// How long after a job was revoked a download waits for its last work. Its worker may be gone.
const REVOKED_JOB_WAIT: SignedDuration = SignedDuration::from_secs(20);
/// A job that does not stop loses its lease long before this.
const LONGEST_WAIT: Duration = Duration::from_mins(15);
const LOOK_EVERY: Duration = Duration::from_secs(1);

impl Api {
    pub(super) async fn send_work(
        &self,
        request: Request<v1::DownloadWorkRequest>,
    ) -> RpcResult<Stream<v1::DownloadWorkResponse>> {
        let (caller, set_subject) = auth::audited(&request)?;
        let v1::DownloadWorkRequest { task_id, round, conversation: of_conversation } = request.into_inner();
        set_subject(&format!("task {task_id}"));
        let round_of = |task: &Task| if round == 0 { task.round } else { round };
        let is_saving = |task: &Task| {
            let is_recent = |time| Timestamp::now().duration_since(time) < REVOKED_JOB_WAIT;
            task.revoked_job.is_some_and(|job| job.round == round_of(task) && is_recent(job.time))
        };
        let mut task = self.task_once(&caller, &task_id, |task| !is_saving(task)).await?;
        if let Some(candidate) = work_of(&task, round_of(&task))?.candidate {
            task = self.task_once(&caller, &candidate.to_string(), |task| !is_saving(task)).await?;
        }
        let EarlierRound { round, branch, base, commit, checkpoint, .. } = work_of(&task, round_of(&task))?;
        let conversation = task.conversation_to_open().filter(|_| round == task.round);
        let upload = match of_conversation {
            true => conversation.map(|it| it.transcript.clone()),
            false => checkpoint.as_ref().map(|it| it.pack.clone()),
        };
        let (store, id) = (self.services.store.clone(), task.id);
        let project = store.project(&task.project).await?.ok_or(EngineError::NoProject(task.project.clone()))?;
        let of_project = || self.services.projects.get(&task.project)?.settings.base.clone();
        let work = v1::Work {
            round,
            repo: project.repo,
            base: Some(base).filter(|base| !base.is_empty()).or_else(of_project).unwrap_or_default(),
            branch,
            commit: CommitId::or_empty(commit.as_ref()),
            checkpoint: checkpoint.as_ref().map(Checkpoint::to_proto),
            conversation: conversation.map(Conversation::to_proto),
        };
        Ok(Response::new(streams::produce(&self.services, &caller, move |out| async move {
            out.send(v1::DownloadWorkResponse { work: Some(work), data: Vec::new() }).await;
            let Some(upload) = upload else { return Ok(()) };
            checkpoints::send_parts(&store, id, &upload, &out, |data| v1::DownloadWorkResponse { work: None, data })
                .await
        })?))
    }

    pub(super) async fn take_over(&self, request: Request<v1::TakeOverTaskRequest>) -> RpcResult<v1::Task> {
        let (caller, set_subject) = auth::audited(&request)?;
        let id = request.into_inner().id;
        set_subject(&format!("task {id}"));
        let task = self.task(&caller, &id).await?;
        let directive = Directive { text: "taken over by hand".into(), ..Directive::new(Verb::Pause) };
        let pause = engine::Request::Directive { directive, author: caller.token.name.clone(), request_id: "".into() };
        match self.services.engine.apply(task.id, pause).await {
            // A task that cannot be paused is not active.
            Ok(_) | Err(EngineError::Refused(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let has_stopped = |task: &Task| !task.paused || (task.live_job().is_none() && !task.has_running_candidate());
        self.whole(Ok(self.task_once(&caller, &id, has_stopped).await?)).await
    }

    pub(super) async fn hand_back(&self, request: Request<Streaming<v1::HandBackTaskRequest>>) -> RpcResult<v1::Task> {
        let (caller, set_subject) = auth::audited(&request)?;
        let mut parts = request.into_inner();
        let first = parts.message().await?.ok_or_else(|| checkpoints::invalid("it is empty"))?;
        set_subject(&format!("task {}", first.id));
        let task = self.task(&caller, &first.id).await?.id;
        let offer = HandBackOffer {
            author: caller.token.name.clone(),
            text: input::document("the text", first.text.trim(), limits::REPLY)?,
            round: first.round,
            replaces: first.replaces,
            settles_replies: first.settles_replies,
            checkpoint: checkpoints::checkpoint(first.checkpoint.unwrap_or_default())?,
        };
        let rest = parts.map(|part| part.map(|part| part.data));
        let stored = checkpoints::store_parts(&self.services.store, task, &offer.checkpoint.pack, first.data, rest);
        caller.ended.run_until_cancelled(stored).await.ok_or(ApiError::TokenInvalid)??;
        let applied = self.services.engine.apply(task, Input::HandBack(Box::new(offer))).await?;
        self.whole(Ok((*applied.task).clone())).await
    }

    /// Returns the task as soon as `holds`.
    async fn task_once(&self, caller: &Caller, id: &str, holds: impl Fn(&Task) -> bool) -> Result<Task, ApiError> {
        let (_permit, began) = (caller.open_stream()?, tokio::time::Instant::now());
        let mut follower = self.services.runtime.wakeups.follow(Some(input::task_id(id)?));
        while began.elapsed() < LONGEST_WAIT {
            let task = self.task(caller, id).await?;
            if holds(&task) {
                return Ok(task);
            }
            tokio::select! {
                _ = tokio::time::timeout(LOOK_EVERY, follower.next()) => {}
                () = self.services.runtime.stopping.cancelled() => return Err(ApiError::Stopping),
            }
        }
        Err(ApiError::TimedOut(id.into()))
    }
}

fn work_of(task: &Task, round: i32) -> Result<EarlierRound, ApiError> {
    let (id, work) = (task.id, &task.work);
    if !(1..=task.round).contains(&round) {
        return Err(ApiError::NotFound(format!("task {id} has no round {round}; its newest is {}", task.round)));
    }
    // An earlier release removed a checkpoint without saying so.
    let is_kept = !work.has_expired && (task.commit().is_none() || work.checkpoint.is_some());
    let current = (round == task.round && is_kept).then(|| EarlierRound {
        round,
        branch: work.branch.clone(),
        base: work.base.clone(),
        commit: task.newest_commit().cloned(),
        checkpoint: task.newest_checkpoint().cloned(),
        candidate: task.undecided_race().and_then(Race::furthest).map(|candidate| candidate.task),
    });
    current.or_else(|| task.earlier_rounds.iter().find(|earlier| earlier.round == round).cloned()).ok_or_else(|| {
        let remedy = "whatever it delivered is on its branch";
        ApiError::NotFound(format!("the retention of round {round} of task {id} has ended; {remedy}"))
    })
}
