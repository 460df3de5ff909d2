//! The interface to a tracker: the service that holds a project's issues.

use async_trait::async_trait;
use jiff::Timestamp;

use super::{
    error::Result,
    integration::{Comment, Integration, Upload, User},
};
use crate::server::model::{IssueKey, IssueStage};

/// The issues of one repository, team or project. People hand an issue over to drover with the label or the assignee
/// that the settings name.
#[async_trait]
pub trait Tracker: Integration {
    /// Reads the address of an issue's page, or a key such as ENG-12. Returns `None` for an issue of another place.
    fn key_in(&self, reference: &str) -> Option<IssueKey>;

    /// Returns the issues, open or closed, with a comment or any other change at or after `since`. It may return some
    /// that changed earlier. If `since` is `None`, returns at least the open issues that are handed over.
    async fn changed_issues(&self, since: Option<Timestamp>) -> Result<Vec<ChangedIssue>>;
    /// The issues with a comment that holds `text` and was made at or after `since`. It may return some more.
    async fn issues_mentioning(&self, text: &str, since: Timestamp) -> Result<Vec<IssueKey>>;
    /// Returns `NotFound` for an issue that was deleted or moved elsewhere, and for a pull request's number.
    async fn issue(&self, key: IssueKey) -> Result<Issue>;
    /// Returns the events oldest first. An issue that was created with the label or the assignee has such an event too.
    async fn history(&self, key: IssueKey) -> Result<Vec<IssueEvent>>;
    /// Who may have changed the issue's title or body since `time`. People who may steer can be left out. An editor
    /// whom the tracker cannot name is the default `User`.
    async fn editors_since(&self, issue: &Issue, time: Timestamp) -> Result<Vec<User>>;
    /// Whether anyone can guess the address of any upload, so that a link to one proves no right to read it.
    fn has_guessable_uploads(&self) -> bool {
        false
    }
    /// The open issues that the tracker's own links mark as blocking this one.
    async fn blockers(&self, key: IssueKey) -> Result<Vec<Blocker>>;

    /// The conversation, oldest first, without the tracker's own notes.
    async fn issue_comments(&self, key: IssueKey) -> Result<Vec<Comment>>;
    async fn comment_on_issue(&self, key: IssueKey, body: &str) -> Result<()>;
    async fn edit_issue_comment(&self, key: IssueKey, id: &str, body: &str) -> Result<()>;

    /// Moves an open issue to the state that stands for `stage`, if the tracker has one. A closed issue is left alone.
    /// Returns `Rejected`, naming the setting to correct, if the state is missing or cannot be reached.
    async fn move_issue(&self, key: IssueKey, stage: IssueStage) -> Result<()>;
    /// Shows the pull request on the issue, once however often it is called. A forge needs no call for that.
    async fn link_pull(&self, key: IssueKey, url: &str, title: &str) -> Result<()>;
    /// Opens an issue that is not handed over.
    async fn create_issue(&self, title: &str, body: &str) -> Result<Issue>;
}

#[derive(Clone, Debug)]
pub struct ChangedIssue {
    pub key: IssueKey,
    /// The time of the newest change or comment.
    pub update_time: Timestamp,
    /// The issue is open, and has the label or the assignee.
    pub is_handed_over: bool,
}

#[derive(Clone, Debug)]
pub struct Issue {
    pub key: IssueKey,
    /// An id that stays the same if the issue gets another key. A forge gives the number.
    pub id: String,
    pub is_open: bool,
    /// The issue is open, and has the label or the assignee.
    pub is_handed_over: bool,
    /// Fewer people may read the issue than its project's others.
    pub is_confidential: bool,
    pub title: String,
    pub body: String,
    pub author: User,
    /// The address of the issue's web page.
    pub url: String,
    pub update_time: Timestamp,
    pub uploads: Vec<Upload>,
}

#[derive(Clone, Debug)]
pub struct IssueEvent {
    /// A positive number that is higher for a later event.
    pub order: i64,
    pub actor: User,
    pub time: Timestamp,
    pub kind: IssueEventKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IssueEventKind {
    /// The issue got the label or the assignee.
    HandedOver,
    /// The issue lost the label or the assignee.
    Withdrawn,
    /// The issue was closed, completed or cancelled.
    Closed,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    Own(IssueKey),
    /// An issue of another repository, team or project, by the name that people know.
    Foreign(String),
}
