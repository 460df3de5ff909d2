//! A repository on a forge, and people acting on it. The tests in `tests/forges` use a forge only through this module.

mod gitea;
mod github;
mod proxy;
mod site;

pub use gitea::Gitea;
pub use github::GitHub;
pub use proxy::Proxy;
pub use site::{Site, WEBHOOK_SECRET};

use super::Scratch;

/// The label that hands an issue to drover.
pub const LABEL: &str = "drover";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Person {
    /// Owns the repository.
    Maintainer,
    /// May only read the repository and comment.
    Outsider,
    /// The account of drover's token, which has write access and is no administrator.
    Bot,
}

impl Person {
    pub fn login(self) -> &'static str {
        match self {
            Self::Maintainer => "maintainer",
            Self::Outsider => "outsider",
            Self::Bot => "drover",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Comment {
    pub id: i64,
    pub author: String,
    pub body: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PullState {
    Open,
    Closed,
    Merged,
}

#[derive(Clone, Debug)]
pub struct Pull {
    pub number: i32,
    pub title: String,
    pub body: String,
    pub branch: String,
    pub head_commit: String,
    pub state: PullState,
    pub is_draft: bool,
    /// The logins of those who are asked for a review.
    pub reviewers: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Approve,
    RequestChanges,
    Comment,
}

/// A comment on a line of a pull request's new text.
#[derive(Clone, Debug, PartialEq)]
pub struct Inline {
    pub path: String,
    pub line: i64,
    pub body: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ci {
    Pending,
    Passed,
    Failed,
}

/// An entry in a thread's history.
#[derive(Clone, Debug, PartialEq)]
pub enum ThreadEvent {
    Commented(String),
    Closed,
}

/// Each action must succeed, and is the maintainer's unless it takes a person. Lists are oldest first. A "thread" is
/// an issue or a pull request. Tests run git without yielding, so a forge must not need the test's own thread.
pub trait Forge: Sized {
    /// A private repository with `LABEL` and no commit, whose default branch is `main`.
    async fn start(scratch: &Scratch) -> Self;

    /// The project's repository: an `http://` URL at the origin of the API, with no credential.
    fn git_url(&self) -> String;
    /// Where the maintainer's git fetches and pushes.
    fn maintainer_remote(&self) -> String;
    fn issue_url(&self, issue: i32) -> String;
    /// The lines of `[forge]` that name this forge, and suit its speed.
    fn settings(&self) -> String;
    /// The server's variable for the bot's token, and the token.
    fn token(&self) -> (&'static str, String);
    /// Another token of the bot's, which may read all that drover reads, and write nothing.
    async fn read_only_token(&self) -> String;

    /// Sends every event that drover uses to `url`.
    async fn add_webhook(&self, url: &str, secret: &str);
    /// The headers with which the forge would deliver a payload, given its HMAC-SHA256 in hex.
    fn webhook_headers(event: &str, delivery: &str, signature: &str) -> Vec<(&'static str, String)>;
    /// Removes `LABEL` from the repository.
    async fn delete_label(&self);

    async fn open_issue(&self, by: Person, title: &str, body: &str) -> i32;
    async fn edit_issue(&self, by: Person, issue: i32, body: &str);
    /// Drops a file into an issue, and gives the link that the forge's editor would write.
    async fn upload(&self, issue: i32, name: &str, content: &[u8]) -> String;
    async fn label(&self, issue: i32);
    async fn unlabel(&self, issue: i32);
    async fn close_issue(&self, issue: i32);
    async fn delete_issue(&self, issue: i32);
    async fn is_open(&self, issue: i32) -> bool;

    /// Gives the comment's id.
    async fn comment(&self, by: Person, thread: i32, body: &str) -> i64;
    async fn comments(&self, thread: i32) -> Vec<Comment>;
    async fn history(&self, thread: i32) -> Vec<ThreadEvent>;

    /// Returns all pull requests, whether open or not.
    async fn pulls(&self) -> Vec<Pull>;
    async fn edit_pull(&self, pull: i32, title: &str, body: &str);
    async fn review(&self, by: Person, pull: i32, verdict: Verdict, body: &str, inline: &[Inline]);
    /// What the bot has said in inline threads, each with the place of its thread.
    async fn inline_answers(&self, pull: i32) -> Vec<Inline>;
    /// Sets one check of a commit. A failed check reports `summary`.
    async fn set_ci(&self, commit: &str, check: &str, state: Ci, summary: &str);
    /// Merges a pull request that is not a draft, once the forge allows it.
    async fn merge(&self, pull: i32);
    async fn close_pull(&self, pull: i32);
    /// As on the forge's page, this closes the branch's pull request.
    async fn delete_branch(&self, branch: &str);
}

pub fn http_client() -> reqwest::Client {
    drover::tls::provider();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}
