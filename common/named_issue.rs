//! How `drover replay` asks `drover-server` for the issue that a commit's message names. Only the server has the
//! forges' clients. The question goes to its stdin and the answer comes from its stdout, both as JSON.

use serde::{Deserialize, Serialize};

/// The hidden first argument that selects this mode of `drover-server`.
pub const ARGUMENT: &str = "__issue";

#[derive(Deserialize, Serialize)]
pub struct Question {
    /// The text of a `drover.toml` with a forge or a tracker.
    pub settings: String,
    pub git_url: String,
    /// Words that may name an issue, the likeliest first.
    pub references: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct IssueText {
    pub url: String,
    pub title: String,
    pub body: String,
}

/// The first of the references that is an issue, or else why the service could not be asked.
pub type Answer = Result<Option<IssueText>, String>;
