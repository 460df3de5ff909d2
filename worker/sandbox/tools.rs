//! Finds the worker's toolchains, so that they work in a sandbox with no setting, and the credentials among them.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use drover::{limits, text};

use crate::worker::environment::credential_in;

/// The rest of `/nix` holds the socket of its daemon, which would fetch from any host.
pub const SYSTEM: &str = "
    /usr /bin /sbin /lib /lib32 /lib64 /etc /opt /sys /nix/store /nix/var/nix/profiles /run/current-system
    /etc/resolv.conf";

/// Where toolchains are installed, relative to the user's home.
const INSTALLED: &str = "
    .rustup .nvm .volta .pyenv .rbenv .rvm .asdf .sdkman .ghcup .dotnet .local/lib .local/pipx .local/share/pipx
    .local/share/uv/python .local/share/uv/tools .local/share/mise .local/share/fnm .config/mise .tool-versions";

/// Variables that name a toolchain, or a file that a toolchain reads.
const INSTALLED_AT: &str = "
    RUSTUP_HOME NVM_DIR VOLTA_HOME PYENV_ROOT RBENV_ROOT ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR VIRTUAL_ENV CONDA_PREFIX
    GOROOT JAVA_HOME MAVEN_HOME ANDROID_HOME DOTNET_ROOT GEM_PATH NODE_PATH LD_LIBRARY_PATH LIBRARY_PATH CPATH
    PKG_CONFIG_PATH RUSTC_WRAPPER SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE
    NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO CARGO_HTTP_CAINFO PIP_CERT PIP_CONFIG_FILE";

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

fn in_home(names: &'static str, home: &Path) -> impl Iterator<Item = PathBuf> {
    names.split_whitespace().map(|name| home.join(name))
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    let paths = env::var_os(variable).unwrap_or_default();
    env::split_paths(&paths).filter(|path| path.is_absolute()).collect()
}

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

/// What the programs on the PATH need, other than the system's.
pub fn toolchains(home: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = in_home(INSTALLED, home).collect();
    paths.extend(INSTALLED_AT.split_whitespace().flat_map(paths_in));
    for folder in paths_in("PATH") {
        paths.extend(installation(&folder, home));
        // The parent of `shims` is a version manager such as pyenv, wherever that is installed.
        paths.extend(folder.parent().filter(|_| folder.ends_with("shims")).map(Path::to_owned));
        // The system's own folders are skipped: they hold a thousand symlinks, which point only to each other.
        if !["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|system| folder == Path::new(system)) {
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
            paths.extend(links.flat_map(|link| program(link.path(), home)));
        }
        paths.push(folder);
    }
    paths.retain(|path| !home.starts_with(path));
    paths.sort();
    paths.dedup();
    paths
}

/// A program, and the installation that it is part of.
pub fn program(path: PathBuf, home: &Path) -> Vec<PathBuf> {
    let Some(real) = path.canonicalize().ok().filter(|real| real.is_file()) else { return Vec::new() };
    let packages = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last().map(Path::to_owned);
    packages.or_else(|| installation(real.parent()?, home)).into_iter().chain([path]).collect()
}

/// Returns the folder above `bin`, if that is an installation prefix, and not a home or somebody's checkout.
fn installation(bin: &Path, home: &Path) -> Option<PathBuf> {
    let above = bin.parent().filter(|_| bin.ends_with("bin"))?;
    let holds = |name: &str| above.join(name).exists();
    (!home.join(".local").starts_with(above) && holds("lib") && !holds(".git")).then(|| above.to_owned())
}

#[cfg(test)]
mod tests {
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
