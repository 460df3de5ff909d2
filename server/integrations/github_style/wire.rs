//! The JSON that is the same on GitHub and Gitea, and its conversion to the types of the interfaces.

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};

use super::Repo;
use crate::server::{
    integrations::{
        code_host::{self, CiCheck, CiState, PullState, ReviewVerdict},
        http::or_default,
        integration, tracker,
    },
    model::{IssueKey, PullNumber},
};

/// The default stands for a deleted account.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct User {
    id: i64,
    pub login: String,
    r#type: String,
}

impl From<User> for integration::User {
    fn from(user: User) -> Self {
        // Gitea's own actors, such as that of Actions, have negative ids.
        Self { is_bot: user.r#type == "Bot" || user.id < 0, id: user.login.clone(), name: user.login }
    }
}

#[derive(Deserialize)]
pub struct Label {
    pub name: String,
}

#[derive(Deserialize)]
pub struct Repository {
    pub full_name: String,
    pub default_branch: String,
    #[serde(default)]
    pub archived: bool,
    pub has_issues: Option<bool>,
    pub has_pull_requests: Option<bool>,
    pub permissions: Option<Permissions>,
}

#[derive(Deserialize)]
pub struct Permissions {
    pub push: bool,
}

#[derive(Deserialize)]
pub struct Branch {
    pub commit: Commit,
    /// Only Gitea gives this and the next field.
    #[serde(default)]
    pub required_approvals: usize,
    pub user_can_merge: Option<bool>,
}

#[derive(Deserialize)]
pub struct Commit {
    #[serde(alias = "id")]
    pub sha: String,
}

/// The reply to a request that writes a file.
#[derive(Deserialize)]
pub struct Written {
    pub commit: Commit,
}

/// An issue or a pull request.
#[derive(Deserialize)]
pub struct Issue {
    pub number: i32,
    pull_request: Option<IgnoredAny>,
    state: String,
    title: String,
    body: Option<String>,
    user: Option<User>,
    #[serde(default, deserialize_with = "or_default")]
    labels: Vec<Label>,
    pub html_url: String,
    pub updated_at: Timestamp,
    #[serde(default, deserialize_with = "or_default")]
    assets: Vec<Asset>,
}

/// Only Gitea lists the files of an issue or a comment.
#[derive(Deserialize)]
pub struct Asset {
    pub name: String,
    uuid: String,
    created_at: Timestamp,
    pub browser_download_url: String,
}

impl From<Asset> for integration::Upload {
    fn from(asset: Asset) -> Self {
        // The download address has Gitea's public name, under which the server may not reach it.
        Self { name: asset.name, link: format!("/attachments/{}", asset.uuid), create_time: asset.created_at }
    }
}

impl Issue {
    pub fn is_pull(&self) -> bool {
        self.pull_request.is_some()
    }

    pub fn is_handed_over(&self, repo: &Repo) -> bool {
        self.state == "open" && self.labels.iter().any(|label| repo.is_the_label(label))
    }

    pub fn read(self, repo: &Repo) -> tracker::Issue {
        tracker::Issue {
            key: IssueKey(self.number),
            id: self.number.to_string(),
            is_open: self.state == "open",
            is_handed_over: self.is_handed_over(repo),
            is_confidential: false,
            title: self.title,
            body: self.body.unwrap_or_default(),
            author: self.user.unwrap_or_default().into(),
            url: self.html_url,
            update_time: self.updated_at,
            uploads: self.assets.into_iter().map(Into::into).collect(),
        }
    }
}

#[derive(Deserialize)]
pub struct Comment {
    id: i64,
    user: Option<User>,
    #[serde(default, deserialize_with = "or_default")]
    pub body: String,
    pub created_at: Timestamp,
    #[serde(default, deserialize_with = "or_default")]
    pub html_url: String,
    #[serde(default, deserialize_with = "or_default")]
    assets: Vec<Asset>,
}

impl From<Comment> for integration::Comment {
    fn from(comment: Comment) -> Self {
        Self {
            id: comment.id.to_string(),
            order: comment.id,
            author: comment.user.unwrap_or_default().into(),
            body: comment.body,
            create_time: comment.created_at,
            uploads: comment.assets.into_iter().map(Into::into).collect(),
        }
    }
}

#[derive(Deserialize)]
pub struct Pull {
    number: PullNumber,
    title: String,
    body: Option<String>,
    html_url: String,
    state: String,
    merged_at: Option<Timestamp>,
    #[serde(default)]
    merged: bool,
    #[serde(default)]
    draft: bool,
    head: End,
    base: End,
    /// The fields that only one forge has, or that mean something else on each.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct End {
    r#ref: String,
    sha: String,
    repo: Option<Identified>,
}

#[derive(Deserialize, PartialEq)]
pub struct Identified {
    pub id: i64,
}

impl Pull {
    /// Whether the head is `branch` of the same repository. Anyone can give a fork's branch the same name.
    pub fn is_from(&self, branch: &str) -> bool {
        self.head.r#ref == branch && self.head.repo == self.base.repo
    }
}

impl From<Pull> for code_host::Pull {
    fn from(pull: Pull) -> Self {
        Self {
            state: match pull.state.as_str() {
                _ if pull.merged || pull.merged_at.is_some() => PullState::Merged,
                "open" => PullState::Open,
                _ => PullState::Closed,
            },
            number: pull.number,
            title: pull.title,
            body: pull.body.unwrap_or_default(),
            url: pull.html_url,
            is_draft: pull.draft,
            head_commit: pull.head.sha,
            base: pull.base.r#ref,
            base_commit: pull.base.sha,
            raw: Value::Object(pull.rest),
        }
    }
}

#[derive(Deserialize)]
pub struct Review {
    id: i64,
    user: Option<User>,
    state: String,
    body: Option<String>,
    commit_id: Option<String>,
    #[serde(default)]
    dismissed: bool,
    /// Gitea counts only official reviews towards the approvals that a branch requires.
    #[serde(default)]
    pub official: bool,
}

impl Review {
    /// Returns `None` for a pending review, and for a request for a review, which Gitea lists among the reviews.
    pub fn submitted(self) -> Option<code_host::Review> {
        let verdict = match self.state.as_str() {
            "APPROVED" => ReviewVerdict::Approved,
            "CHANGES_REQUESTED" | "REQUEST_CHANGES" => ReviewVerdict::ChangesRequested,
            "COMMENTED" | "COMMENT" => ReviewVerdict::Commented,
            "DISMISSED" => ReviewVerdict::Dismissed,
            _ => return None,
        };
        Some(code_host::Review {
            id: self.id,
            author: self.user.unwrap_or_default().into(),
            verdict: if self.dismissed { ReviewVerdict::Dismissed } else { verdict },
            commit: self.commit_id.unwrap_or_default(),
            body: self.body.unwrap_or_default(),
        })
    }
}

#[derive(Deserialize)]
pub struct Status {
    pub id: i64,
    pub context: String,
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

impl From<Status> for CiCheck {
    fn from(status: Status) -> Self {
        Self {
            state: match status.state.as_str() {
                "success" | "warning" => CiState::Passed,
                "skipped" => CiState::Skipped,
                "failure" | "error" => CiState::Failed,
                _ => CiState::Pending,
            },
            name: status.context,
            summary: status.description.unwrap_or_default(),
            url: status.target_url.unwrap_or_default(),
            log_id: None,
        }
    }
}

/// Stands in for the checks that were skipped as unreadable, so that their commit does not look green.
pub fn unreadable_check() -> CiCheck {
    CiCheck {
        name: "unreadable check".into(),
        state: CiState::Pending,
        summary: "drover cannot read what the forge says about a check".into(),
        url: String::new(),
        log_id: None,
    }
}
