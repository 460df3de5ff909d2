//! Reads and writes comments. Jira's markup can hide nothing, so a comment's marker is kept in one of its properties.

use http::Method;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{Jira, next_order, text, wire};
use crate::server::{
    integrations::{
        error::Result,
        http::{readable, segment},
        integration::{Comment, Upload},
    },
    model::IssueKey,
};

const MARKER_PROPERTY: &str = "drover";
/// The property by which a service desk hides a comment from its customers.
const AUDIENCE_PROPERTY: &str = "sd.public.comment";
/// How far apart a comment and its author's upload may be, for a file that the comment shows with no name.
const UPLOAD_WINDOW: SignedDuration = SignedDuration::from_mins(10);

impl Jira {
    pub(super) async fn read_comments(&self, key: IssueKey) -> Result<Vec<Comment>> {
        let attachments: Vec<wire::Attachment> = readable(self.fetch(key).await?.fields.attachment, "attachments");
        let path = self.issue_path(key, "comment");
        let mut found: Vec<wire::Comment> = self.pages(&path, &[("expand", "properties")], "comments").await?;
        found.sort_by_key(|comment| comment.created);
        let (mut comments, mut order) = (Vec::new(), 0);
        for comment in found {
            order = next_order(order, comment.created);
            let marker = self.marker_of(&comment).await?;
            let text::Reading { markdown, files } = text::read(&comment.body, &self.site);
            // A task's text reaches a pull request, so a restricted comment counts only if it is addressed to drover.
            if is_restricted(&comment) && marker.is_none() && !markdown.starts_with("/drover") {
                continue;
            }
            comments.push(Comment {
                order,
                author: comment.author.user(),
                body: marker.map(|marker| marker + "\n").unwrap_or_default() + markdown.as_str(),
                create_time: comment.created,
                uploads: uploads(&comment, &files, &attachments),
                id: comment.id,
            });
        }
        Ok(comments)
    }

    /// Returns the addresses of the files that restricted comments show. Jira lists them among all the others.
    pub(super) async fn files_of_restricted_comments(
        &self,
        key: IssueKey,
        attachments: &[wire::Attachment],
    ) -> Result<Vec<String>> {
        if attachments.is_empty() {
            return Ok(Vec::new());
        }
        let path = self.issue_path(key, "comment");
        let found: Vec<wire::Comment> = self.pages(&path, &[("expand", "properties")], "comments").await?;
        let shown =
            |comment: &wire::Comment| uploads(comment, &text::read(&comment.body, &self.site).files, attachments);
        Ok(found.iter().filter(|comment| is_restricted(comment)).flat_map(shown).map(|upload| upload.link).collect())
    }

    async fn marker_of(&self, comment: &wire::Comment) -> Result<Option<String>> {
        let mut value = property(comment, MARKER_PROPERTY).cloned();
        // Jira does not document that a list gives properties, and without its marker a comment would be repeated.
        if comment.properties.is_none() && self.own_account().await?.id == comment.author.id() {
            let path = format!("comment/{}/properties/{MARKER_PROPERTY}", segment(&comment.id));
            value = self.get_unconfirmed::<Value>(&path).await?.map(|property| property["value"].clone());
        }
        let marker = value.as_ref().and_then(|value| value["marker"].as_str());
        Ok(marker.filter(|marker| is_marker(marker)).map(String::from))
    }

    /// Posts a comment, or replaces the one that `id` names.
    pub(super) async fn write_comment(&self, key: IssueKey, id: Option<&str>, body: &str) -> Result<()> {
        self.fetch(key).await?;
        let (first_line, rest) = body.split_once('\n').unwrap_or((body, ""));
        let (markdown, mut properties) = if is_marker(first_line) {
            (rest, vec![json!({"key": MARKER_PROPERTY, "value": {"marker": first_line}})])
        } else {
            (body, Vec::new())
        };
        // Plans and logs are not for a service desk's customers.
        if id.is_none() && self.read_project().await?.project_type_key.as_deref() == Some("service_desk") {
            properties.push(json!({"key": AUDIENCE_PROPERTY, "value": {"internal": true}}));
        }
        let (method, below) = match id {
            Some(id) => (Method::PUT, format!("comment/{}", segment(id))),
            None => (Method::POST, "comment".to_owned()),
        };
        let comment = json!({"body": text::write(markdown, self.edition), "properties": properties});
        self.write(method, &self.issue_path(key, &below), comment).await.map(drop)
    }
}

/// Whether `line` is one HTML comment and no more. Any author can set a property, which must not add unseen text.
fn is_marker(line: &str) -> bool {
    let inside = line.strip_prefix("<!-- ").and_then(|rest| rest.strip_suffix("-->"));
    inside.is_some_and(|inside| !inside.contains("-->") && !inside.contains(char::is_control))
}

fn property<'a>(comment: &'a wire::Comment, key: &str) -> Option<&'a Value> {
    comment.properties.as_ref()?.iter().find(|property| property["key"] == key).map(|property| &property["value"])
}

fn is_restricted(comment: &wire::Comment) -> bool {
    let internal = property(comment, AUDIENCE_PROPERTY).map(|value| &value["internal"]);
    !comment.visibility.is_null()
        || comment.jsd_public == Some(false)
        || internal.is_some_and(|it| it.as_bool() == Some(true) || it.as_str() == Some("true"))
}

/// Finds the files that a comment shows among the issue's attachments. Cloud's ids for them are those of another
/// service, so only a name or the time can tell.
fn uploads(comment: &wire::Comment, files: &[String], attachments: &[wire::Attachment]) -> Vec<Upload> {
    let has_unnamed = files.iter().any(String::is_empty);
    let is_shown = |attachment: &&wire::Attachment| {
        let is_near = comment.created.duration_since(attachment.created).abs() <= UPLOAD_WINDOW;
        let is_named = files.contains(&attachment.filename);
        if attachment.author.id() == comment.author.id() {
            is_named || (has_unnamed && is_near)
        } else {
            // The comment's author has not seen a file that someone else added later.
            let is_own =
                |it: &wire::Attachment| it.filename == attachment.filename && it.author.id() == comment.author.id();
            is_named && attachment.created <= comment.created && !attachments.iter().any(is_own)
        }
    };
    attachments.iter().filter(is_shown).map(wire::Attachment::upload).collect()
}
