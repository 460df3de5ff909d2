//! Makes each kind of call. All are safe to repeat, wherever the last try was cut short.

use std::time::Duration;

use drover::artefact;

use super::{ProjectForge, Result};
use crate::server::integrations::{
    ForgeError,
    forge::{Comment, NewPull},
};
use crate::server::{
    engine::EngineError,
    model::{CommitId, ForgeCall, PullNumber, Status, Task, TaskId, ThreadNumber, Wait},
    pipeline::ForgeEvent,
    render,
};

impl ProjectForge {
    /// Makes the call, and returns the delay after which it should run again, if at all.
    pub async fn call(&self, id: TaskId, round: i32, call: &ForgeCall) -> Result<Option<Duration>> {
        let task = async || -> Result<Task> {
            let task = self.services.store.task(id).await?.ok_or(EngineError::NoTask(id))?;
            Ok(self.require_own(&task).map(|()| task)?)
        };
        let is_current = |task: &Task| task.round == round && !task.has_ended();
        match call {
            ForgeCall::Poll if self.project.record.is_removed => {}
            ForgeCall::Poll => return self.poll().await.map(|()| Some(self.settings.poll.0)),
            ForgeCall::Refresh { thread } => return self.refresh(*thread).await,
            ForgeCall::Status { .. } => self.show_status(&task().await?).await?,
            ForgeCall::Comment { thread, body } => {
                task().await?;
                self.comment_once(*thread, body).await?;
            }
            ForgeCall::ClosePull { branch, comment } => self.close_pulls(branch, comment).await?,
            // The remaining calls are of no use to a round that is over.
            _ if !is_current(&task().await?) => {}
            ForgeCall::Publish { branch, base, commit, title, body } => {
                let new =
                    NewPull { title: title.clone(), body: body.clone(), branch: branch.clone(), base: base.clone() };
                self.publish(&task().await?, &new, commit).await?;
            }
            ForgeCall::MarkReady { number } => {
                self.close_duplicates(&task().await?, *number).await?;
                self.forge.mark_ready(&self.forge.pull(*number).await?).await?;
                self.report(id, ForgeEvent::MadeReady { number: *number }).await?;
            }
            ForgeCall::RequestReviews { number, reviewers } => self.forge.request_reviews(*number, reviewers).await?,
            ForgeCall::Merge { number, commit } => self.merge(&task().await?, *number, commit).await?,
            ForgeCall::Answer { number, thread, body } => self.forge.answer(*number, thread, body).await?,
        }
        Ok(None)
    }

    /// Closes the branch's pull request, and its duplicates.
    async fn close_pulls(&self, branch: &str, comment: &str) -> Result<()> {
        let pulls = self.forge.open_pulls_of(branch).await?;
        for (nth, pull) in pulls.iter().enumerate() {
            if nth == 0 || render::forge::has_own_part(&pull.body) {
                self.close_pull(pull.number, comment).await?;
            }
        }
        Ok(())
    }

    /// Gitea looks for a branch's pull request and creates one in two steps, so a call that is repeated while the first
    /// still runs there makes a second pull request.
    async fn close_duplicates(&self, task: &Task, number: PullNumber) -> Result<()> {
        let Some(own) = task.pull.as_ref().filter(|own| own.number == number) else { return Ok(()) };
        let comment = render::forge::duplicate_comment(task, number);
        for pull in self.forge.open_pulls_of(&own.branch).await? {
            if pull.number != number && render::forge::has_own_part(&pull.body) {
                self.close_pull(pull.number, &comment).await?;
            }
        }
        Ok(())
    }

    async fn close_pull(&self, number: PullNumber, comment: &str) -> Result<()> {
        match self.comment_once(number.into(), comment).await {
            Err(super::SyncError::Forge(refusal @ (ForgeError::Rejected(_) | ForgeError::Denied(_)))) => {
                tracing::warn!("closing without the comment: {refusal}");
            }
            other => other?,
        }
        Ok(self.forge.close_pull(number).await?)
    }

    async fn merge(&self, task: &Task, number: PullNumber, commit: &CommitId) -> Result<()> {
        // A reply, a pause, a new check or other settings may have come since the call was queued.
        let is_green = task.pull.as_ref().is_some_and(|pull| pull.is_green());
        if task.status != Status::Waiting(Wait::Merge) || task.paused || !is_green || !self.settings.auto_merge {
            return Ok(());
        }
        match self.forge.merge(number, commit, self.settings.merge_method).await {
            Ok(()) => self.report(task.id, ForgeEvent::PullEnded { number, was_merged: true }).await,
            // The forge may refuse because an approval is missing, for example. The next refresh tries again.
            Err(ForgeError::Rejected(why)) => {
                self.report(task.id, ForgeEvent::MergeRefused { commit: commit.clone(), why }).await
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn show_status(&self, task: &Task) -> Result<()> {
        let Some(thread) = task.status_thread() else { return Ok(()) };
        let store = &self.services.store;
        let as_text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        let plan = store.artefact(task.id, artefact::PLAN).await?.map(as_text);
        let context = store.artefact(task.id, artefact::CONTEXT).await?.map(as_text);
        let body = render::forge::status_comment(task, plan.as_deref(), context.as_deref());
        match self.own_comment(&self.forge.comments(thread).await?, &render::forge::status_marker(task)).await? {
            Some(comment) if comment.body.trim() == body.trim() => Ok(()),
            Some(comment) => Ok(self.forge.edit_comment(comment.id, &body).await?),
            None => Ok(self.forge.create_comment(thread, &body).await?),
        }
    }

    /// Posts `body` unless drover has already posted a comment with the same marker, which is the first line.
    async fn comment_once(&self, thread: ThreadNumber, body: &str) -> Result<()> {
        self.comment_unless_among(&self.forge.comments(thread).await?, thread, body).await
    }

    pub(super) async fn comment_unless_among(
        &self,
        comments: &[Comment],
        thread: ThreadNumber,
        body: &str,
    ) -> Result<()> {
        if self.own_comment(comments, body.lines().next().unwrap_or_default()).await?.is_none() {
            self.forge.create_comment(thread, body).await?;
        }
        Ok(())
    }

    /// Finds drover's comment with this marker. Anyone can type a marker, so the author is checked too.
    async fn own_comment<'a>(&self, comments: &'a [Comment], marker: &str) -> Result<Option<&'a Comment>> {
        let login = self.forge.login().await?;
        Ok(comments
            .iter()
            .find(|comment| comment.body.starts_with(marker) && comment.author.login.eq_ignore_ascii_case(&login)))
    }
}
