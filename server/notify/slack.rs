//! A notification as a message for Slack's incoming webhooks. Only drover's own words are markup: what a person or an
//! agent wrote is escaped, and stands in blocks of plain text, so it can neither mention nor link.

use drover::settings::Occasion;
use serde_json::{Value, json};
use url::Url;

use crate::server::model::Notification;

/// Slack refuses a message with a section of over 3,000 characters.
const LONGEST_SECTION: usize = 2900;

pub fn message(project: &str, it: &Notification, page: Option<&str>) -> Value {
    let news = match it.occasion {
        Occasion::Blocked => "is blocked",
        Occasion::AwaitingApproval => "awaits approval of its plan",
        Occasion::AwaitingMerge => "is ready for review",
        Occasion::Complete => "is complete",
        Occasion::Cancelled => "was cancelled",
    };
    let headline = format!("Task {} of {project} {news}", it.task);
    let plain = |text: &str| json!({"type": "plain_text", "text": escaped(text), "emoji": false});
    let mut blocks = vec![json!({"type": "header", "text": plain(&headline)})];
    let sections = [Some(&it.title), it.message.as_ref()].into_iter().flatten().filter(|text| !text.trim().is_empty());
    blocks.extend(sections.map(|text| json!({"type": "section", "text": plain(text)})));

    let places = [(page, "Dashboard"), (it.pr_url.as_deref(), "Pull request"), (it.issue_url.as_deref(), "Issue")];
    let links: Vec<Value> = places.into_iter().filter_map(|(address, label)| link(address?, label)).collect();
    if !links.is_empty() {
        blocks.push(json!({"type": "context", "elements": links}));
    }
    json!({"text": headline, "blocks": blocks, "unfurl_links": false, "unfurl_media": false})
}

fn link(address: &str, label: &str) -> Option<Value> {
    let url = Url::parse(address).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
    let target = escaped(&url.as_str().replace('|', "%7C"));
    Some(json!({"type": "mrkdwn", "text": format!("<{target}|{label}>"), "verbatim": true}))
}

/// Escapes `text`, and cuts it to fit a section. The cut never falls within an escape.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        match c {
            _ if escaped.len() > LONGEST_SECTION => return escaped + "…",
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            _ => escaped.push(c),
        }
    }
    escaped
}
