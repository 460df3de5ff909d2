//! GitHub and GitHub Enterprise, by a token or as an App.

mod app;
mod checks;
mod uploads;

use std::time::Duration;

pub use app::App;
use async_trait::async_trait;
use drover::settings::MergeMethod;
use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{
    http::rate_limit::Purpose,
    http::{Request, mask_and_shorten},
    repo::{Credential, Repo, fitted_title},
    wire,
};
use crate::server::integrations::forge::{
    CiCheck, Forge, ForgeError, InlineComment, IssueEvent, IssueEventKind, NewPull, Pull, Result, ReviewThread, Thread,
};
use crate::server::model::{PullNumber, ThreadNumber};

/// How long to wait for GitHub's test for conflicts, which the first request for a pull request only starts.
const CONFLICT_TEST: Duration = Duration::from_secs(1);

const LAST_EDIT: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } }
}";
const MARK_READY: &str = "mutation($id: ID!) {
  markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } }
}";

pub struct GitHub {
    repo: Repo,
}

#[derive(Deserialize)]
struct Event {
    id: i64,
    event: String,
    actor: Option<wire::User>,
    created_at: Timestamp,
    label: Option<wire::Label>,
}

#[derive(Deserialize)]
struct ReviewComment {
    id: i64,
    in_reply_to_id: Option<i64>,
    pull_request_review_id: Option<i64>,
    path: String,
    line: Option<i64>,
    original_line: Option<i64>,
    side: Option<String>,
    subject_type: Option<String>,
    body: String,
}

impl From<ReviewComment> for InlineComment {
    fn from(comment: ReviewComment) -> Self {
        let is_on_line = comment.subject_type.as_deref() != Some("file");
        let line = comment.line.or(comment.original_line).filter(|_| is_on_line).unwrap_or(0);
        let line = if comment.side.as_deref() == Some("LEFT") { line.saturating_neg() } else { line };
        let thread = ReviewThread { id: comment.in_reply_to_id.unwrap_or(comment.id), path: comment.path, line };
        Self { thread, body: comment.body }
    }
}

impl GitHub {
    pub fn new(repo: Repo) -> Self {
        Self { repo }
    }

    async fn events(&self, number: ThreadNumber) -> Result<Vec<Event>> {
        self.repo.list(&format!("issues/{number}/events"), &[]).await
    }

    /// Lists all inline comments, because the endpoint for a single review gives only diff positions, not lines.
    async fn inline_comments(&self, number: PullNumber) -> Result<Vec<ReviewComment>> {
        self.repo.list(&format!("pulls/{number}/comments"), &[]).await
    }

    /// `permission` is what the query needs, which GraphQL's refusals do not say.
    async fn graphql(&self, purpose: Purpose, permission: &str, query: &str, variables: Value) -> Result<Value> {
        let mut url = self.repo.http.url("graphql", &[]);
        url.set_path(&url.path().replace("/api/v3/graphql", "/api/graphql"));
        let request = Request::write(Method::POST, url, json!({ "query": query, "variables": variables }));
        let reply: Value = self.repo.send(&Request { purpose, ..request }).await?.json()?;
        let Some(error) = reply["errors"].get(0) else { return Ok(reply["data"].clone()) };
        let said = mask_and_shorten(error["message"].as_str().unwrap_or_default(), None);
        Err(match error["type"].as_str() {
            Some("RATE_LIMITED" | "RATE_LIMIT") => {
                ForgeError::Limited { until: Timestamp::now() + SignedDuration::from_mins(1) }
            }
            Some("FORBIDDEN" | "INSUFFICIENT_SCOPES") => ForgeError::Denied(format!(
                "{} lacks the permission {permission}; grant it ({said})",
                self.repo.http.holder
            )),
            Some("NOT_FOUND") => ForgeError::NotFound(format!("such issue or pull request ({said})")),
            None | Some("INTERNAL" | "SERVICE_UNAVAILABLE") => ForgeError::Unavailable(said),
            Some(_) => ForgeError::Rejected(said),
        })
    }

    /// GitHub does not report a token's permissions, so this probes them with writes that cannot succeed.
    async fn token_problems(&self, branch: &str) -> Vec<String> {
        let from_itself = json!({ "title": "drover doctor", "head": branch, "base": branch });
        let tries = [
            self.repo.write(Method::PATCH, "issues/comments/0", json!({ "body": "-" })).await.err().map(Into::into),
            self.repo.write(Method::POST, "pulls", from_itself).await.err().map(Into::into),
            checks::of(&self.repo, branch).await.err(),
        ];
        let refusals = tries.into_iter().flatten().filter(|error| matches!(error, ForgeError::Denied(_)));
        refusals.map(|error| error.to_string()).collect()
    }
}

impl AsRef<Repo> for GitHub {
    fn as_ref(&self) -> &Repo {
        &self.repo
    }
}

#[async_trait]
impl Forge for GitHub {
    async fn problems(&self, label: &str) -> Vec<String> {
        let (repository, mut problems) = match self.repo.inspect().await {
            Ok(found) => found,
            Err(problem) => return vec![problem],
        };
        problems.extend(match &self.repo.credential {
            Credential::App(app) => app.problems(&self.repo.http).await,
            Credential::Token(_) => self.token_problems(&repository.default_branch).await,
        });
        problems.extend(self.repo.label_problem(label, Vec::new()).await);
        problems
    }

    async fn can_write(&self, login: &str) -> Result<bool> {
        self.repo.can_write(login, self.repo.has_write_role(login)).await
    }

    fn upload_address(&self, link: &str) -> Option<Url> {
        uploads::address(&self.repo.web_root(), &format!("{}/{}", self.repo.owner, self.repo.name), link)
    }

    fn plain_title<'a>(&self, pull: &'a Pull) -> &'a str {
        &pull.title
    }

    async fn attach_picture(&self, _: PullNumber, _: &str, _: Vec<u8>) -> Result<Option<String>> {
        Ok(None)
    }

    async fn history(&self, number: ThreadNumber) -> Result<Vec<IssueEvent>> {
        let events = self.events(number).await?.into_iter().filter_map(|event| {
            let kind = match event.event.as_str() {
                "labeled" => IssueEventKind::Labelled(event.label?.name),
                "closed" => IssueEventKind::Closed,
                _ => return None,
            };
            Some(IssueEvent {
                id: event.id,
                actor: event.actor.unwrap_or_default().into(),
                time: event.created_at,
                kind,
            })
        });
        Ok(events.collect())
    }

    /// Times are in whole seconds, so an edit in the same second as `time` counts.
    async fn may_be_edited_since(&self, issue: &Thread, time: Timestamp) -> Result<bool> {
        let is_since = |edit: Timestamp| edit.as_second() >= time.as_second();
        let variables = json!({ "owner": self.repo.owner, "name": self.repo.name, "number": issue.number });
        let data = self.graphql(Purpose::Read, "issues=read", LAST_EDIT, variables).await?;
        let is_body_edited = match data.pointer("/repository/issue/lastEditedAt") {
            Some(Value::Null) => false,
            edit => edit.and_then(|edit| edit.as_str()?.parse().ok()).is_none_or(is_since),
        };
        let is_renaming = |event: &Event| event.event == "renamed" && is_since(event.created_at);
        Ok(is_body_edited || self.events(issue.number).await?.iter().any(is_renaming))
    }

    async fn open_pulls_of(&self, branch: &str) -> Result<Vec<Pull>> {
        self.repo.open_pulls_of(branch, &[("head", &format!("{}:{branch}", self.repo.owner))]).await
    }

    async fn create_pull(&self, pull: &NewPull) -> Result<Pull> {
        let create = async |draft: bool| {
            let title = fitted_title(&pull.title);
            let body =
                json!({ "title": title, "body": pull.body, "head": pull.branch, "base": pull.base, "draft": draft });
            self.repo.write(Method::POST, "pulls", body).await?.json::<wire::Pull>().map(Pull::from)
        };
        let created = match create(true).await {
            Err(ForgeError::Rejected(why)) if why.to_lowercase().contains("draft pull requests") => create(false).await,
            created => created,
        };
        match created {
            Err(ForgeError::Rejected(why)) if why.contains("already exists") => {
                self.open_pulls_of(&pull.branch).await?.into_iter().next().ok_or(ForgeError::Unavailable(why))
            }
            created => created,
        }
    }

    async fn mark_ready(&self, pull: &Pull) -> Result<()> {
        if pull.is_draft {
            let needed = "pull_requests=write or contents=write";
            self.graphql(Purpose::Change, needed, MARK_READY, json!({ "id": pull.node_id })).await?;
        }
        Ok(())
    }

    async fn merge(&self, number: PullNumber, commit: &str, method: MergeMethod) -> Result<()> {
        let body = json!({ "sha": commit, "merge_method": method.to_string() });
        self.repo.write(Method::PUT, &format!("pulls/{number}/merge"), body).await?;
        Ok(())
    }

    async fn has_conflict(&self, pull: &Pull) -> Result<Option<bool>> {
        if let Some(mergeable) = pull.mergeable {
            return Ok(Some(!mergeable));
        }
        tokio::time::sleep(CONFLICT_TEST).await;
        let again = self.pull(pull.number).await?;
        Ok(again.mergeable.filter(|_| again.head_commit == pull.head_commit).map(|mergeable| !mergeable))
    }

    async fn review_comments(&self, number: PullNumber, review: i64) -> Result<Vec<InlineComment>> {
        let comments = self.inline_comments(number).await?.into_iter();
        Ok(comments.filter(|comment| comment.pull_request_review_id == Some(review)).map(Into::into).collect())
    }

    async fn answer(&self, number: PullNumber, thread: &ReviewThread, body: &str) -> Result<()> {
        let is_answer = |it: &ReviewComment| it.in_reply_to_id == Some(thread.id) && it.body.trim() == body.trim();
        if !self.inline_comments(number).await?.iter().any(is_answer) {
            let path = format!("pulls/{number}/comments/{}/replies", thread.id);
            self.repo.write(Method::POST, &path, json!({ "body": body })).await?;
        }
        Ok(())
    }

    async fn ci(&self, commit: &str) -> Result<Vec<CiCheck>> {
        checks::of(&self.repo, commit).await
    }

    async fn pull(&self, number: PullNumber) -> Result<Pull> {
        self.repo.pull(number).await.map(Pull::from)
    }
}
