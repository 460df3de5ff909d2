//! The records of Jira's replies, in both editions.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::server::integrations::{
    http::or_default,
    integration::{Upload, User},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Account {
    /// Only Cloud has this.
    pub account_id: Option<String>,
    pub account_type: Option<String>,
    /// Only Data Center has a key, which stays when the user's name changes.
    pub key: Option<String>,
    pub name: Option<String>,
    pub display_name: Option<String>,
    /// Cloud leaves this out if the person hides it.
    pub email_address: Option<String>,
    pub active: Option<bool>,
}

impl Account {
    pub fn id(&self) -> String {
        user_id(self.account_id.as_deref().or(self.key.as_deref()).unwrap_or_default())
    }

    pub fn user(&self) -> User {
        let name = self.name.clone().or_else(|| self.display_name.clone()).unwrap_or_default();
        User { id: self.id(), name, is_bot: self.account_type.as_deref() == Some("app") }
    }
}

/// An old key of Data Center is a user's name, which may hold a space.
pub fn user_id(id_or_key: &str) -> String {
    id_or_key.replace('%', "%25").replace(' ', "%20")
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    pub project_type_key: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub issue_types: Vec<IssueType>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IssueType {
    pub id: String,
    pub name: String,
    pub subtask: bool,
    pub hierarchy_level: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub id: String,
    pub name: String,
    pub status_category: Value,
}

impl Status {
    pub fn is_done(&self) -> bool {
        self.status_category["key"] == "done"
    }

    pub fn is_in_progress(&self) -> bool {
        self.status_category["key"] == "indeterminate"
    }
}

#[derive(Deserialize)]
pub struct Issue {
    pub id: String,
    pub key: String,
    pub fields: Fields,
    #[serde(default)]
    pub changelog: Value,
}

/// A search asks only for the first four.
#[derive(Deserialize)]
pub struct Fields {
    pub updated: Timestamp,
    pub status: Status,
    #[serde(default, deserialize_with = "or_default")]
    pub labels: Vec<String>,
    pub assignee: Option<Account>,
    pub created: Option<Timestamp>,
    /// Unlike the reporter, the creator cannot be set to someone else.
    #[serde(default, deserialize_with = "or_default")]
    pub creator: Account,
    pub summary: Option<String>,
    #[serde(default)]
    pub description: Value,
    #[serde(default, deserialize_with = "or_default")]
    pub attachment: Vec<Value>,
    #[serde(default, deserialize_with = "or_default")]
    pub issuelinks: Vec<Value>,
    /// The issue's security level, or null.
    #[serde(default)]
    pub security: Value,
}

#[derive(Deserialize)]
pub struct Attachment {
    pub filename: String,
    pub content: String,
    pub created: Timestamp,
    #[serde(default, deserialize_with = "or_default")]
    pub author: Account,
}

impl Attachment {
    pub fn upload(&self) -> Upload {
        Upload { name: self.filename.clone(), link: self.content.clone(), create_time: self.created }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comment {
    pub id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub author: Account,
    #[serde(default)]
    pub body: Value,
    pub created: Timestamp,
    #[serde(default)]
    pub visibility: Value,
    pub jsd_public: Option<bool>,
    pub properties: Option<Vec<Value>>,
}

/// An entry of an issue's changelog.
#[derive(Deserialize)]
pub struct Change {
    #[serde(default, deserialize_with = "or_default")]
    pub author: Account,
    pub created: Timestamp,
    pub items: Vec<FieldChange>,
}

#[derive(Deserialize)]
pub struct FieldChange {
    pub field: String,
    /// The ids of the old and the new value.
    pub from: Option<String>,
    pub to: Option<String>,
    #[serde(rename = "fromString")]
    pub old_text: Option<String>,
    #[serde(rename = "toString")]
    pub new_text: Option<String>,
}

#[derive(Deserialize)]
pub struct Transition {
    pub id: String,
    pub name: String,
    pub to: Status,
    #[serde(default)]
    pub fields: Value,
}
