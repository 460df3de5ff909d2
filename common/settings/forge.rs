//! The settings for a project's forge: GitHub, Gitea or Forgejo.

use std::time::Duration;

use serde::Deserialize;

use super::Span;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct ForgeSettings {
    pub kind: ForgeKind,
    pub url: Option<String>,
    pub repo: Option<String>,
    pub token_env: Option<String>,
    pub app_id: Option<String>,
    pub app_key_env: String,
    pub webhook_secret_env: Option<String>,
    pub git_credential: CredentialSource,
    pub label: String,
    pub bots: Vec<String>,
    pub poll: Span,
    pub ci_wait: Span,
    pub write_spacing: Option<Span>,
    pub look_spacing: Option<Span>,
    pub reviewers: Vec<String>,
    pub auto_merge: bool,
    pub merge_method: MergeMethod,
    pub max_open_pulls: Option<u32>,
}

impl Default for ForgeSettings {
    fn default() -> Self {
        Self {
            kind: ForgeKind::Github,
            url: None,
            repo: None,
            token_env: None,
            app_id: None,
            app_key_env: "GITHUB_APP_KEY".into(),
            webhook_secret_env: None,
            git_credential: CredentialSource::Server,
            label: "drover".into(),
            bots: Vec::new(),
            poll: Span(Duration::from_mins(1)),
            ci_wait: Span(Duration::from_mins(2)),
            write_spacing: None,
            look_spacing: None,
            reviewers: Vec::new(),
            auto_merge: false,
            merge_method: MergeMethod::Squash,
            max_open_pulls: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    Github,
    #[serde(alias = "forgejo")]
    Gitea,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum CredentialSource {
    Server,
    Worker,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum MergeMethod {
    Merge,
    Squash,
    Rebase,
}

impl ForgeSettings {
    /// GitHub's API root, or the root of a Gitea instance, without a closing slash.
    pub fn url(&self) -> &str {
        self.url.as_deref().unwrap_or("https://api.github.com").trim_end_matches('/')
    }

    pub fn token_env(&self) -> &str {
        self.token_env.as_deref().unwrap_or(match self.kind {
            ForgeKind::Github => "GITHUB_TOKEN",
            ForgeKind::Gitea => "GITEA_TOKEN",
        })
    }

    /// The least time between two writes. GitHub asks for a second, which also keeps creations under its 80 a minute.
    pub fn write_spacing(&self) -> Duration {
        let usual = if self.kind == ForgeKind::Github { Duration::from_secs(1) } else { Duration::ZERO };
        self.write_spacing.map_or(usual, |set| set.0)
    }

    /// The time between periodic refreshes, counted across all watched pull requests. At 5 requests a refresh, the
    /// default for GitHub uses 3,000 of its 5,000 requests an hour.
    pub fn look_spacing(&self) -> Duration {
        let usual = if self.kind == ForgeKind::Github { Duration::from_secs(6) } else { Duration::from_millis(200) };
        self.look_spacing.map_or(usual, |set| set.0)
    }

    /// "owner/name": as it is set, or else the last two parts of the project's git URL.
    pub fn repo(&self, git_url: &str) -> Option<String> {
        let mut parts = git_url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
        let derived = parts.next().zip(parts.next()).map(|(name, owner)| format!("{owner}/{name}"));
        self.repo.clone().or(derived.filter(|_| !git_url.starts_with('/'))).filter(|repo| is_repo(repo))
    }

    /// Whether the server gives workers a credential for `git_url`. It does so only for the forge's own host.
    pub fn provides_credential(&self, git_url: &str) -> bool {
        let origin = |text: &str| {
            url::Url::parse(text).ok().filter(|url| url.scheme().starts_with("http")).map(|url| url.origin())
        };
        let hosts = [origin(self.url()), origin(&self.url().replacen("://api.", "://", 1))];
        self.git_credential == CredentialSource::Server && origin(git_url).is_some_and(|git| hosts.contains(&Some(git)))
    }
}

pub(super) fn is_repo(repo: &str) -> bool {
    let is_part = |part: &str| {
        !["", ".", ".."].contains(&part) && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    repo.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_repository_is_read_from_any_kind_of_git_url() {
        for url in ["https://github.com/ann/shop.git", "git@github.com:ann/shop", "ssh://git@host:22/ann/shop.git/"] {
            assert_eq!(ForgeSettings::default().repo(url).as_deref(), Some("ann/shop"));
        }
        assert_eq!(ForgeSettings::default().repo("/srv/git/shop"), None);
    }

    #[test]
    fn a_credential_is_lent_only_for_the_forges_own_host() {
        let github = ForgeSettings::default();
        assert!(github.provides_credential("https://github.com/ann/shop.git"));
        for url in ["https://mirror.example/ann/shop.git", "http://github.com/ann/shop", "git@github.com:ann/shop"] {
            assert!(!github.provides_credential(url));
        }
    }
}
