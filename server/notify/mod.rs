//! Posts a notification to a project's receiver, signed as Standard Webhooks describes. The receiver's address is a
//! secret, so no error holds it.

mod slack;

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use drover::settings::{NotifyFormat, NotifySettings};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::Sha256;
use url::Url;

use crate::server::{http_client, model::Notification, projects::Project};

const TIMEOUT: Duration = Duration::from_secs(10);

pub enum SendError {
    Unavailable(String),
    Refused(String),
}

struct Receiver {
    url: Url,
    key: Option<Vec<u8>>,
}

impl Receiver {
    fn of(settings: &NotifySettings) -> Result<Self, String> {
        let variable = |name: &str| {
            let value = std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
            value.ok_or_else(|| format!("the server has no variable {name}, which [notify] needs; set it and restart"))
        };
        let url =
            Url::parse(&variable(&settings.url_env)?).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url =
            url.ok_or_else(|| format!("{} holds no http or https URL; correct it and restart", settings.url_env))?;
        let key = |name: &str| {
            let key = variable(name)?.strip_prefix("whsec_").and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
            key.filter(|key| !key.is_empty()).ok_or_else(|| {
                format!("{name} holds no key; make one with `echo whsec_$(openssl rand -base64 32)`, and restart")
            })
        };
        Ok(Self { url, key: settings.secret_env().map(key).transpose()? })
    }
}

/// What would keep a notification from being sent, with its remedy.
pub fn problem(settings: &NotifySettings) -> Option<String> {
    Receiver::of(settings).err()
}

pub async fn send(project: &Project, notification: &Notification) -> Result<(), SendError> {
    let Some(settings) = &project.settings.notify else { return Ok(()) };
    let receiver = Receiver::of(settings).map_err(SendError::Refused)?;
    let (name, task) = (&project.record.name, notification.task);
    let page = settings.dashboard_url.as_ref().map(|root| format!("{}/#/tasks/{task}", root.trim_end_matches('/')));
    let body = match settings.format {
        NotifyFormat::Json => payload(name, notification, page.as_deref()),
        NotifyFormat::Slack => slack::message(name, notification, page.as_deref()),
    }
    .to_string();

    // The id is the same on every try, so that a receiver can recognize a repeat.
    let id = format!("task-{task}-{}", notification.time.as_microsecond());
    let second = Timestamp::now().as_second();
    let mut request = http_client::shared().map_err(SendError::Unavailable)?.post(receiver.url).timeout(TIMEOUT);
    if let Some(key) = receiver.key {
        let mac = Hmac::<Sha256>::new_from_slice(&key).expect("HMAC takes a key of any length");
        let signature = mac.chain_update(format!("{id}.{second}.{body}")).finalize().into_bytes();
        request = request.header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
    }
    let request = request.header("content-type", "application/json").header("webhook-id", id);
    let receiver = format!("the receiver in {}", settings.url_env);
    let reply = request.header("webhook-timestamp", second).body(body).send().await.map_err(|error| {
        let cause = drover::client::root_cause(&error.without_url());
        SendError::Unavailable(format!("no answer from {receiver}: {cause}"))
    })?;
    let answer = format!("{receiver} answered {}", reply.status());
    match reply.status().as_u16() {
        200..=299 => Ok(()),
        408 | 429 | 500.. => Err(SendError::Unavailable(answer)),
        _ => Err(SendError::Refused(format!("{answer}; check its address, its secret and notify.format"))),
    }
}

/// The payload's field names match those of a task in the API.
fn payload(project: &str, it: &Notification, page: Option<&str>) -> Value {
    json!({
        "type": format!("task.{}", it.occasion),
        "timestamp": it.time,
        "data": {
            "id": it.task.to_string(),
            "project": project,
            "title": it.title,
            "author": it.author,
            "round": it.round,
            "currentPhase": it.phase,
            "reason": it.code.as_ref().map(|code| json!({"code": code, "message": it.message})),
            "branch": it.branch,
            "issueUrl": it.issue_url,
            "prUrl": it.pr_url,
            "costUsd": it.cost_usd,
            "dashboardUrl": page,
        },
    })
}
