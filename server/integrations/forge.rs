//! What drover knows of a forge, in words that belong to none of them.

use async_trait::async_trait;
use jiff::Timestamp;

pub use crate::server::model::ReviewThread;
use crate::server::model::{PullNumber, ThreadNumber};

#[derive(Clone, Debug, thiserror::Error)]
pub enum ForgeError {
    /// No call is sent before `until`.
    #[error("the forge's rate limit is reached until {until:.0}")]
    Limited { until: Timestamp },
    /// It may pass. A write that ends so may or may not have happened.
    #[error("the forge is unavailable: {0}")]
    Unavailable(String),
    /// The credential is missing or wrong, or lacks a permission, which the message names with the remedy.
    #[error("{0}")]
    Denied(String),
    #[error("the forge has no {0}")]
    NotFound(String),
    #[error("the forge refused: {0}")]
    Rejected(String),
}

pub type Result<T, E = ForgeError> = std::result::Result<T, E>;

/// One repository on one forge. Lists are whole: an implementation follows the pages.
///
/// Issues and pull requests share their numbers, and either is called a thread.
#[async_trait]
pub trait Forge: CommonCalls {
    /// What would keep drover from working here, each with its remedy: a permission, the label, the repository.
    async fn problems(&self, label: &str) -> Vec<String>;
    /// False for a user who does not exist.
    async fn can_write(&self, login: &str) -> Result<bool>;

    /// Who labelled and closed an issue, oldest first.
    async fn history(&self, number: ThreadNumber) -> Result<Vec<IssueEvent>>;
    /// Whether the issue's title or body has changed since `time`. True if the forge leaves that open.
    async fn may_be_edited_since(&self, issue: &Thread, time: Timestamp) -> Result<bool>;

    /// The open pull request from this branch of this repository.
    async fn open_pull_of(&self, branch: &str) -> Result<Option<Pull>>;
    async fn pull(&self, number: PullNumber) -> Result<Pull>;
    /// As a draft, where the repository has drafts.
    async fn create_pull(&self, pull: &NewPull) -> Result<Pull>;
    /// Ends the draft, if it is one.
    async fn mark_ready(&self, pull: &Pull) -> Result<()>;
    /// Merges only if the head is `commit`. `Rejected` if it is not, or if the forge's own rules forbid it for now.
    async fn merge(&self, number: PullNumber, commit: &str, method: drover::settings::MergeMethod) -> Result<()>;
    /// Whether an open pull request conflicts with its base. Nothing if the forge cannot tell at present.
    async fn has_conflict(&self, pull: &Pull) -> Result<Option<bool>>;

    async fn review_comments(&self, number: PullNumber, review: i64) -> Result<Vec<InlineComment>>;
    /// Answers in the thread of an inline comment, unless that thread already holds this very `body`.
    async fn answer(&self, number: PullNumber, thread: &ReviewThread, body: &str) -> Result<()>;

    /// The newest state of every check and status on exactly this commit.
    async fn ci(&self, commit: &str) -> Result<Vec<CiCheck>>;
}

/// The calls of a `Forge` that GitHub and Gitea spell alike, and so implement once.
#[async_trait]
pub trait CommonCalls: Send + Sync {
    /// The login that drover's comments appear under.
    async fn login(&self) -> Result<String>;
    /// For one fetch or push over HTTP, and as narrow as the forge allows.
    async fn git_credential(&self, may_push: bool) -> Result<GitCredential>;
    /// The threads, open or closed, with a comment, label, review or change of state at or after `since`.
    /// Without `since`: the open ones.
    async fn changed_threads(&self, since: Option<Timestamp>) -> Result<Vec<Thread>>;
    /// The threads with a comment that holds `text` and was made at or after `since`.
    async fn threads_mentioning(&self, text: &str, since: Timestamp) -> Result<Vec<ThreadNumber>>;
    async fn thread(&self, number: ThreadNumber) -> Result<Thread>;
    /// The conversation, oldest first, without reviews.
    async fn comments(&self, thread: ThreadNumber) -> Result<Vec<Comment>>;
    async fn create_comment(&self, thread: ThreadNumber, body: &str) -> Result<()>;
    async fn edit_comment(&self, id: i64, body: &str) -> Result<()>;
    async fn set_pull_body(&self, number: PullNumber, body: &str) -> Result<()>;
    /// A name like "org/team" is a team.
    async fn request_reviews(&self, number: PullNumber, reviewers: &[String]) -> Result<()>;
    async fn close_pull(&self, number: PullNumber) -> Result<()>;
    /// The submitted reviews, oldest first. Pending ones are left out.
    async fn reviews(&self, number: PullNumber) -> Result<Vec<Review>>;
    /// The end of a failed check's log, of at most `limit` bytes, or "" if the forge does not have it.
    async fn ci_log(&self, check: &CiCheck, limit: usize) -> Result<String>;
}

pub struct GitCredential {
    pub username: String,
    pub password: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub login: String,
    pub is_bot: bool,
}

#[derive(Clone, Debug)]
pub struct Thread {
    pub number: ThreadNumber,
    pub is_pull: bool,
    pub is_open: bool,
    pub title: String,
    pub body: String,
    pub author: User,
    pub labels: Vec<String>,
    /// Its page, for people.
    pub url: String,
    pub update_time: Timestamp,
}

#[derive(Clone, Debug)]
pub struct IssueEvent {
    /// Rises with time.
    pub id: i64,
    pub actor: User,
    pub time: Timestamp,
    pub kind: IssueEventKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum IssueEventKind {
    Labelled(String),
    Closed,
}

#[derive(Clone, Debug)]
pub struct Comment {
    /// Rises with time.
    pub id: i64,
    pub author: User,
    pub body: String,
    pub create_time: Timestamp,
}

#[derive(Clone, Debug)]
pub struct NewPull {
    pub title: String,
    pub body: String,
    pub branch: String,
    pub base: String,
}

#[derive(Clone, Debug)]
pub struct Pull {
    pub number: PullNumber,
    /// What the forge's other calls name it by, if that is not its number.
    pub node_id: String,
    pub title: String,
    /// Its page, for people.
    pub url: String,
    pub state: PullState,
    pub is_draft: bool,
    pub head_commit: String,
    pub base_commit: String,
    /// The forge's raw answer, which only `Forge::has_conflict` can interpret.
    pub mergeable: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PullState {
    Open,
    Closed,
    Merged,
}

#[derive(Clone, Debug)]
pub struct Review {
    pub id: i64,
    pub author: User,
    pub verdict: ReviewVerdict,
    pub body: String,
    /// The commit that the reviewer saw.
    pub commit: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReviewVerdict {
    Approved,
    ChangesRequested,
    Commented,
    Dismissed,
}

#[derive(Clone, Debug)]
pub struct InlineComment {
    pub thread: ReviewThread,
    pub body: String,
}

#[derive(Clone, Debug)]
pub struct CiCheck {
    pub name: String,
    pub state: CiState,
    /// The forge's short description of the result.
    pub summary: String,
    pub url: String,
    /// What `Forge::ci_log` needs, if the forge keeps this check's log.
    pub log_id: Option<i64>,
}

/// A neutral check has passed. A cancelled or timed-out one has failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CiState {
    Pending,
    Passed,
    Failed,
    /// It checked nothing.
    Skipped,
}

/// What a webhook says is worth a look. Nothing else of it is believed.
#[derive(Clone, Debug, PartialEq)]
pub enum Hint {
    Thread(ThreadNumber),
    /// Its CI has news.
    Commit(String),
    /// It has moved, so pull requests into it may now conflict.
    Branch(String),
}
