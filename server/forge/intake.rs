//! Makes a task from an issue. The task's text is fixed then, and holds only what a person who may steer has seen.

use std::collections::BTreeSet;

use drover::{limits, text};
use jiff::Timestamp;

use super::{ProjectForge, Result, attachments, comment, hidden, steering::author};
use crate::server::{
    engine::EngineError,
    integrations::{
        integration::{Comment, Upload},
        tracker::{Issue, IssueEventKind},
    },
    model::{self, IssueKey, Task, TaskId},
    pipeline::Submission,
    render::forge::MARKER,
    store::ThreadMarks,
};

pub enum Intake {
    Started(Box<Task>),
    /// The issue has this live task already.
    Taken(TaskId),
    Refused(String),
}

/// How a task was asked for. A time is when the person who asked saw the issue.
#[derive(Clone, Copy)]
enum Start {
    HandOver(Timestamp),
    Comment(Timestamp),
    Api,
}

impl ProjectForge {
    /// Each labelling or assignment starts at most one task, however long it stays.
    pub(super) async fn start_from_hand_over(
        &self,
        issue: &Issue,
        comments: &[Comment],
        earlier: Option<&Task>,
    ) -> Result<()> {
        let (store, thread) = (&self.services.store, issue.key.into());
        let history = self.tracker()?.history(issue.key).await?;
        let Some(event) = history.into_iter().rfind(|it| it.kind == IssueEventKind::HandedOver) else { return Ok(()) };
        if event.order <= store.thread_marks(self.name(), thread).await?.labelling {
            return Ok(());
        }
        let is_before = |time: Timestamp| event.time.as_second() < time.as_second();
        let was_served = earlier.is_some_and(|task| is_before(task.create_time));
        if !was_served && self.may_steer(thread, &event.actor).await? {
            let request_id = format!("drover issue {} label {}", issue.id, event.order);
            let asked = Submission { request_id, author: author(&event.actor.name), ..Submission::default() };
            let intake = match earlier
                .filter(|task| task.end_time.is_some_and(is_before) && task.request_id != asked.request_id)
            {
                Some(task) => Intake::Refused(format!(
                    "task {} had not yet ended when the label was put on. To begin another, comment `/drover start`",
                    task.id
                )),
                None => Box::pin(self.take(issue, comments, asked, Start::HandOver(event.time))).await?,
            };
            if let Intake::Refused(why) = intake {
                self.answer(thread, comments, &format!("labelling={}", event.order), &format!("Not started: {why}."))
                    .await?;
            }
        }
        Ok(store.advance_thread_marks(self.name(), thread, ThreadMarks { comment: 0, labelling: event.order }).await?)
    }

    /// Handles a `/drover start` comment, and returns the answer for the thread.
    pub(super) async fn start_from_comment(
        &self,
        key: IssueKey,
        comments: &[Comment],
        start: &Comment,
    ) -> Result<String> {
        // The issue is read after the comment, since it may have been edited just before the comment was made.
        let issue = self.tracker()?.issue(key).await?;
        let request_id = format!("drover issue {} comment {}", issue.id, start.id);
        let asked = Submission { request_id, author: author(&start.author.name), ..Submission::default() };
        Ok(match Box::pin(self.take(&issue, comments, asked, Start::Comment(start.create_time))).await? {
            Intake::Started(task) => format!("Accepted: this is task {}.", task.id),
            Intake::Taken(task) => format!("Refused: task {task} is at work on this issue."),
            Intake::Refused(why) => format!("Refused: {why}."),
        })
    }

    /// Starts a task for a caller of the API, who vouches for the issue as it is now.
    pub async fn start_from_api(&self, key: IssueKey, asked: Submission) -> Result<Intake> {
        let issue = self.tracker()?.issue(key).await?;
        let comments = self.comments(key.into()).await?;
        if self.task_of_thread(key.into()).await?.is_none() {
            // Directives from before the first task are not meant for it.
            let marks = ThreadMarks { comment: comments.last().map_or(0, |newest| newest.order), labelling: 0 };
            self.services.store.advance_thread_marks(self.name(), key.into(), marks).await?;
        }
        Box::pin(self.take(&issue, &comments, asked, Start::Api)).await
    }

    async fn take(&self, issue: &Issue, comments: &[Comment], asked: Submission, start: Start) -> Result<Intake> {
        if let Some(existing) = self.existing(issue, &asked.request_id).await? {
            return Ok(existing);
        }
        if !issue.is_open {
            return Ok(Intake::Refused("a task starts only from an open issue".into()));
        }
        if issue.is_confidential && matches!(start, Start::HandOver(_)) {
            let why = "the issue is confidential, and a task would copy its text into a branch and a pull request that \
                       more people may see. To start all the same, comment `/drover start`";
            return Ok(Intake::Refused(why.into()));
        }
        // What an outsider changed or added after this time is something that nobody has vouched for.
        let (tracker, is_trusted, mut seen) = (self.tracker()?, self.may_steer(issue.key, &issue.author).await?, None);
        if let Start::HandOver(time) | Start::Comment(time) = start {
            for editor in tracker.editors_since(issue, time).await? {
                if !self.may_steer(issue.key, &editor).await? {
                    let who = if editor == issue.author { "the issue's author" } else { "someone who may not steer" };
                    return Ok(Intake::Refused(format!(
                        "{who} may have edited it since it was handed to drover. Read it again, then \
                         comment `/drover start`"
                    )));
                }
            }
            seen = (!is_trusted).then_some(time);
        }
        let own = model::Issue {
            repository: self.places.issues.clone(),
            key: issue.key,
            url: issue.url.clone(),
            tracker_id: self.has_separate_tracker().then(|| issue.id.clone()),
        };
        let title = hidden::without_hidden_characters(&issue.title).replace('\n', " ");
        let (body, mut links) = self.describe(issue, comments).await?;
        let body = text::cut(&body, limits::BODY).into_owned();
        let after = match self.dependencies(&own, &body, !matches!(start, Start::HandOver(_))).await? {
            Ok(named) => BTreeSet::from_iter(named.into_iter().chain(asked.after.clone())).into_iter().collect(),
            Err(why) => return Ok(Intake::Refused(why)),
        };
        let is_seen = |upload: &&Upload| seen.is_none_or(|seen| upload.create_time <= seen);
        let linking_text = if is_trusted || !tracker.has_guessable_uploads() { issue.body.as_str() } else { "" };
        links.splice(..0, attachments::links(linking_text, issue.uploads.iter().filter(is_seen)));
        let attachments = [asked.attachments.clone(), Self::fetch_attachments(tracker, links).await].concat();
        self.pass_over_withdrawals(issue).await?;
        let submission = Submission {
            attachments,
            project: self.name().into(),
            title: text::cut(title.trim(), limits::TITLE).into_owned(),
            body,
            after,
            issue: Some(own),
            ..asked
        };
        match Box::pin(self.services.engine.create(submission.clone())).await {
            Ok(applied) => Ok(Intake::Started(Box::new((*applied.task).clone()))),
            Err(EngineError::Refused(refusal)) => Ok(Intake::Refused(refusal.to_string())),
            // A concurrent request may have created the task first, so that a unique index refused this one.
            Err(error) => Ok(self.existing(issue, &submission.request_id).await?.ok_or::<EngineError>(error)?),
        }
    }

    async fn existing(&self, issue: &Issue, request_id: &str) -> Result<Option<Intake>> {
        let store = &self.services.store;
        if let Some(task) = store.task_of_request(self.name(), request_id).await? {
            return Ok(Some(Intake::Started(Box::new(task))));
        }
        let mut task = self.task_of_thread(issue.key.into()).await?.filter(|task| !task.has_ended());
        if task.is_none() && self.has_separate_tracker() {
            // An issue that was moved away and back has a new key.
            let is_its = |task: &Task| task.issue.as_ref().is_some_and(|it| it.tracker_id.as_ref() == Some(&issue.id));
            task = store.tasks_on_forge(self.name()).await?.into_iter().flatten().find(is_its);
        }
        Ok(task.map(|task| Intake::Taken(task.id)))
    }

    /// Returns the issue's text, followed by the comments of people who may steer, and those comments' links.
    async fn describe(&self, issue: &Issue, comments: &[Comment]) -> Result<(String, Vec<attachments::Link>)> {
        let (mut text, mut links) = (hidden::visible(&issue.body), Vec::new());
        for comment in comments.iter().filter(|comment| !comment.body.starts_with(MARKER)) {
            let said = hidden::visible(&comment.body);
            let is_only_start = said == format!("{} start", comment::PREFIX) && comment.uploads.is_empty();
            if !is_only_start && self.may_steer(issue.key, &comment.author).await? {
                links.extend(attachments::links(&comment.body, &comment.uploads));
                text += &format!("\n\n---\n{} commented:\n\n{said}", author(&comment.author.name));
            }
        }
        Ok((text, links))
    }
}
