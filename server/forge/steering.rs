//! Carries out the directives in comments, and answers each in its thread.

use jiff::{SignedDuration, Timestamp};

use super::{
    ProjectForge, Result, SyncError, attachments,
    comment::{self, Command},
    poll::CLOCK_SKEW,
};
use crate::server::integrations::{
    ForgeError,
    forge::{Comment, Review},
};
use crate::server::{
    engine::{EngineError, Request},
    model::ThreadNumber,
    render::{self, forge::MARKER},
    store::ThreadMarks,
};

/// Ends any exchange with a bot that answers every comment.
const ANSWERS_PER_HOUR: usize = 20;

impl ProjectForge {
    /// Each comment is read once, so editing one later gives no directive.
    pub(super) async fn run_comments(&self, thread: ThreadNumber, is_issue: bool, comments: &[Comment]) -> Result<()> {
        let store = &self.services.store;
        let read = store.thread_marks(self.name(), thread).await?.comment;
        let is_new = |comment: &&Comment| {
            comment.id > read && comment.create_time >= self.project.record.create_time - CLOCK_SKEW
        };
        for comment in comments.iter().filter(is_new).filter(|comment| !comment.body.starts_with(MARKER)) {
            let commands = comment::commands(&comment.body);
            if !commands.is_empty() {
                self.run_comment(thread, is_issue, comments, comment, commands).await?;
            }
        }
        if let Some(newest) = comments.last().filter(|newest| newest.id > read) {
            store.advance_thread_marks(self.name(), thread, ThreadMarks { comment: newest.id, labelling: 0 }).await?;
        }
        Ok(())
    }

    async fn run_comment(
        &self,
        thread: ThreadNumber,
        is_issue: bool,
        comments: &[Comment],
        comment: &Comment,
        commands: Vec<Command>,
    ) -> Result<()> {
        let author = &comment.author;
        if !self.may_give_directives(author).await? {
            let refusal = "Only people with write access to this repository can give drover directives.";
            let once_per_person = format!("user={}", author.login);
            return if author.is_bot { Ok(()) } else { self.answer(thread, comments, &once_per_person, refusal).await };
        }
        if let Some(task) = self.task_of_thread(thread).await? {
            self.attach(task.id, attachments::links(&comment.body, &comment.uploads)).await?;
        }
        let mut answers = Vec::new();
        for (index, command) in commands.into_iter().enumerate() {
            let request_id = format!("comment-{}-{index}", comment.id);
            answers.push(match command {
                Command::Start if is_issue => self.start_from_comment(thread, comments, comment).await?,
                command => self.run_command(thread, command, &author.login, request_id).await?,
            });
        }
        self.answer(thread, comments, &format!("comment={}", comment.id), &answers.join("\n\n")).await?;
        let marks = ThreadMarks { comment: comment.id, labelling: 0 };
        Ok(self.services.store.advance_thread_marks(self.name(), thread, marks).await?)
    }

    /// Carries out the directives in a review. The caller has checked its author with `may_give_directives`.
    pub(super) async fn run_review(&self, number: ThreadNumber, review: &Review) -> Result<()> {
        let mut answers = Vec::new();
        for (index, command) in comment::commands(&review.body).into_iter().enumerate() {
            let request_id = format!("review-{}-{index}", review.id);
            answers.push(self.run_command(number, command, &review.author.login, request_id).await?);
        }
        if !answers.is_empty() {
            let comments = self.forge.comments(number).await?;
            self.answer(number, &comments, &format!("review={}", review.id), &answers.join("\n\n")).await?;
        }
        Ok(())
    }

    /// Returns the answer for the thread.
    async fn run_command(
        &self,
        thread: ThreadNumber,
        command: Command,
        author: &str,
        request_id: String,
    ) -> Result<String> {
        let directive = match command {
            Command::Start => return Ok("Refused: `start` is for issues.".into()),
            Command::Invalid(why) => return Ok(format!("Refused: {why}")),
            Command::Direct(directive) => directive,
        };
        let Some(task) = self.task_of_thread(thread).await? else {
            return Ok("Refused: no task belongs to this thread. On an issue, `/drover start` begins one.".into());
        };
        let verb = directive.verb;
        match self
            .services
            .engine
            .apply(task.id, Request::Directive { directive, author: author.into(), request_id })
            .await
        {
            Ok(_) => Ok(format!("Accepted: `{verb}` for task {}.", task.id)),
            Err(refusal @ (EngineError::Refused(_) | EngineError::RequestReused(_))) => {
                Ok(format!("Refused: {}.", render::forge::inline(&refusal.to_string())))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Posts an answer at most once for each `occasion`.
    pub(super) async fn answer(
        &self,
        thread: ThreadNumber,
        comments: &[Comment],
        occasion: &str,
        markdown: &str,
    ) -> Result<()> {
        let (marker, login) = (format!("{MARKER}ack "), self.forge.login().await?);
        let hour_ago = Timestamp::now() - SignedDuration::from_hours(1);
        let is_recent_answer =
            |it: &&Comment| it.body.starts_with(&marker) && it.author.login == login && it.create_time > hour_ago;
        if comments.iter().filter(is_recent_answer).count() >= ANSWERS_PER_HOUR {
            return Ok(());
        }
        // The comments are read again, because `comments` lacks what this refresh has posted.
        let comments = self.forge.comments(thread).await?;
        match self.comment_unless_among(&comments, thread, &format!("{marker}{occasion} -->\n{markdown}")).await {
            Err(SyncError::Forge(refusal @ (ForgeError::Rejected(_) | ForgeError::Denied(_)))) => {
                tracing::warn!("cannot answer in thread {thread}: {refusal}");
                Ok(())
            }
            other => other,
        }
    }
}
