//! Makes a task from an issue. The task's text is fixed then, and holds only what a person with write access has seen.

use std::collections::BTreeSet;

use drover::{limits, settings::ForgeSettings, text};
use jiff::Timestamp;

use super::{ProjectForge, Result, attachments, comment, hidden};
use crate::server::integrations::forge::{Comment, IssueEventKind, Thread, Upload};
use crate::server::{
    engine::EngineError,
    model::{Issue, IssueKey, Task, TaskId, ThreadNumber},
    pipeline::Submission,
    render::forge::MARKER,
    store::ThreadMarks,
};

/// An issue's page, such as `https://github.com/owner/name/issues/12`.
pub struct IssueAddress {
    host: String,
    repo: String,
    pub number: ThreadNumber,
}

impl IssueAddress {
    pub fn parse(address: &str) -> Option<Self> {
        let url = url::Url::parse(address.trim()).ok()?;
        let parts: Vec<&str> = url.path().trim_end_matches('/').rsplit('/').collect();
        let [number, "issues", name, owner, ..] = parts[..] else { return None };
        Some(Self {
            host: url.host_str()?.into(),
            repo: format!("{owner}/{name}"),
            number: ThreadNumber(number.parse().ok()?),
        })
    }

    pub fn is_in(&self, forge: &ForgeSettings, git_url: &str) -> bool {
        let host = url::Url::parse(forge.url()).ok().and_then(|url| url.host_str().map(str::to_owned));
        host.is_some_and(|host| host.trim_start_matches("api.") == self.host)
            && forge.repo(git_url).is_some_and(|repo| repo.eq_ignore_ascii_case(&self.repo))
    }
}

pub enum Intake {
    Started(Box<Task>),
    /// The issue has this live task already.
    Taken(TaskId),
    Refused(String),
}

impl ProjectForge {
    pub(super) fn is_labelled(&self, thread: &Thread) -> bool {
        !thread.is_pull && thread.is_open && thread.labels.iter().any(|label| self.is_the_label(label))
    }

    fn is_the_label(&self, label: &str) -> bool {
        label.to_lowercase() == self.settings.label.to_lowercase()
    }

    /// Each labelling starts at most one task, however long the label stays.
    pub(super) async fn start_from_label(
        &self,
        issue: &Thread,
        comments: &[Comment],
        earlier: Option<&Task>,
    ) -> Result<()> {
        let store = &self.services.store;
        let history = self.forge.history(issue.number).await?;
        let is_ours =
            |kind: &IssueEventKind| matches!(kind, IssueEventKind::Labelled(label) if self.is_the_label(label));
        let Some(labelling) = history.into_iter().rfind(|event| is_ours(&event.kind)) else { return Ok(()) };
        if labelling.id <= store.thread_marks(self.name(), issue.number).await?.labelling {
            return Ok(());
        }
        let is_before = |time: Timestamp| labelling.time.as_second() < time.as_second();
        let was_served = earlier.is_some_and(|task| is_before(task.create_time));
        if !was_served && self.may_give_directives(&labelling.actor).await? {
            let request_id = format!("drover issue {} label {}", issue.number, labelling.id);
            let asked = Submission { request_id, author: labelling.actor.login, ..Submission::default() };
            let intake = match earlier
                .filter(|task| task.end_time.is_some_and(is_before) && task.request_id != asked.request_id)
            {
                Some(task) => Intake::Refused(format!(
                    "task {} had not yet ended when the label was put on. To begin another, comment `/drover start`",
                    task.id
                )),
                None => self.take(issue, comments, asked, Some(labelling.time)).await?,
            };
            if let Intake::Refused(why) = intake {
                self.answer(
                    issue.number,
                    comments,
                    &format!("labelling={}", labelling.id),
                    &format!("Not started: {why}."),
                )
                .await?;
            }
        }
        Ok(store
            .advance_thread_marks(self.name(), issue.number, ThreadMarks { comment: 0, labelling: labelling.id })
            .await?)
    }

    /// Handles a `/drover start` comment, and returns the answer for the thread.
    pub(super) async fn start_from_comment(
        &self,
        number: ThreadNumber,
        comments: &[Comment],
        start: &Comment,
    ) -> Result<String> {
        // The issue is read after the comment, since it may have been edited just before the comment was made.
        let issue = self.forge.thread(number).await?;
        let request_id = format!("drover issue {number} comment {}", start.id);
        let asked = Submission { request_id, author: start.author.login.clone(), ..Submission::default() };
        Ok(match self.take(&issue, comments, asked, Some(start.create_time)).await? {
            Intake::Started(task) => format!("Accepted: this is task {}.", task.id),
            Intake::Taken(task) => format!("Refused: task {task} is at work on this issue."),
            Intake::Refused(why) => format!("Refused: {why}."),
        })
    }

    /// Starts a task for a caller of the API, who vouches for the issue as it is now.
    pub async fn start_from_api(&self, number: ThreadNumber, asked: Submission) -> Result<Intake> {
        let issue = self.forge.thread(number).await?;
        let comments = self.forge.comments(number).await?;
        if self.task_of_thread(number).await?.is_none() {
            // Directives from before the first task are not meant for it.
            let marks = ThreadMarks { comment: comments.last().map_or(0, |newest| newest.id), labelling: 0 };
            self.services.store.advance_thread_marks(self.name(), number, marks).await?;
        }
        self.take(&issue, &comments, asked, None).await
    }

    async fn take(
        &self,
        issue: &Thread,
        comments: &[Comment],
        asked: Submission,
        seen: Option<Timestamp>,
    ) -> Result<Intake> {
        if let Some(existing) = self.existing(issue, &asked.request_id).await? {
            return Ok(existing);
        }
        if issue.is_pull || !issue.is_open {
            return Ok(Intake::Refused("a task starts only from an open issue".into()));
        }
        if let Some(seen) = seen
            && !self.may_give_directives(&issue.author).await?
            && self.forge.may_be_edited_since(issue, seen).await?
        {
            return Ok(Intake::Refused(
                "the issue's author may have edited it since it was handed to drover. Read it again, then comment `/drover start`".into(),
            ));
        }
        let title = hidden::without_hidden_characters(&issue.title).replace('\n', " ");
        let (body, mut links) = self.describe(issue, comments).await?;
        let body = text::cut(&body, limits::BODY).into_owned();
        let after = match self.dependencies(&body).await? {
            Ok(named) => BTreeSet::from_iter(named.into_iter().chain(asked.after.clone())).into_iter().collect(),
            Err(why) => return Ok(Intake::Refused(why)),
        };
        // A file that an outsider added later is one that nobody has vouched for.
        let is_trusted = seen.is_none() || issue.uploads.is_empty() || self.may_give_directives(&issue.author).await?;
        let is_seen = |upload: &&Upload| is_trusted || seen.is_some_and(|seen| upload.create_time <= seen);
        links.splice(..0, attachments::links(&issue.body, issue.uploads.iter().filter(is_seen)));
        let attachments = [asked.attachments.clone(), self.fetch_attachments(links).await].concat();
        let submission = Submission {
            attachments,
            project: self.name().into(),
            title: text::cut(title.trim(), limits::TITLE).into_owned(),
            body,
            after,
            issue: Some(Issue {
                repository: self.repository.clone(),
                key: IssueKey(issue.number.0),
                url: issue.url.clone(),
            }),
            ..asked
        };
        match self.services.engine.create(submission.clone()).await {
            Ok(applied) => Ok(Intake::Started(Box::new((*applied.task).clone()))),
            Err(EngineError::Refused(refusal)) => Ok(Intake::Refused(refusal.to_string())),
            // A concurrent request may have created the task first, so that a unique index refused this one.
            Err(error) => Ok(self.existing(issue, &submission.request_id).await?.ok_or::<EngineError>(error)?),
        }
    }

    async fn existing(&self, issue: &Thread, request_id: &str) -> Result<Option<Intake>> {
        if let Some(task) = self.services.store.task_of_request(self.name(), request_id).await? {
            return Ok(Some(Intake::Started(Box::new(task))));
        }
        let task = self.task_of_thread(issue.number).await?;
        Ok(task.filter(|task| !task.has_ended()).map(|task| Intake::Taken(task.id)))
    }

    /// Returns the issue's text, followed by the comments of people with write access, and those comments' links.
    async fn describe(&self, issue: &Thread, comments: &[Comment]) -> Result<(String, Vec<attachments::Link>)> {
        let (mut text, mut links) = (hidden::visible(&issue.body), Vec::new());
        for comment in comments.iter().filter(|comment| !comment.body.starts_with(MARKER)) {
            let said = hidden::visible(&comment.body);
            let is_only_start = said == format!("{} start", comment::PREFIX) && comment.uploads.is_empty();
            if !is_only_start && self.may_give_directives(&comment.author).await? {
                links.extend(attachments::links(&comment.body, &comment.uploads));
                text += &format!("\n\n---\n{} commented:\n\n{said}", comment.author.login);
            }
        }
        Ok((text, links))
    }
}
