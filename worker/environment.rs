//! Decides which of the worker's environment variables a program may see, and which of them are secrets.

use std::{env, ffi::OsString};

use serde::{Deserialize, Serialize};

/// The variables that toolchains need. A trailing `*` matches any suffix.
const TOOLCHAINS: &str = "
    PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ TMPDIR
    XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy
    SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO
    CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH SDKROOT DEVELOPER_DIR
    CARGO_HOME CARGO_HTTP_CAINFO CARGO_BUILD_JOBS RUSTUP_HOME RUSTUP_TOOLCHAIN RUSTC_WRAPPER RUSTFLAGS SCCACHE_DIR
    GOROOT GOPATH GOBIN GOCACHE GOMODCACHE GOFLAGS GOPROXY GOPRIVATE GOSUMDB GONOSUMDB GOTOOLCHAIN
    NODE_PATH NVM_DIR PNPM_HOME VOLTA_HOME COREPACK_HOME BUN_INSTALL NPM_CONFIG_REGISTRY npm_config_registry
    PYENV_ROOT PYENV_VERSION VIRTUAL_ENV CONDA_PREFIX PIP_INDEX_URL PIP_CERT PIP_CONFIG_FILE PIP_TRUSTED_HOST
    UV_INDEX_URL UV_DEFAULT_INDEX UV_CACHE_DIR
    JAVA_HOME GRADLE_USER_HOME MAVEN_HOME ANDROID_HOME DOTNET_ROOT GEM_HOME GEM_PATH RBENV_ROOT
    ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR";

/// The toolchains' variables that give a package registry's address.
const REGISTRIES: &str = "GOPROXY NPM_CONFIG_REGISTRY npm_config_registry PIP_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX";

/// Credentials for git and forges, which no setting can pass on.
const WITHHELD: &str = "
    SSH_AUTH_SOCK SSH_ASKPASS GIT_ASKPASS GIT_SSH* GIT_CONFIG_COUNT GIT_CONFIG_KEY_* GIT_CONFIG_VALUE_*
    GIT_CONFIG_PARAMETERS GITHUB_TOKEN GH_TOKEN GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN GITEA_TOKEN GITLAB_TOKEN
    LINEAR_API_KEY JIRA_TOKEN
    DROVER_TOKEN_FILE DROVER_DATABASE_URL";

const SECRET_WORDS: &str = "
    KEY APIKEY TOKEN AUTHTOKEN PAT SECRET PASSWORD PGPASSWORD PASSWD PASS PASSPHRASE PWD
    CREDENTIAL CREDENTIALS CREDS AUTH HEADERS";

/// The variables that a program gets.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Environment(Vec<(String, OsString)>);

impl Environment {
    /// The worker's variables for toolchains, and those that `more` names.
    pub fn allowing(more: &[&str]) -> Self {
        Self::select(Self::whole().0.into_iter(), more)
    }

    /// All of the worker's variables, to search for secrets. `GIT_CONFIG_KEY_*` is left out: despite the word KEY,
    /// those variables hold only the names of git settings.
    pub fn whole() -> Self {
        let all = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        Self(all.filter(|(name, _)| !name.starts_with("GIT_CONFIG_KEY_")).collect())
    }

    fn select(all: impl Iterator<Item = (String, OsString)>, more: &[&str]) -> Self {
        let allowed = |name: &str| matches(TOOLCHAINS.split_whitespace().chain(more.iter().copied()), name);
        Self(all.filter(|(name, _)| allowed(name) && !is_withheld(name)).collect())
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(other, _)| other == name)?.1.to_str().filter(|value| !value.trim().is_empty())
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(other, _)| other != name);
    }

    /// A trailing `*` in a name matches any suffix.
    pub fn remove_all(&mut self, names: &[&str]) {
        self.0.retain(|(name, _)| !matches(names.iter().copied(), name));
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.remove(name);
        self.0.push((name.to_owned(), value.into()));
    }

    /// Returns the variables that a project or an agent has asked for by name.
    pub fn without_toolchains(&self) -> Self {
        Self(self.0.iter().filter(|(name, _)| !matches(TOOLCHAINS.split_whitespace(), name)).cloned().collect())
    }

    /// Drops each registry's address that holds a credential, unless `kept` names its variable.
    pub fn withhold_registry_logins(&mut self, kept: &[String]) {
        let is_dropped = |name: &&str| !matches(kept.iter().map(String::as_str), name);
        let names: Vec<String> = REGISTRIES.split_whitespace().filter(is_dropped).map(String::from).collect();
        self.withhold_credentials(names.iter());
    }

    /// Drops the toolchains' variables that hold a credential and are `meant` for another program.
    pub fn withhold_credentials<'a>(&mut self, meant: impl Iterator<Item = &'a String> + Clone) {
        self.0.retain(|(name, value)| {
            let is_meant =
                matches(meant.clone().map(String::as_str), name) && matches(TOOLCHAINS.split_whitespace(), name);
            !is_meant || value.to_str().and_then(credential_in).is_none()
        });
    }

    /// The values of variables that are named like secrets, and the passwords in addresses.
    pub fn secrets(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|(name, value)| {
            let value = value.to_str()?;
            let is_path = value.starts_with('/') && std::path::Path::new(value).exists();
            if is_secret(name) && !is_path { Some(value.to_owned()) } else { credential_in(value) }
        })
    }

    pub fn variables(&self) -> &[(String, OsString)] {
        &self.0
    }

    pub fn into_variables(self) -> Vec<(String, OsString)> {
        self.0
    }
}

pub fn is_withheld(name: &str) -> bool {
    matches(WITHHELD.split_whitespace(), name) || (name.starts_with("DROVER_") && is_secret(name))
}

/// Returns the password in a URL. In an HTTP URL, a user name without a password counts too, since it is a token.
pub fn credential_in(address: &str) -> Option<String> {
    let url = url::Url::parse(address).ok()?;
    let token = Some(url.username()).filter(|user| !user.is_empty() && url.scheme().starts_with("http"));
    url.password().or(token).map(str::to_owned)
}

fn is_secret(name: &str) -> bool {
    name.to_ascii_uppercase().split('_').any(|word| matches(SECRET_WORDS.split_whitespace(), word))
}

fn matches<'a>(mut patterns: impl Iterator<Item = &'a str>, name: &str) -> bool {
    patterns.any(|pattern| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(all: &[(&str, &str)], more: &[&str]) -> Environment {
        Environment::select(all.iter().map(|(name, value)| ((*name).to_owned(), value.into())), more)
    }

    #[test]
    fn a_registrys_login_is_withheld_unless_it_is_asked_for() {
        let (private, public) = ("https://ann:abc@registry.test", "https://registry.test");
        let all = [("PIP_INDEX_URL", private), ("GOPROXY", private), ("UV_INDEX_URL", public), ("HTTP_PROXY", private)];
        let mut environment = select(&all, &[]);
        environment.withhold_registry_logins(&["GOPROXY".into()]);
        assert_eq!(all.map(|(name, _)| environment.get(name).is_some()), [false, true, true, true]);
    }

    #[test]
    fn credentials_are_withheld_even_when_asked_for() {
        let all = ["PATH", "LC_ALL", "OTHER", "MINE", "DROVER_TOKEN", "GITHUB_TOKEN", "SSH_AUTH_SOCK"];
        let chosen = select(&all.map(|name| (name, "x")), &all[3..]).into_variables();
        assert_eq!(chosen.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["PATH", "LC_ALL", "MINE"]);
    }

    #[test]
    fn secrets_are_found_by_name_and_in_addresses() {
        let all = [
            ("ANTHROPIC_API_KEY", "key-value"),
            ("ANTHROPIC_BASE_URL", "http://127.0.0.1:1"),
            ("HTTPS_PROXY", "http://me:proxy-password@proxy:3128"),
        ];
        assert_eq!(select(&all, &["ANTHROPIC_*"]).secrets().collect::<Vec<_>>(), ["key-value", "proxy-password"]);
    }
}
