//! How a project's repository is checked out and committed to, and what its commands may reach.

use serde::Deserialize;

/// The paths that are protected by default. CI's definitions run with the repository's secrets, and `drover.toml`
/// controls drover itself. The last two files name what a worker fetches, with its own credentials, for a task that
/// builds on this one.
pub(super) const PROTECTED: [&str; 13] = [
    ".github/workflows/",
    ".github/actions/",
    ".gitea/workflows/",
    ".forgejo/workflows/",
    ".circleci/config.yml",
    ".buildkite",
    ".woodpecker*",
    ".gitlab-ci.yml",
    "azure-pipelines.yml",
    "Jenkinsfile",
    "drover.toml",
    ".gitmodules",
    ".lfsconfig",
];

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct GitSettings {
    pub sparse: Vec<String>,
    pub filter: Option<String>,
    pub submodules: bool,
    pub max_file_mib: u32,
}

impl Default for GitSettings {
    fn default() -> Self {
        // GitHub and GitLab.com reject a push with a larger file.
        Self { sparse: Vec::new(), filter: None, submodules: true, max_file_mib: 100 }
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct CommitSettings {
    pub message: Option<String>,
    pub author: Option<String>,
    /// Whether to sign commits. If it is not set, a local checkout's `commit.gpgSign` decides.
    pub sign: Option<bool>,
    pub check: Option<String>,
}

impl CommitSettings {
    /// The name and address in "Name <address>".
    pub fn author(&self) -> Option<(&str, &str)> {
        let (name, address) = self.author.as_deref()?.trim().strip_suffix('>')?.split_once('<')?;
        let is_plain = |part: &str| !part.is_empty() && !part.contains(['<', '>', '\n']);
        Some((name.trim(), address.trim())).filter(|(name, address)| is_plain(name) && is_plain(address))
    }
}

/// The names of the worker's environment variables to pass to setup and to the checks.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct EnvSettings {
    pub setup: Vec<String>,
    pub checks: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    pub require: bool,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub hide: Vec<String>,
    pub checks_network: bool,
    pub network: Network,
    pub hosts: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    /// Only the base's own code reaches package registries, and the hosts that the base uses.
    Sealed,
    Listed,
    Open,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self {
            require: false,
            read: Vec::new(),
            write: Vec::new(),
            hide: Vec::new(),
            checks_network: true,
            network: Network::Listed,
            hosts: Vec::new(),
        }
    }
}
