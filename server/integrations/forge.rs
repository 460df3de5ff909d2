//! The interface to a forge, in terms that are specific to neither GitHub nor Gitea.

use async_trait::async_trait;
use jiff::Timestamp;
use url::Url;

pub use crate::server::model::ReviewThread;
use crate::server::model::{PullNumber, ThreadNumber};

#[derive(Clone, Debug, thiserror::Error)]
pub enum ForgeError {
    /// No call is sent before `until`.
    #[error("the forge's rate limit is reached until {until:.0}")]
    Limited { until: Timestamp },
    /// The failure may be temporary. A write that fails this way may or may not have happened.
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

/// One repository on one forge. Lists are complete: an implementation reads every page.
///
/// Issues and pull requests share their numbers, and either is called a thread.
#[async_trait]
pub trait Forge: CommonCalls {
    /// Lists what would keep drover from working here, such as a missing permission or label, each with its remedy.
    async fn problems(&self, label: &str) -> Vec<String>;
    /// Returns false for a user who does not exist.
    async fn can_write(&self, login: &str) -> Result<bool>;

    /// Returns the events in which an issue was labelled or closed, oldest first.
    async fn history(&self, number: ThreadNumber) -> Result<Vec<IssueEvent>>;
    /// Whether the issue's title or body has changed since `time`. Returns true if the forge cannot rule that out.
    async fn may_be_edited_since(&self, issue: &Thread, time: Timestamp) -> Result<bool>;

    /// The full address of `link`, if that names an upload on this forge's own hosts.
    fn upload_address(&self, link: &str) -> Option<Url>;

    /// The open pull requests from this branch of this repository.
    async fn open_pulls_of(&self, branch: &str) -> Result<Vec<Pull>>;
    async fn pull(&self, number: PullNumber) -> Result<Pull>;
    /// Opens the pull request as a draft, if the repository supports drafts.
    async fn create_pull(&self, pull: &NewPull) -> Result<Pull>;
    /// The title without the prefix that marks a draft on this forge, if it has one.
    fn plain_title<'a>(&self, pull: &'a Pull) -> &'a str;
    /// Attaches a picture to the pull request, unless it has one of that name. Returns the picture's address, or `None`
    /// if the forge's API takes no files.
    async fn attach_picture(&self, number: PullNumber, name: &str, content: Vec<u8>) -> Result<Option<String>>;
    /// Marks a draft as ready for review. A pull request that is not a draft is left alone.
    async fn mark_ready(&self, pull: &Pull) -> Result<()>;
    /// Merges only if the head is `commit`. Returns `Rejected` if it is not, or if the forge's rules forbid it for now.
    async fn merge(&self, number: PullNumber, commit: &str, method: drover::settings::MergeMethod) -> Result<()>;
    /// Whether an open pull request conflicts with its base. Returns `None` if the forge cannot tell at present.
    async fn has_conflict(&self, pull: &Pull) -> Result<Option<bool>>;

    async fn review_comments(&self, number: PullNumber, review: i64) -> Result<Vec<InlineComment>>;
    /// Answers in the thread of an inline comment, unless that thread already holds this very `body`.
    async fn answer(&self, number: PullNumber, thread: &ReviewThread, body: &str) -> Result<()>;

    /// The newest state of every check and status on exactly this commit.
    async fn ci(&self, commit: &str) -> Result<Vec<CiCheck>>;
}

/// The calls of a `Forge` that are the same on GitHub and Gitea, and so are implemented once.
#[async_trait]
pub trait CommonCalls: Send + Sync {
    /// The login that drover's comments appear under.
    async fn login(&self) -> Result<String>;
    /// Returns a credential for one fetch or push over HTTP, with as few rights as the forge allows.
    async fn git_credential(&self, may_push: bool) -> Result<GitCredential>;
    /// Returns the threads, open or closed, with a comment, label, review or change of state at or after `since`. If
    /// `since` is `None`, returns all open threads.
    async fn changed_threads(&self, since: Option<Timestamp>) -> Result<Vec<Thread>>;
    /// The threads with a comment that holds `text` and was made at or after `since`.
    async fn threads_mentioning(&self, text: &str, since: Timestamp) -> Result<Vec<ThreadNumber>>;
    async fn thread(&self, number: ThreadNumber) -> Result<Thread>;
    /// The conversation, oldest first, without reviews.
    async fn comments(&self, thread: ThreadNumber) -> Result<Vec<Comment>>;
    async fn create_comment(&self, thread: ThreadNumber, body: &str) -> Result<()>;
    async fn edit_comment(&self, id: i64, body: &str) -> Result<()>;
    /// Without a `title`, the pull request keeps its own.
    async fn edit_pull(&self, number: PullNumber, title: Option<&str>, body: &str) -> Result<()>;
    /// Reads a file of at most `limit` bytes from an address that `Forge::upload_address` gave.
    async fn download(&self, address: &Url, limit: usize) -> Result<Vec<u8>>;
    /// Asks people for a review. A name like "org/team" is a team.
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
    /// The address of the thread's web page.
    pub url: String,
    pub update_time: Timestamp,
    pub uploads: Vec<Upload>,
}

/// A file that is attached to an issue or a comment, whether or not the text links to it.
#[derive(Clone, Debug)]
pub struct Upload {
    pub name: String,
    /// A link that `Forge::upload_address` understands.
    pub link: String,
    pub create_time: Timestamp,
}

#[derive(Clone, Debug)]
pub struct IssueEvent {
    /// Later events have higher ids.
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
    /// Later comments have higher ids.
    pub id: i64,
    pub author: User,
    pub body: String,
    pub create_time: Timestamp,
    pub uploads: Vec<Upload>,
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
    /// The id by which GitHub's GraphQL API names the pull request.
    pub node_id: String,
    pub title: String,
    pub body: String,
    /// The address of the pull request's web page.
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

/// A neutral check counts as passed. A cancelled or timed-out check counts as failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CiState {
    Pending,
    Passed,
    Failed,
    /// The check did not run.
    Skipped,
}

/// What to refresh because of a webhook. Nothing else in the payload is trusted.
#[derive(Clone, Debug, PartialEq)]
pub enum Hint {
    Thread(ThreadNumber),
    /// The commit has a new CI result.
    Commit(String),
    /// The branch has moved, so pull requests into it may now conflict.
    Branch(String),
}
