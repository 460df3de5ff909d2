//! GitLab as a tracker.

use std::collections::HashSet;

use async_trait::async_trait;
use drover::lock;
use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{GitLab, merge_requests::fit_title, notes::Note, quick_actions, users::Account};
use crate::server::{
    integrations::{
        error::{IntegrationError, Result},
        http::or_default,
        integration::{Comment, User},
        tracker::{Blocker, ChangedIssue, Issue, IssueEvent, IssueEventKind, Tracker},
    },
    model::{IssueKey, IssueStage},
};

#[derive(Deserialize)]
struct IssueRecord {
    iid: i32,
    title: String,
    description: Option<String>,
    state: String,
    #[serde(default, deserialize_with = "or_default")]
    labels: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    author: Account,
    web_url: String,
    updated_at: Timestamp,
    moved_to_id: Option<i64>,
    #[serde(default, deserialize_with = "or_default")]
    confidential: bool,
}

/// A change of a label, which has `action` and `label`, or of the state, which has `state`.
#[derive(Deserialize)]
struct EventRecord {
    id: i64,
    #[serde(default, deserialize_with = "or_default")]
    user: Account,
    created_at: Timestamp,
    action: Option<String>,
    #[serde(default)]
    label: Value,
    state: Option<String>,
}

impl EventRecord {
    fn kind(&self, label: &str) -> Option<IssueEventKind> {
        match (self.action.as_deref(), self.state.as_deref()) {
            (Some("add"), _) if self.label["name"] == label => Some(IssueEventKind::HandedOver),
            (Some("remove"), _) if self.label["name"] == label => Some(IssueEventKind::Withdrawn),
            (_, Some("closed")) => Some(IssueEventKind::Closed),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
struct LinkRecord {
    iid: i32,
    project_id: i64,
    state: String,
    link_type: String,
    #[serde(default)]
    references: Value,
}

impl GitLab {
    /// GitLab tells labels apart by case.
    fn is_handed_over(&self, state: &str, labels: &[String]) -> bool {
        state == "opened" && labels.contains(&self.settings.label)
    }

    async fn issue_from(&self, record: IssueRecord) -> Result<Issue> {
        let author = self.user(&record.author).await?;
        Ok(Issue {
            key: IssueKey(record.iid),
            id: record.iid.to_string(),
            is_open: record.state != "closed",
            is_handed_over: self.is_handed_over(&record.state, &record.labels),
            is_confidential: record.confidential,
            title: record.title,
            body: quick_actions::restore(&record.description.unwrap_or_default()),
            author,
            url: record.web_url,
            update_time: record.updated_at,
            uploads: Vec::new(),
        })
    }
}

#[async_trait]
impl Tracker for GitLab {
    fn key_in(&self, reference: &str) -> Option<IssueKey> {
        read_key(&self.root, &self.repo, reference)
    }

    async fn changed_issues(&self, since: Option<Timestamp>) -> Result<Vec<ChangedIssue>> {
        let label = self.settings.label.as_str();
        let listed = match since {
            Some(since) => self.changed_near("issues", "Issue", since).await?,
            None => self.newest_first("issues", &[("state", "opened"), ("labels", label)]).await?,
        };
        let mut changed = Vec::new();
        for entry in listed {
            let is_handed_over = self.is_handed_over(&entry.state, &entry.labels);
            changed.push(ChangedIssue { key: IssueKey(entry.iid), update_time: entry.updated_at, is_handed_over });
        }
        // A change of labels may have left `updated_at` as it was. A comparison with the last poll shows that, unless
        // the label was taken off and put back, so an issue that has it counts as changed for a while.
        let recently = Timestamp::now() - SignedDuration::from_mins(2);
        let now: HashSet<IssueKey> = changed.iter().filter(|it| it.is_handed_over).map(|it| it.key).collect();
        let before = std::mem::replace(&mut *lock(&self.labelled), now);
        changed.retain(|issue| {
            since.is_none_or(|since| issue.update_time >= since)
                || (issue.is_handed_over && issue.update_time > recently)
                || issue.is_handed_over != before.contains(&issue.key)
        });
        Ok(changed)
    }

    /// GitLab's search of notes has a low rate limit and may lag, so this returns every issue that has changed.
    async fn issues_mentioning(&self, _text: &str, since: Timestamp) -> Result<Vec<IssueKey>> {
        let listed = self.changed_near("issues", "Issue", since).await?;
        Ok(listed.iter().filter(|entry| entry.updated_at >= since).map(|entry| IssueKey(entry.iid)).collect())
    }

    async fn issue(&self, key: IssueKey) -> Result<Issue> {
        let record: IssueRecord = self.api.get(&format!("issues/{key}")).await?;
        // A move leaves a closed copy behind.
        if record.moved_to_id.is_some() && record.state == "closed" {
            return Err(IntegrationError::NotFound(format!("issue #{key}, since it was moved to another project")));
        }
        self.issue_from(record).await
    }

    async fn history(&self, key: IssueKey) -> Result<Vec<IssueEvent>> {
        let mut records: Vec<EventRecord> = self.api.list(&format!("issues/{key}/resource_label_events"), &[]).await?;
        let states: Vec<EventRecord> = self.api.list(&format!("issues/{key}/resource_state_events"), &[]).await?;
        records.extend(states);
        // The two lists count their ids separately, so the time gives the order.
        records.sort_by_key(|record| (record.created_at, record.state.is_some(), record.id));
        let (mut events, mut order) = (Vec::new(), 0);
        for record in records {
            let Some(kind) = record.kind(&self.settings.label) else { continue };
            order = record.created_at.as_microsecond().max(order + 1);
            let actor = self.user(&record.user).await?;
            events.push(IssueEvent { order, actor, time: record.created_at, kind });
        }
        Ok(events)
    }

    async fn editors_since(&self, issue: &Issue, time: Timestamp) -> Result<Vec<User>> {
        let (notes, mut editors) = (self.issue_notes(issue.key).await?, Vec::new());
        for note in notes.iter().filter(|note| note.created_at >= time && records_edit(note)) {
            editors.push(self.user(&note.author).await?);
        }
        Ok(editors)
    }

    async fn blockers(&self, key: IssueKey) -> Result<Vec<Blocker>> {
        let mut links: Vec<LinkRecord> = self.api.list(&format!("issues/{key}/links"), &[]).await?;
        links.retain(|link| link.link_type == "is_blocked_by" && link.state != "closed");
        if links.is_empty() {
            return Ok(Vec::new());
        }
        let own = self.project().await?.id;
        let blocker = |link: LinkRecord| match link.references["full"].as_str() {
            _ if link.project_id == own => Blocker::Own(IssueKey(link.iid)),
            Some(name) => Blocker::Foreign(name.into()),
            None => Blocker::Foreign(format!("issue {} of project {}", link.iid, link.project_id)),
        };
        Ok(links.into_iter().map(blocker).collect())
    }

    async fn issue_comments(&self, key: IssueKey) -> Result<Vec<Comment>> {
        let notes = self.issue_notes(key).await?;
        self.comments_among(notes).await
    }

    async fn comment_on_issue(&self, key: IssueKey, body: &str) -> Result<()> {
        self.add_note(&format!("issues/{key}"), body).await
    }

    async fn edit_issue_comment(&self, key: IssueKey, id: &str, body: &str) -> Result<()> {
        self.edit_note(&format!("issues/{key}"), id, body).await
    }

    async fn move_issue(&self, key: IssueKey, stage: IssueStage) -> Result<()> {
        if stage == IssueStage::Done && self.issue(key).await?.is_open {
            self.api.write(Method::PUT, &format!("issues/{key}"), json!({"state_event": "close"})).await?;
        }
        Ok(())
    }

    /// GitLab links the two itself, because the merge request's description names the issue.
    async fn link_pull(&self, _key: IssueKey, _url: &str, _title: &str) -> Result<()> {
        Ok(())
    }

    async fn create_issue(&self, title: &str, body: &str) -> Result<Issue> {
        let fields = json!({"title": fit_title(title), "description": body});
        let record: IssueRecord = self.api.write(Method::POST, "issues", fields).await?.json()?;
        self.issue_from(record).await
    }
}

/// Newer releases wrap the note about a title in HTML, so the words may stand anywhere.
fn records_edit(note: &Note) -> bool {
    note.system && ["changed the description", "changed title"].iter().any(|words| note.body.contains(words))
}

fn read_key(root: &Url, repo: &str, reference: &str) -> Option<IssueKey> {
    let reference = reference.trim();
    let number = match reference.strip_prefix('#') {
        Some(number) => number.to_owned(),
        None => {
            let url = Url::parse(reference).ok().filter(|url| url.host_str() == root.host_str())?;
            let (project, page) = url.path().strip_prefix(root.path())?.split_once("/-/")?;
            let (kind, number) = page.trim_end_matches('/').split_once('/')?;
            (project.eq_ignore_ascii_case(repo) && ["issues", "work_items"].contains(&kind))
                .then(|| number.to_owned())?
        }
    };
    let is_digits = number.bytes().all(|byte| byte.is_ascii_digit());
    number.parse::<i32>().ok().filter(|number| is_digits && *number > 0).map(IssueKey)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_projects_issues_have_a_key() {
        let root = Url::parse("https://host.test/lab/").unwrap();
        let key = |reference: &str| read_key(&root, "a/b/shop", &reference.replace('~', "https://host.test/lab"));
        for own in ["#12", "~/a/b/shop/-/issues/12", "~/A/b/shop/-/work_items/12/?x=1#note_3"] {
            assert_eq!(key(own), Some(IssueKey(12)), "{own}");
        }
        for other in [
            "!12",
            "#0",
            "#+12",
            "#99999999999",
            "~/a/b/shop/-/merge_requests/12",
            "~/b/shop/-/issues/12",
            "~/a/b/shop/more/-/issues/12",
            "https://other.test/lab/a/b/shop/-/issues/12",
        ] {
            assert_eq!(key(other), None, "{other}");
        }
    }
}
