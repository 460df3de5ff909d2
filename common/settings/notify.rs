//! The settings for notifications, which say that a task needs a person or has ended.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct NotifySettings {
    /// The URL is read from an environment variable too, because a Slack webhook's URL is a secret.
    pub url_env: String,
    pub secret_env: Option<String>,
    pub format: NotifyFormat,
    pub on: Vec<Occasion>,
    pub dashboard_url: Option<String>,
}

impl Default for NotifySettings {
    fn default() -> Self {
        Self {
            url_env: "NOTIFY_URL".into(),
            secret_env: None,
            format: NotifyFormat::Json,
            on: Occasion::VARIANTS.into(),
            dashboard_url: None,
        }
    }
}

impl NotifySettings {
    /// Slack checks no signature, so its format needs no secret.
    pub fn secret_env(&self) -> Option<&str> {
        self.secret_env.as_deref().or((self.format == NotifyFormat::Json).then_some("NOTIFY_SECRET"))
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum NotifyFormat {
    Json,
    Slack,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize, strum::Display, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Occasion {
    Blocked,
    AwaitingApproval,
    AwaitingMerge,
    Complete,
    Cancelled,
}
