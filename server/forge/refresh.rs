//! Reads the current state of one issue or pull request, and reports it to the pipeline. Refreshes are safe to repeat,
//! in any order.

use std::{collections::HashMap, time::Duration};

use drover::text;
use jiff::Timestamp;

use super::{ProjectForge, Result, SyncError, comment, hidden};
use crate::server::integrations::{
    ForgeError,
    forge::{CiCheck, CiState, IssueEventKind, Pull, PullState, Review, ReviewVerdict, User},
};
use crate::server::{
    model::{self, Ci, CommitId, PullNumber, ReviewThread, Task, ThreadNumber},
    pipeline::{CiReport, ForgeEvent, NewReview, PullSnapshot},
    render::forge::MARKER,
};

const FAILED_CHECKS_SHOWN: usize = 5;
const CI_LOG_BYTES: usize = 12 * 1024;

impl ProjectForge {
    /// Refreshes a thread, and returns the delay until its next periodic refresh, if it needs one.
    pub(super) async fn refresh(&self, number: ThreadNumber) -> Result<Option<Duration>> {
        let task = self.task_of_thread(number).await?;
        let refreshed = match task.as_ref().and_then(|task| Some((task, task.pull.as_ref()?))) {
            Some((task, pull)) if number == pull.number.into() => self.refresh_pull(task, pull).await,
            _ => self.refresh_issue(task, number).await.map(|()| None),
        };
        match refreshed {
            // The issue's task, if any, has its own copy of the text, and goes on.
            Err(SyncError::Forge(ForgeError::NotFound(what))) if self.is_only_an_issue(number).await? => {
                tracing::info!("the forge has no {what}");
                Ok(None)
            }
            refreshed => refreshed,
        }
    }

    /// A pull request that cannot be found is more likely hidden from a broken token than deleted.
    async fn is_only_an_issue(&self, number: ThreadNumber) -> Result<bool> {
        Ok(self.services.store.watched_pulls(self.name()).await?.iter().all(|(pull, ..)| number != (*pull).into()))
    }

    async fn refresh_issue(&self, task: Option<Task>, number: ThreadNumber) -> Result<()> {
        let issue = self.forge.thread(number).await?;
        self.notify_dependants(&issue).await?;
        if issue.is_pull {
            return Ok(());
        }
        let comments = self.forge.comments(number).await?;
        match task.as_ref().filter(|task| !task.has_ended()) {
            None if self.is_labelled(&issue) => self.start_from_label(&issue, &comments, task.as_ref()).await?,
            Some(task) if !issue.is_open => self.report_closed_issue(task, number).await?,
            _ => {}
        }
        self.run_comments(number, true, &comments).await
    }

    async fn report_closed_issue(&self, task: &Task, number: ThreadNumber) -> Result<()> {
        // A merge closes the issue too, and that must not read as a cancel.
        if let Some(pull) = &task.pull {
            self.report_end(task, &self.forge.pull(pull.number).await?).await?;
        }
        let history = self.forge.history(number).await?;
        if let Some(closing) = history.into_iter().rfind(|event| event.kind == IssueEventKind::Closed)
            && self.may_give_directives(&closing.actor).await?
        {
            self.report(task.id, ForgeEvent::IssueClosed { by: closing.actor.login, time: closing.time }).await?;
        }
        Ok(())
    }

    pub(super) async fn report_end(&self, task: &Task, pull: &Pull) -> Result<()> {
        if pull.state != PullState::Open {
            let event = ForgeEvent::PullEnded { number: pull.number, was_merged: pull.state == PullState::Merged };
            self.report(task.id, event).await?;
        }
        Ok(())
    }

    async fn refresh_pull(&self, task: &Task, known: &model::Pull) -> Result<Option<Duration>> {
        let (number, commit) = (known.number, known.published.commit.clone());
        let pull = self.forge.pull(number).await?;
        self.report_end(task, &pull).await?;
        // Comments are handled before anything can be merged, since a comment may ask for more work.
        self.run_comments(number.into(), false, &self.forge.comments(number.into()).await?).await?;
        if task.has_ended() || pull.state != PullState::Open {
            return Ok(None);
        }

        let (reviews, verdicts) = self.read_reviews(task, known).await?;
        let is_objected_to = verdicts.iter().any(|review| review.verdict == ReviewVerdict::ChangesRequested);
        let is_approved =
            (verdicts.iter()).any(|review| review.verdict == ReviewVerdict::Approved && review.commit == *commit);
        let snapshot = PullSnapshot {
            number,
            ci: self.read_ci(known).await?,
            has_conflict: self.forge.has_conflict(&pull).await?,
            head_commit: CommitId::new(&pull.head_commit),
            base_commit: CommitId::new(&pull.base_commit),
            commit,
            reviews,
            is_objected_to,
            is_approved,
        };
        self.report(task.id, ForgeEvent::Pull(snapshot)).await?;
        Ok(Some(self.next_refresh(known).await?))
    }

    /// CI results and conflicts change no thread, so no poll finds them. A pull request is refreshed often while it is
    /// new, and later only as often as the forge's limits allow for all watched pull requests.
    async fn next_refresh(&self, pull: &model::Pull) -> Result<Duration> {
        let watched = self.services.store.watched_pull_count().await?;
        let at_rest = self.settings.look_spacing().saturating_mul(watched.try_into().unwrap_or(u32::MAX));
        let age = Duration::try_from(Timestamp::now().duration_since(pull.last_trigger())).unwrap_or_default();
        let spaced = if pull.published.ci == Ci::Pending { at_rest.min(age.max(at_rest / 8)) } else { at_rest };
        let interval = spaced.max(self.settings.poll.0);
        // No webhook or poll announces the end of `ci_wait`, so a refresh is scheduled for it.
        Ok(self.settings.ci_wait.0.checked_sub(age).map_or(interval, |left| interval.min(left.max(spaced))))
    }

    /// Returns the reviews that are new to the task, and the latest verdict of each reviewer who may steer.
    async fn read_reviews(&self, task: &Task, pull: &model::Pull) -> Result<(Vec<NewReview>, Vec<Review>)> {
        let (mut unseen, mut verdicts) = (Vec::new(), HashMap::new());
        for review in self.forge.reviews(pull.number).await? {
            let counts = self.may_give_directives(&review.author).await?;
            if counts && review.verdict != ReviewVerdict::Commented {
                verdicts.insert(review.author.login.clone(), review.clone());
            }
            if !pull.reviews_seen.contains(&review.id) {
                let should_read = counts && review.verdict != ReviewVerdict::Dismissed;
                let ignored = NewReview { id: review.id, ..NewReview::default() };
                unseen.push(if should_read { self.read_review(task, pull.number, review).await? } else { ignored });
            }
        }
        Ok((unseen, verdicts.into_values().collect()))
    }

    async fn read_review(&self, task: &Task, number: PullNumber, review: Review) -> Result<NewReview> {
        let mut comments = self.forge.review_comments(number, review.id).await?;
        comments.retain(|comment| !comment.body.starts_with(MARKER));
        let texts = comments.iter().map(|comment| &comment.body).chain([&review.body]);
        self.attach(task.id, texts.flat_map(|text| super::attachments::links(text, [])).collect()).await?;
        self.run_review(number.into(), &review).await?;
        let threads = comments.into_iter().map(|comment| {
            let path = text::printable(&comment.thread.path).into_owned();
            (ReviewThread { path, ..comment.thread }, hidden::visible(&comment.body))
        });
        let threads: Vec<_> = threads.collect();
        // "Looks good" asks for nothing.
        let is_silent = review.verdict == ReviewVerdict::Approved || review.body.starts_with(MARKER);
        let text = if is_silent { String::new() } else { hidden::visible(comment::before_commands(&review.body)) };
        Ok(NewReview { id: review.id, author: review.author.login, text, threads })
    }

    async fn read_ci(&self, pull: &model::Pull) -> Result<CiReport> {
        let checks = self.forge.ci(&pull.published.commit).await?;
        let failed: Vec<&CiCheck> = checks.iter().filter(|check| check.state == CiState::Failed).collect();
        if failed.is_empty() {
            let any = |state: CiState| checks.iter().any(|check| check.state == state);
            return Ok(match (any(CiState::Pending), any(CiState::Passed), any(CiState::Skipped)) {
                (true, _, _) => CiReport::Pending,
                (_, true, _) => CiReport::Passed,
                (_, _, true) => CiReport::Skipped,
                _ => CiReport::NoChecks,
            });
        }
        let mut reports = Vec::new();
        for check in failed.into_iter().take(FAILED_CHECKS_SHOWN).filter(|_| !pull.published.ci_was_handled) {
            let log = match self.forge.ci_log(check, CI_LOG_BYTES).await {
                Err(ForgeError::NotFound(_) | ForgeError::Denied(_) | ForgeError::Rejected(_)) => String::new(),
                log => log?,
            };
            let summary = text::cut(&check.summary, CI_LOG_BYTES);
            reports
                .push(text::printable(&format!("{} failed: {summary} {}\n{log}", check.name, check.url)).into_owned());
        }
        Ok(CiReport::Failed(reports.join("\n\n")))
    }

    /// Whether the user may give directives. People with write access may, and so may the bots that the project lists.
    pub(super) async fn may_give_directives(&self, user: &User) -> Result<bool> {
        let is_user =
            |bot: &String| bot.trim_end_matches("[bot]").eq_ignore_ascii_case(user.login.trim_end_matches("[bot]"));
        match self.settings.bots.iter().any(is_user) {
            // A person may have the same name as a listed app.
            true if user.is_bot => Ok(true),
            _ => Ok(!user.is_bot && self.forge.can_write(&user.login).await?),
        }
    }
}
