//! The issues of a Linear team. An issue's key is its number in the team, and writes name it by its UUID.

use std::collections::BTreeSet;

use async_trait::async_trait;
use drover::settings::TrackerSettings;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Linear,
    api::decode,
    history::{self, Entry},
    markdown::{embedded_files, from_linear, issue_address, to_linear},
    records::{Change, CommentRecord, Details, Relation, Status, Summary, author},
    setup::user_filter,
    states::{CLOSED_TYPES, State, next_state},
};
use crate::server::{
    integrations::{
        error::Result,
        http::{unreadable, whole},
        integration::{Comment, Integration, Upload, User},
        tracker::{Blocker, ChangedIssue, Issue, IssueEvent, Tracker},
    },
    model::{IssueKey, IssueStage},
};

/// Linear keeps milliseconds.
fn time_value(time: Timestamp) -> String {
    format!("{time:.3}")
}

fn changed_filter(settings: &TrackerSettings, since: Option<Timestamp>) -> Value {
    let team = json!({"key": {"eqIgnoreCase": settings.project}});
    if let Some(since) = since {
        // Linear does not promise that a comment moves its issue's `updatedAt`.
        let changed = json!({"updatedAt": {"gte": time_value(since)}});
        return json!({"team": team, "or": [changed, {"comments": {"some": changed}}]});
    }
    let mut ways = vec![json!({"labels": {"some": {"name": {"eqIgnoreCase": settings.label}}}})];
    if let Some(user) = settings.assignee.as_deref().map(user_filter) {
        ways.extend([json!({"assignee": user}), json!({"delegate": user})]);
    }
    json!({"team": team, "state": {"type": {"nin": CLOSED_TYPES}}, "or": ways})
}

impl Linear {
    fn to_issue(&self, record: &Value) -> Result<Issue> {
        let Details { summary, title, description, url, attachments } = decode(record)?;
        let mut uploads = embedded_files(&description, summary.created_at);
        // Most of what Linear calls attachments are links to other services, and a guest can add one to any issue.
        let files = attachments.nodes.into_iter().filter(|it| self.upload_address(&it.url).is_some());
        let files = files.filter(|it| author(it.creator.as_ref(), &self.settings) == summary.author(&self.settings));
        uploads.extend(files.map(|it| Upload { name: it.title, link: it.url, create_time: it.created_at }));
        Ok(Issue {
            key: summary.status.key(&self.settings).ok_or_else(|| unreadable("as an issue of the team"))?,
            id: summary.status.id.clone(),
            is_open: summary.status.is_open(),
            is_handed_over: summary.is_handed_over(&self.settings),
            is_confidential: false,
            title,
            body: from_linear(&description),
            author: summary.author(&self.settings),
            url,
            update_time: summary.updated_at,
            uploads,
        })
    }

    async fn issue_id(&self, key: IssueKey) -> Result<String> {
        decode(&self.read_issue("IssueId", key, json!({})).await?["id"])
    }

    async fn read_history(&self, key: IssueKey) -> Result<(Summary, Vec<Entry>)> {
        let variables = json!({"label": self.settings.label});
        let (issue, entries) = self.read_issue_list::<Value>("History", key, variables, "history").await?;
        Ok((decode(&issue)?, whole(entries, "an issue's history")?))
    }

    /// Whether someone who may not steer can change the team's issues.
    async fn has_outsiders(&self) -> Result<bool> {
        if !self.settings.people.is_empty() {
            return Ok(true);
        }
        let data = self.query("Guests", json!({"team": self.settings.project})).await?;
        let members = &data["teams"]["nodes"][0]["members"];
        let has_guest = members["nodes"].as_array().is_none_or(|all| all.iter().any(|member| member["guest"] != false));
        Ok(has_guest || members["pageInfo"]["hasNextPage"] != false)
    }
}

#[async_trait]
impl Tracker for Linear {
    fn key_in(&self, reference: &str) -> Option<IssueKey> {
        let Some((workspace, key)) = issue_address(reference.trim()) else {
            return self.settings.number_in(reference.trim()).map(IssueKey);
        };
        // The workspace is known from the first poll on.
        let is_own = self.identity.get().is_none_or(|own| own.workspace.eq_ignore_ascii_case(&workspace));
        self.settings.number_in(&key).filter(|_| is_own).map(IssueKey)
    }

    async fn changed_issues(&self, since: Option<Timestamp>) -> Result<Vec<ChangedIssue>> {
        // A team that the key cannot see would otherwise look like one without issues.
        self.identity().await?;
        let variables = json!({"filter": changed_filter(&self.settings, since), "label": self.settings.label});
        let changes: Vec<Change> = self.list("Issues", variables, "issues").await?;
        let changed = changes.into_iter().filter_map(|Change { summary, comments }| {
            Some(ChangedIssue {
                key: summary.status.key(&self.settings)?,
                update_time: comments.nodes.iter().fold(summary.updated_at, |time, it| time.max(it.updated_at)),
                is_handed_over: summary.is_handed_over(&self.settings),
            })
        });
        Ok(changed.collect())
    }

    async fn issues_mentioning(&self, text: &str, since: Timestamp) -> Result<Vec<IssueKey>> {
        let variables = json!({"team": self.settings.project, "since": time_value(since)});
        let comments: Vec<Value> = self.list("NewComments", variables, "comments").await?;
        let matches = comments.iter().filter(|it| it["body"].as_str().is_some_and(|body| body.contains(text)));
        let numbers: BTreeSet<i32> =
            matches.filter_map(|it| self.settings.number_in(it["issue"]["identifier"].as_str()?)).collect();
        Ok(numbers.into_iter().map(IssueKey).collect())
    }

    async fn issue(&self, key: IssueKey) -> Result<Issue> {
        let record = self.read_issue("Issue", key, json!({"label": self.settings.label})).await?;
        self.to_issue(&record)
    }

    async fn history(&self, key: IssueKey) -> Result<Vec<IssueEvent>> {
        let (issue, entries) = self.read_history(key).await?;
        Ok(history::events(&issue, entries, &self.settings))
    }

    async fn editors_since(&self, issue: &Issue, time: Timestamp) -> Result<Vec<User>> {
        let (issue, entries) = self.read_history(issue.key).await?;
        let mut editors = history::editors_since(&entries, time, &self.settings);
        // Nobody can tell who made a change that Linear did not record.
        if history::may_have_unrecorded_edit(&issue, time) && self.has_outsiders().await? {
            editors.push(User::default());
        }
        Ok(editors)
    }

    async fn blockers(&self, key: IssueKey) -> Result<Vec<Blocker>> {
        let (_, relations) = self.read_issue_list::<Relation>("Relations", key, json!({}), "inverseRelations").await?;
        let open = relations.into_iter().filter(|it| it.kind == "blocks" && it.issue.is_open());
        let blockers = open.map(|it| match it.issue.key(&self.settings) {
            Some(key) => Blocker::Own(key),
            None => Blocker::Foreign(it.issue.identifier),
        });
        Ok(blockers.collect())
    }

    async fn issue_comments(&self, key: IssueKey) -> Result<Vec<Comment>> {
        let (_, mut records) = self.read_issue_list::<CommentRecord>("Comments", key, json!({}), "comments").await?;
        records.sort_by_key(|record| record.created_at);
        let comments = records.iter().map(|record| Comment {
            id: record.id.clone(),
            order: record.created_at.as_millisecond().max(1),
            author: author(record.user.as_ref().filter(|_| record.external_user.is_none()), &self.settings),
            body: from_linear(&record.body),
            create_time: record.created_at,
            uploads: embedded_files(&record.body, record.created_at),
        });
        Ok(comments.collect())
    }

    async fn comment_on_issue(&self, key: IssueKey, body: &str) -> Result<()> {
        let id = self.issue_id(key).await?;
        self.mutate("CreateComment", json!({"id": id, "body": to_linear(body)})).await.map(drop)
    }

    async fn edit_issue_comment(&self, _key: IssueKey, id: &str, body: &str) -> Result<()> {
        self.mutate("EditComment", json!({"id": id, "body": to_linear(body)})).await.map(drop)
    }

    async fn move_issue(&self, key: IssueKey, stage: IssueStage) -> Result<()> {
        let record = self.read_issue("Workflow", key, json!({})).await?;
        let issue: Status = decode(&record)?;
        let states: Vec<State> = decode(&record["team"]["states"]["nodes"])?;
        if issue.is_open()
            && let Some(next) = next_state(stage, &issue.state, &states, &self.settings)?
        {
            self.mutate("MoveIssue", json!({"id": issue.id, "state": next.id})).await?;
        }
        Ok(())
    }

    async fn link_pull(&self, key: IssueKey, url: &str, title: &str) -> Result<()> {
        // Linear updates the attachment that the issue already has with this address.
        let id = self.issue_id(key).await?;
        self.mutate("Link", json!({"id": id, "url": url, "title": title})).await.map(drop)
    }

    async fn create_issue(&self, title: &str, body: &str) -> Result<Issue> {
        let (team, _) = self.read_team().await?;
        let variables =
            json!({"teamId": team.id, "title": title, "body": to_linear(body), "label": self.settings.label});
        let created = self.mutate("CreateIssue", variables).await?;
        self.to_issue(&created["issue"])
    }
}
