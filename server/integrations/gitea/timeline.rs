//! Reads what has happened to a Gitea issue, and whether its text may have been edited.

use jiff::Timestamp;
use serde::Deserialize;

use crate::server::integrations::{
    forge::{ForgeError, IssueEvent, IssueEventKind, Result, Thread},
    http::Request,
    repo::Repo,
    wire,
};
use crate::server::model::ThreadNumber;

#[derive(Deserialize)]
struct Event {
    id: i64,
    r#type: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    user: wire::User,
    created_at: Timestamp,
    label: Option<wire::Label>,
    /// In a label event, "1" means that the label was added.
    body: String,
}

async fn events(repo: &Repo, number: ThreadNumber) -> Result<Vec<Event>> {
    let events: Vec<Option<Event>> = repo.list(&format!("issues/{number}/timeline"), &[]).await?;
    let mut events: Vec<Event> = events.into_iter().flatten().collect();
    events.sort_by_key(|event| event.id);
    Ok(events)
}

pub async fn history(repo: &Repo, number: ThreadNumber) -> Result<Vec<IssueEvent>> {
    let events = events(repo, number).await?.into_iter().filter_map(|event| {
        let kind = match event.r#type.as_str() {
            "label" if event.body == "1" => IssueEventKind::Labelled(event.label?.name),
            "close" => IssueEventKind::Closed,
            _ => return None,
        };
        Some(IssueEvent { id: event.id, actor: event.user.into(), time: event.created_at, kind })
    });
    Ok(events.collect())
}

/// Times are in whole seconds, so an edit in the same second as `time` counts.
pub async fn may_be_edited_since(repo: &Repo, issue: &Thread, time: Timestamp) -> Result<bool> {
    let (events, second) = (events(repo, issue.number).await?, time.as_second());
    if events.iter().any(|event| event.r#type == "change_title" && event.created_at.as_second() >= second) {
        return Ok(true);
    }
    if let Some(edits) = body_edits(repo, issue.number).await? {
        return Ok(edits.iter().any(|edit| edit.as_second() >= second));
    }
    // Only the time of the last change of any kind is known, and any change may hide an edit. So the issue counts as
    // unedited only if it last changed by `time`, or in the next second through someone other than its author.
    let is_last_change =
        |event: &Event| event.created_at == issue.update_time && event.user.login != issue.author.login;
    Ok(match issue.update_time.as_second() - second {
        ..=0 => false,
        1 => !events.iter().any(is_last_change),
        _ => true,
    })
}

/// Returns when the body was edited. The API does not record that, so this reads the history on the issue's web page.
/// That page accepts no token, so the result is `None` unless the issue is public.
async fn body_edits(repo: &Repo, number: ThreadNumber) -> Result<Option<Vec<Timestamp>>> {
    #[derive(Deserialize)]
    struct Versions {
        #[serde(deserialize_with = "wire::or_default")]
        results: Vec<Version>,
    }
    #[derive(Deserialize)]
    struct Version {
        /// HTML, in which names are escaped.
        name: String,
    }

    let path = format!("../../{}/{}/issues/{number}/content-history/list", repo.owner, repo.name);
    let reply = repo.http.send(&Request::get(repo.http.url(&path, &[("comment_id", "0")])), None).await;
    let mut versions = match reply.map(|reply| reply.json::<Versions>()).map_err(ForgeError::from) {
        Ok(Ok(versions)) => versions.results,
        Err(passing @ (ForgeError::Unavailable(_) | ForgeError::Limited { .. })) => return Err(passing),
        _ => return Ok(None),
    };
    // The last version is the original text, not an edit.
    versions.pop();
    Ok(versions
        .iter()
        .map(|version| version.name.rsplit_once("datetime=\"")?.1.split('"').next()?.parse().ok())
        .collect())
}
