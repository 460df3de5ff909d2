//! Reads, links and creates issues.

use http::Method;
use serde_json::{Value, json};

use super::{Edition, Jira, text, wire};
use crate::server::{
    integrations::{
        error::{IntegrationError, Result},
        http::{readable, unreadable, whole},
        integration::Integration,
        tracker::{Blocker, Issue},
    },
    model::IssueKey,
};

const FIELDS: &str =
    "summary,description,status,labels,assignee,creator,created,updated,attachment,issuelinks,security";
/// Jira's limit, in characters, for a summary and for a link's title and id.
const LONGEST_LINE: usize = 255;

impl Jira {
    /// Jira answers to an issue's old keys too, so every call about an issue begins with this one.
    pub(super) async fn fetch(&self, key: IssueKey) -> Result<wire::Issue> {
        self.fetch_with(key, &[("fields", FIELDS)]).await
    }

    /// Data Center gives the changelog only with its issue. Cloud has a paged list for it.
    pub(super) async fn fetch_with_changes(&self, key: IssueKey) -> Result<(wire::Fields, Vec<wire::Change>)> {
        let (issue, mut changes): (wire::Issue, Vec<wire::Change>) = match self.edition {
            Edition::Cloud => {
                let issue = self.fetch(key).await?;
                (issue, whole(self.pages(&self.issue_path(key, "changelog"), &[], "values").await?, "a changelog")?)
            }
            Edition::DataCenter => {
                let issue = self.fetch_with(key, &[("fields", FIELDS), ("expand", "changelog")]).await?;
                let changes = issue.changelog["histories"].as_array().cloned();
                (issue, whole(changes.ok_or_else(|| unreadable("for a changelog"))?, "a changelog")?)
            }
        };
        changes.sort_by_key(|change| change.created);
        Ok((issue.fields, changes))
    }

    async fn fetch_with(&self, key: IssueKey, query: &[(&str, &str)]) -> Result<wire::Issue> {
        let name = self.name_of(key);
        let issue: wire::Issue = match self.get(&format!("issue/{name}"), query).await {
            Err(IntegrationError::NotFound(_)) => return Err(IntegrationError::NotFound(format!("issue {name}"))),
            issue => issue?,
        };
        if self.own_key(&issue.key) != Some(key) {
            return Err(IntegrationError::NotFound(format!("issue {name}, which has moved to {:.40}", issue.key)));
        }
        Ok(issue)
    }

    pub(super) fn issue_path(&self, key: IssueKey, below: &str) -> String {
        format!("issue/{}/{below}", self.name_of(key))
    }

    pub(super) async fn read_issue(&self, key: IssueKey) -> Result<Issue> {
        let wire::Issue { id, fields, .. } = self.fetch(key).await?;
        let assignee = self.assignee().await?;
        let is_handed_over = self.is_handed_over(&fields, assignee.as_ref());
        let (author, mut uploads) = (fields.creator.user(), Vec::new());
        let attachments: Vec<wire::Attachment> = readable(fields.attachment, "attachments");
        let restricted = self.files_of_restricted_comments(key, &attachments).await?;
        for attachment in attachments.iter().filter(|attachment| !restricted.contains(&attachment.content)) {
            // People may attach files to the issues of others, and a stranger's file is no part of the request.
            let owner = attachment.author.user();
            if (!owner.id.is_empty() && owner.id == author.id) || self.may_steer(&owner).await? {
                uploads.push(attachment.upload());
            }
        }
        Ok(Issue {
            key,
            id,
            is_open: !fields.status.is_done(),
            is_handed_over,
            is_confidential: !fields.security.is_null(),
            title: fields.summary.unwrap_or_default(),
            body: text::read(&fields.description, &self.site).markdown,
            author,
            url: format!("{}/browse/{}", self.settings.url(), self.name_of(key)),
            update_time: fields.updated,
            uploads,
        })
    }

    pub(super) async fn read_blockers(&self, key: IssueKey) -> Result<Vec<Blocker>> {
        let links = self.fetch(key).await?.fields.issuelinks;
        let names = links.iter().filter_map(open_blocker);
        Ok(names.map(|name| self.own_key(name).map_or_else(|| Blocker::Foreign(name.into()), Blocker::Own)).collect())
    }

    pub(super) async fn add_remote_link(&self, key: IssueKey, url: &str, title: &str) -> Result<()> {
        self.fetch(key).await?;
        // Jira updates the link that has this id, if there is one. The end of an address is what tells it from others.
        let id = &url[url.ceil_char_boundary(url.len().saturating_sub(LONGEST_LINE))..];
        let link = json!({"globalId": id, "object": {"url": url, "title": one_line(title)}});
        self.write(Method::POST, &self.issue_path(key, "remotelink"), link).await.map(drop)
    }

    pub(super) async fn open_issue(&self, title: &str, body: &str) -> Result<Issue> {
        let types = self.read_project().await?.issue_types;
        let kind = plainest_type(&types).ok_or_else(|| {
            IntegrationError::Rejected(format!("{} has no ordinary issue type; add one such as Task", self.project))
        })?;
        let fields = json!({
            "project": {"key": self.project},
            "issuetype": {"id": kind.id},
            "summary": one_line(title),
            "description": text::write(body, self.edition),
        });
        let created: Value = self.write(Method::POST, "issue", json!({"fields": fields})).await?.json()?;
        let key = created["key"].as_str().and_then(|name| self.own_key(name));
        self.read_issue(key.ok_or_else(|| unreadable("for a new issue"))?).await
    }
}

/// Administrators can rename a link type and its two directions, so any one of the three names is enough.
fn open_blocker(link: &Value) -> Option<&str> {
    let name = |part: &str| link["type"][part].as_str().unwrap_or_default().to_lowercase();
    let blocks = name("name") == "blocks" || name("outward") == "blocks" || name("inward").ends_with("blocked by");
    let issue = &link["inwardIssue"];
    issue["key"].as_str().filter(|_| blocks && issue["fields"]["status"]["statusCategory"]["key"] != "done")
}

/// A subtask needs a parent, and an epic may need a name.
fn plainest_type(types: &[wire::IssueType]) -> Option<&wire::IssueType> {
    let usable = types.iter().filter(|it| !it.subtask && it.hierarchy_level.unwrap_or(0) == 0 && it.name != "Epic");
    usable.min_by_key(|it| (it.name != "Task", it.name != "Story"))
}

fn one_line(text: &str) -> String {
    // Jira counts UTF-16 units, of which a text never has more than it has bytes.
    let line = text.trim().replace(char::is_control, " ");
    line[..line.floor_char_boundary(LONGEST_LINE)].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_open_issue_on_the_inward_side_blocks() {
        let blocks = |kind: &Value, side: &str, category: &str| {
            let mut link = json!({"type": kind});
            link[side] = json!({"key": "ENG-1", "fields": {"status": {"statusCategory": {"key": category}}}});
            open_blocker(&link).is_some()
        };
        let renamed = json!({"name": "Dependency", "inward": "is blocked by", "outward": "holds up"});
        assert!(blocks(&renamed, "inwardIssue", "new"));
        assert!(!blocks(&renamed, "inwardIssue", "done"));
        assert!(!blocks(&renamed, "outwardIssue", "new"));
        assert!(!blocks(&json!({"name": "Relates"}), "inwardIssue", "new"));
    }
}
