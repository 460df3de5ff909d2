//! Finds the issue that a past commit's message names. Its text is what a person would have given an agent.

use std::{
    io::Seek,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow};
use drover::named_issue::{ARGUMENT, Answer, IssueText, Question};

use super::{
    config::Configs,
    guard::host_of,
    records::{self, Records},
};
use crate::{local::program, output, repo::Repo};

/// The hosts whose kind of forge is known without a setting.
const KNOWN_FORGES: [(&str, &str); 2] = [("github.com", "github"), ("gitlab.com", "gitlab")];
const CLOSING_WORDS: [&str; 3] = ["clos", "fix", "resolv"];

pub struct Issues {
    /// Settings that say where the issues are. They are absent if that is unknown.
    settings: Option<String>,
    git_url: String,
    /// Whether the service has failed to answer, after which it is not asked again.
    has_failed: bool,
}

impl Issues {
    pub fn new(repo: &Repo, configs: &Configs) -> Self {
        let git_url = repo.origin_url().unwrap_or_else(|| repo.location.clone());
        let known = host_of(&git_url).and_then(|host| KNOWN_FORGES.into_iter().find(|(name, _)| *name == host.name));
        let given = configs.with_issues.as_ref().map(|file| file.text.clone());
        let settings = given.or(known.map(|(_, kind)| format!("forge.kind = '{kind}'")));
        Self { settings, git_url, has_failed: false }
    }

    /// An issue is read once, so that a resumed replay gives every configuration the same text.
    pub fn named_in(&mut self, message: &str, records: &Records) -> Result<Option<IssueText>> {
        let references = references_in(message);
        let Some(settings) = self.settings.clone().filter(|_| !references.is_empty()) else { return Ok(None) };
        let key = records::key(&["issue", &references.join(" ")]);
        let known: Option<IssueText> = records.get(&key)?;
        if known.is_some() || self.has_failed {
            return Ok(known);
        }
        match ask(&Question { settings, git_url: self.git_url.clone(), references }) {
            Ok(Some(issue)) => records.put(&key, &issue).map(|()| Some(issue)),
            Ok(None) => Ok(None),
            Err(error) => {
                self.has_failed = true;
                output::warning(&format!("cannot read issues, so the commits' messages are the tasks: {error:#}"));
                Ok(None)
            }
        }
    }
}

fn ask(question: &Question) -> Result<Option<IssueText>> {
    let mut input = tempfile::tempfile()?;
    serde_json::to_writer(&input, question)?;
    input.rewind()?;
    let mut server = Command::new(program::sibling("drover-server")?);
    let output = server.arg(ARGUMENT).stdin(input).stderr(Stdio::null()).output()?;
    let answer: Answer = serde_json::from_slice(&output.stdout).context("drover-server gave no answer")?;
    answer.map_err(|why| anyhow!(why))
}

/// Returns the words that look like "#12", "ENG-12" or an issue's address. Those that the message closes come first.
fn references_in(message: &str) -> Vec<String> {
    let words = message.split(|c: char| c.is_whitespace() || "()[]<>,;".contains(c));
    let words = Vec::from_iter(words.map(|word| word.trim_end_matches(['.', ':', '!'])).filter(|it| !it.is_empty()));
    let is_reference = |word: &str| word.ends_with(|c: char| c.is_ascii_digit()) && word.contains(['#', '-', '/']);
    let is_closing = |word: &str| CLOSING_WORDS.iter().any(|start| word.to_lowercase().starts_with(start));
    let mut places = Vec::from_iter((0..words.len()).filter(|&at| is_reference(words[at])));
    places.sort_by_key(|&at| at == 0 || !is_closing(words[at - 1]));
    places.into_iter().map(|at| words[at].to_owned()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_issue_that_a_message_closes_comes_first() {
        let message = "ENG-3: Read 2 dates (#40)\n\nSee https://forge.test/a/b/issues/5. Fixes: #12.";
        assert_eq!(super::references_in(message), ["#12", "ENG-3", "#40", "https://forge.test/a/b/issues/5"]);
    }
}
