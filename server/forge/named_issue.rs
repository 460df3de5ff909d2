//! Reads one issue for `drover replay`, with no database and no project. `drover::named_issue` is the protocol.

use std::{io, process::ExitCode};

use anyhow::Context;
use drover::{
    named_issue::{Answer, IssueText, Question},
    settings::Settings,
};

use super::hidden;
use crate::server::integrations::{Clients, IntegrationError};

/// A message that names more issues than this is about none of the later ones.
const MOST_LOOKUPS: usize = 5;

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> ExitCode {
    let answer: Answer = read_issue().await.map_err(|error| format!("{error:#}"));
    serde_json::to_writer(io::stdout(), &answer).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn read_issue() -> anyhow::Result<Option<IssueText>> {
    let Question { settings, git_url, references } = serde_json::from_reader(io::stdin())?;
    let (settings, clients) = (Settings::parse(&settings)?, Clients::default());
    let tracker = match (&settings.tracker, &settings.forge) {
        (Some(tracker), _) => clients.tracker("", tracker)?,
        (None, Some(forge)) => {
            let repo = forge.repo(&git_url).context("the repository's name on the forge is unknown; set forge.repo")?;
            clients.forge("", forge, &repo)?.tracker
        }
        (None, None) => return Ok(None),
    };
    for key in references.iter().filter_map(|word| tracker.key_in(word)).take(MOST_LOOKUPS) {
        match tracker.issue(key).await {
            // A pull request is not found either, which is right: its text describes the answer.
            Err(IntegrationError::NotFound(_)) => {}
            issue => {
                let issue = issue?;
                let (title, body) = (hidden::without_hidden_characters(&issue.title), hidden::visible(&issue.body));
                return Ok(Some(IssueText { url: issue.url, title, body }));
            }
        }
    }
    Ok(None)
}
