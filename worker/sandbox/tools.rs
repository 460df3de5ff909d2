//! Finds the caches, settings and credentials of the worker's toolchains.

use std::path::{Path, PathBuf};

use drover::{
    limits, text,
    toolchains::{in_home, paths_in},
};

use crate::worker::environment::credential_in;

/// Variables that name a folder which a toolchain writes.
const CACHES: &str = "
    CARGO_HOME GOPATH GOCACHE GOMODCACHE GRADLE_USER_HOME UV_CACHE_DIR SCCACHE_DIR COREPACK_HOME
    XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME";

/// Settings files, relative to the user's home. They name mirrors and proxies, and may hold tokens too.
const SETTINGS: &str = "
    .gitconfig .npmrc .yarnrc .yarnrc.yml .pip/pip.conf .config/pip/pip.conf .config/uv/uv.toml .config/go/env
    .m2/settings.xml .gradle/gradle.properties .bundle/config .condarc";

/// Where credentials are stored, relative to the user's home.
const CREDENTIALS: &str = "
    .ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .pypirc .gem/credentials .config/gh .config/gcloud
    .config/git/credentials .local/share/keyrings .claude.json .claude/.credentials.json .codex/auth.json
    .gemini/oauth_creds.json";

const WORDS_OF_CREDENTIALS: [&str; 6] = ["token", "password", "secret", "_auth", "authorization", "apikey"];

fn cargo_home(home: &Path) -> PathBuf {
    paths_in("CARGO_HOME").pop().unwrap_or_else(|| home.join(".cargo"))
}

/// Returns each cache's variable and folder.
pub fn caches() -> impl Iterator<Item = (&'static str, PathBuf)> {
    CACHES.split_whitespace().filter_map(|name| Some((name, paths_in(name).into_iter().next()?)))
}

pub fn settings(home: &Path) -> impl Iterator<Item = PathBuf> {
    in_home(SETTINGS, home).chain([cargo_home(home).join("config.toml")])
}

pub fn credentials(home: &Path) -> impl Iterator<Item = PathBuf> {
    in_home(CREDENTIALS, home).chain(["credentials", "credentials.toml"].map(|name| cargo_home(home).join(name)))
}

/// The text of a file of settings, unless it seems to hold a credential.
pub fn harmless_text(path: &Path) -> Option<String> {
    let content = path.is_file().then(|| text::read_file(path, limits::SETTINGS).ok())??;
    let lower = content.to_lowercase();
    let mut words = content.split(|c: char| c.is_whitespace() || "\"'=<>,".contains(c));
    let has_credential = WORDS_OF_CREDENTIALS.iter().any(|word| lower.contains(word))
        || lower.lines().any(names_a_credential)
        || words.any(|word| word.contains('@') && credential_in(word.trim_start_matches("sparse+")).is_some());
    (!has_credential).then_some(content)
}

/// Whether a lowercase line sets a key like `repoPass` or `api_key`, or Bundler's login for a host.
fn names_a_credential(line: &str) -> bool {
    let Some((key, _)) = line.split_once(['=', ':']) else { return false };
    let key = key.trim().trim_matches('"');
    let is_for_a_gem =
        ["mirror", "build", "local", "gem"].iter().any(|kind| key.starts_with(&format!("bundle_{kind}__")));
    // Git's `signingkey` only names a key.
    (["pass", "passphrase", "pwd", "key"].iter().any(|end| key.ends_with(end)) && key != "signingkey")
        || (key.starts_with("bundle_") && key.contains("__") && !is_for_a_gem)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn settings_that_hold_a_credential_are_told_from_those_that_name_a_mirror() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let is_harmless = |text: &str| fs::write(&file, text).map(|()| harmless_text(file.path()).is_some()).unwrap();
        assert!(is_harmless("registry=https://mirror.test/\nemail = ann@shop.test\n[url \"ssh://git@forge.test/\"]"));
        assert!(is_harmless("signingkey = ABC\nBUNDLE_MIRROR__ALL: \"https://mirror.test\""));
        assert!(!["BUNDLE_GEMS__TEST: \"ann:abc\"", "api_key=abc", "repoPass = abc"].into_iter().any(is_harmless));
        assert!(!is_harmless("//mirror.test/:_authToken=abc"));
        assert!(!is_harmless("index-url = https://ann:abc@mirror.test/simple"));
    }
}
