//! The JSON that is the same on GitHub and Gitea, and its conversion to the types of `forge`.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de::IgnoredAny};

use crate::server::integrations::forge::{self as model, PullState, ReviewVerdict};
use crate::server::model::{PullNumber, ThreadNumber};

/// Reads null as the default, because both forges send null for many empty values.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// The default stands for a deleted account.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct User {
    id: i64,
    pub login: String,
    r#type: String,
}

impl From<User> for model::User {
    fn from(user: User) -> Self {
        // Gitea's own actors, such as that of Actions, have negative ids.
        Self { is_bot: user.r#type == "Bot" || user.id < 0, login: user.login }
    }
}

#[derive(Deserialize)]
pub struct Label {
    pub name: String,
}

#[derive(Deserialize)]
pub struct Repository {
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
pub struct Issue {
    number: ThreadNumber,
    pull_request: Option<IgnoredAny>,
    state: String,
    title: String,
    body: Option<String>,
    user: Option<User>,
    #[serde(default, deserialize_with = "or_default")]
    labels: Vec<Label>,
    html_url: String,
    updated_at: Timestamp,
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

impl From<Asset> for model::Upload {
    fn from(asset: Asset) -> Self {
        // The download address has Gitea's public name, under which the server may not reach it.
        Self { name: asset.name, link: format!("/attachments/{}", asset.uuid), create_time: asset.created_at }
    }
}

impl From<Issue> for model::Thread {
    fn from(issue: Issue) -> Self {
        Self {
            number: issue.number,
            is_pull: issue.pull_request.is_some(),
            is_open: issue.state == "open",
            title: issue.title,
            body: issue.body.unwrap_or_default(),
            author: issue.user.unwrap_or_default().into(),
            labels: issue.labels.into_iter().map(|label| label.name).collect(),
            url: issue.html_url,
            update_time: issue.updated_at,
            uploads: issue.assets.into_iter().map(Into::into).collect(),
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
    issue_url: Option<String>,
    pull_request_url: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    assets: Vec<Asset>,
}

impl Comment {
    pub fn thread(&self) -> Option<ThreadNumber> {
        let mut urls = self.issue_url.iter().chain(&self.pull_request_url);
        urls.find_map(|url| url.rsplit('/').next()?.parse().ok()).map(ThreadNumber)
    }
}

impl From<Comment> for model::Comment {
    fn from(comment: Comment) -> Self {
        let author = comment.user.unwrap_or_default().into();
        let uploads = comment.assets.into_iter().map(Into::into).collect();
        Self { id: comment.id, author, body: comment.body, create_time: comment.created_at, uploads }
    }
}

#[derive(Deserialize)]
pub struct Pull {
    number: PullNumber,
    #[serde(default)]
    node_id: String,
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
    mergeable: Option<bool>,
    /// Only on Gitea.
    merge_base: Option<String>,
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

    pub fn holds_its_base(&self) -> bool {
        self.merge_base.as_ref() == Some(&self.base.sha)
    }
}

impl From<Pull> for model::Pull {
    fn from(pull: Pull) -> Self {
        Self {
            state: match pull.state.as_str() {
                _ if pull.merged || pull.merged_at.is_some() => PullState::Merged,
                "open" => PullState::Open,
                _ => PullState::Closed,
            },
            number: pull.number,
            node_id: pull.node_id,
            title: pull.title,
            body: pull.body.unwrap_or_default(),
            url: pull.html_url,
            is_draft: pull.draft,
            head_commit: pull.head.sha,
            base_commit: pull.base.sha,
            mergeable: pull.mergeable,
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
}

impl Review {
    /// Returns `None` for a pending review, and for a request for a review, which Gitea lists among the reviews.
    pub fn submitted(self) -> Option<model::Review> {
        let verdict = match self.state.as_str() {
            "APPROVED" => ReviewVerdict::Approved,
            "CHANGES_REQUESTED" | "REQUEST_CHANGES" => ReviewVerdict::ChangesRequested,
            "COMMENTED" | "COMMENT" => ReviewVerdict::Commented,
            "DISMISSED" => ReviewVerdict::Dismissed,
            _ => return None,
        };
        Some(model::Review {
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

impl From<Status> for model::CiCheck {
    fn from(status: Status) -> Self {
        Self {
            state: match status.state.as_str() {
                "success" | "warning" => model::CiState::Passed,
                "skipped" => model::CiState::Skipped,
                "failure" | "error" => model::CiState::Failed,
                _ => model::CiState::Pending,
            },
            name: status.context,
            summary: status.description.unwrap_or_default(),
            url: status.target_url.unwrap_or_default(),
            log_id: None,
        }
    }
}
