//! Gitea, and Forgejo, which shares its API.

mod access;
mod conflict;
mod timeline;
mod uploads;

use std::collections::BTreeMap;

use async_trait::async_trait;
use drover::settings::MergeMethod;
use http::{Method, StatusCode};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{
    http::{HttpError, segment},
    repo::{Repo, fitted_title},
    wire,
};
use crate::server::integrations::forge::{
    CiCheck, CiState, CommonCalls, Forge, ForgeError, InlineComment, IssueEvent, NewPull, Pull, PullState, Result,
    ReviewThread, Thread,
};
use crate::server::model::{PullNumber, ThreadNumber};

/// Gitea's default title prefixes for a draft. Case does not matter.
const DRAFT_PREFIXES: [&str; 2] = ["WIP:", "[WIP]"];

pub struct Gitea {
    repo: Repo,
}

#[derive(Deserialize)]
struct ReviewComment {
    id: i64,
    path: String,
    /// The line in the new file, or 0.
    position: i64,
    original_position: i64,
    body: String,
}

#[derive(Deserialize)]
struct Job {
    id: i64,
    html_url: String,
}

impl Gitea {
    pub fn new(repo: Repo) -> Self {
        Self { repo }
    }

    /// Finds the id of the Gitea Actions job whose page is `link`. A status gives the link, but the log needs the id.
    async fn job_at(&self, commit: &str, link: &str) -> Result<Option<i64>> {
        let Some((_, rest)) = link.rsplit_once("/actions/runs/") else { return Ok(None) };
        let runs = self.repo.url("actions/runs", &[("head_sha", commit)]);
        let runs: Vec<i64> = match self.repo.list_at::<wire::Identified>(runs, "/workflow_runs").await {
            // Only owners may list runs. The number in the link may be the run's id; the loop below checks that.
            Err(ForgeError::Denied(_)) => rest.split('/').next().and_then(|run| run.parse().ok()).into_iter().collect(),
            runs => runs?.into_iter().map(|run| run.id).collect(),
        };
        for run in runs {
            let jobs: Vec<Job> =
                self.repo.list_at(self.repo.url(&format!("actions/runs/{run}/jobs"), &[]), "/jobs").await?;
            if let Some(job) = jobs.iter().find(|job| job.html_url.ends_with(link)) {
                return Ok(Some(job.id));
            }
        }
        Ok(None)
    }
}

impl AsRef<Repo> for Gitea {
    fn as_ref(&self) -> &Repo {
        &self.repo
    }
}

#[async_trait]
impl Forge for Gitea {
    async fn problems(&self, label: &str) -> Vec<String> {
        let mut problems = match self.repo.inspect().await {
            Ok((_, problems)) => problems,
            Err(problem) => return vec![problem],
        };
        // Gitea checks the token's scope before it finds that an empty request is invalid.
        for path in ["issues/0/comments", "pulls"] {
            if let Err(HttpError { error: ForgeError::Denied(why), .. }) =
                self.repo.write(Method::POST, path, json!({})).await
            {
                problems.push(why);
            }
        }
        problems.extend(access::problem(&self.repo).await);
        let of_organisation = self.repo.http.url(&format!("orgs/{}/labels", self.repo.owner), &[]);
        let inherited = self.repo.list_at(of_organisation, "").await.unwrap_or_default();
        problems.extend(self.repo.label_problem(label, inherited).await);
        problems
    }

    async fn can_write(&self, login: &str) -> Result<bool> {
        self.repo.can_write(login, access::can_write(&self.repo, login)).await
    }

    async fn history(&self, number: ThreadNumber) -> Result<Vec<IssueEvent>> {
        timeline::history(&self.repo, number).await
    }

    async fn may_be_edited_since(&self, issue: &Thread, time: Timestamp) -> Result<bool> {
        timeline::may_be_edited_since(&self.repo, issue, time).await
    }

    fn upload_address(&self, link: &str) -> Option<Url> {
        uploads::address(&self.repo.web_root(), link)
    }

    fn plain_title<'a>(&self, pull: &'a Pull) -> &'a str {
        without_draft_prefixes(&pull.title)
    }

    async fn attach_picture(&self, number: PullNumber, name: &str, content: Vec<u8>) -> Result<Option<String>> {
        uploads::attach(&self.repo, number, name, content).await.map(Some)
    }

    async fn open_pulls_of(&self, branch: &str) -> Result<Vec<Pull>> {
        self.repo.open_pulls_of(branch, &[]).await
    }

    async fn create_pull(&self, pull: &NewPull) -> Result<Pull> {
        let title = format!("{} {}", DRAFT_PREFIXES[0], fitted_title(&pull.title));
        let body = json!({ "title": title, "body": pull.body, "head": pull.branch, "base": pull.base });
        match self.repo.write(Method::POST, "pulls", body).await {
            Ok(reply) => reply.json::<wire::Pull>().map(Pull::from),
            Err(HttpError { status: Some(StatusCode::CONFLICT), error }) => {
                self.open_pulls_of(&pull.branch).await?.into_iter().next().ok_or(error)
            }
            Err(HttpError { error: ForgeError::NotFound(_), .. }) => Err(ForgeError::NotFound(format!(
                "branch {} or {}, or takes no pull requests from {}",
                pull.branch, pull.base, self.repo.http.holder
            ))),
            Err(failure) => Err(failure.error),
        }
    }

    async fn mark_ready(&self, pull: &Pull) -> Result<()> {
        match without_draft_prefixes(&pull.title) {
            title if title == pull.title => Ok(()),
            // Gitea treats an empty title as no change.
            "" => self.repo.edit_pull(pull.number, json!({ "title": "Untitled" })).await,
            title => self.repo.edit_pull(pull.number, json!({ "title": title })).await,
        }
    }

    async fn merge(&self, number: PullNumber, commit: &str, method: MergeMethod) -> Result<()> {
        let body = json!({ "Do": method.to_string(), "head_commit_id": commit });
        self.repo.write(Method::POST, &format!("pulls/{number}/merge"), body).await?;
        Ok(())
    }

    async fn has_conflict(&self, pull: &Pull) -> Result<Option<bool>> {
        conflict::has_conflict(&self.repo, pull).await
    }

    /// Gitea has no thread ids, but groups comments by line. Each comment's own id therefore serves as its thread's.
    async fn review_comments(&self, number: PullNumber, review: i64) -> Result<Vec<InlineComment>> {
        let mut comments: Vec<ReviewComment> =
            self.repo.list(&format!("pulls/{number}/reviews/{review}/comments"), &[]).await?;
        comments.sort_by_key(|comment| comment.id);
        let inline = |it: ReviewComment| {
            let line = if it.position > 0 { it.position } else { it.original_position.saturating_neg() };
            InlineComment { thread: ReviewThread { id: it.id, path: it.path, line }, body: it.body }
        };
        Ok(comments.into_iter().map(inline).collect())
    }

    /// The API has no replies, but a review's comment on the same line joins the thread.
    async fn answer(&self, number: PullNumber, thread: &ReviewThread, body: &str) -> Result<()> {
        let login = self.login().await?;
        let is_answer = |it: &InlineComment| {
            it.thread.path == thread.path && it.thread.line == thread.line && it.body.trim() == body.trim()
        };
        for review in self.reviews(number).await?.iter().filter(|review| review.author.login == login) {
            if self.review_comments(number, review.id).await?.iter().any(is_answer) {
                return Ok(());
            }
        }
        let side = if thread.line < 0 { "old_position" } else { "new_position" };
        let answer = json!({ "path": thread.path, side: thread.line.unsigned_abs(), "body": body });
        let review = json!({ "event": "COMMENT", "comments": [answer] });
        self.repo.write(Method::POST, &format!("pulls/{number}/reviews"), review).await?;
        Ok(())
    }

    async fn ci(&self, commit: &str) -> Result<Vec<CiCheck>> {
        let mut statuses: Vec<wire::Status> =
            self.repo.list(&format!("commits/{}/statuses", segment(commit)), &[]).await?;
        statuses.sort_by_key(|status| status.id);
        let newest: BTreeMap<String, CiCheck> =
            statuses.into_iter().map(|it| (it.context.clone(), it.into())).collect();
        let mut checks: Vec<CiCheck> = newest.into_values().collect();
        for check in checks.iter_mut().filter(|check| check.state == CiState::Failed) {
            // Older versions have no such API, and the failure is worth knowing without its log.
            check.log_id = self.job_at(commit, &check.url).await.unwrap_or_default();
        }
        Ok(checks)
    }

    async fn pull(&self, number: PullNumber) -> Result<Pull> {
        let read = async || self.repo.pull(number).await.map(Pull::from);
        match read().await? {
            // Gitea reads "merged" and "closed" separately, so a reply during a merge can show only "closed".
            pull if pull.state == PullState::Closed => read().await,
            pull => Ok(pull),
        }
    }
}

fn without_draft_prefixes(mut title: &str) -> &str {
    while let Some(prefix) =
        DRAFT_PREFIXES.iter().find(|prefix| title.get(..prefix.len()).is_some_and(|it| it.eq_ignore_ascii_case(prefix)))
    {
        title = title[prefix.len()..].trim_start();
    }
    title
}
