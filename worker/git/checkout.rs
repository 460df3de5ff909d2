//! Supports a user's own checkout as a project's repository. Its commit settings apply to drover's commits too.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsStr,
    fs,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{
    BareClone, Result,
    command::{Git, entries},
};

/// The file in a clone that holds the settings copied from the checkout. The clone's own settings include it.
pub(super) const SETTINGS_FILE: &str = "checkout-settings";
/// The name prefixes of the settings that shape a commit. None of these settings runs a program in a worktree.
const COPIED_SETTINGS: [&str; 8] =
    ["user.name", "user.email", "user.signingkey", "author.", "committer.", "gpg.", "core.autocrlf", "core.eol"];

/// A user's checkout, with the git settings that apply in it, by their lowercase names.
pub struct Checkout {
    root: PathBuf,
    git_dir: PathBuf,
    settings: BTreeMap<String, String>,
}

impl Checkout {
    /// Returns `None` if `repo` is not a checkout on this machine, or git cannot read it. A fetch reports the cause
    /// later.
    pub async fn at(repo: &str) -> Option<Self> {
        let root = Some(Path::new(repo)).filter(|root| root.is_absolute() && root.join(".git").exists())?;
        let git_dir = git_in(root).args(["rev-parse", "--path-format=absolute", "--git-common-dir"]).run();
        let (git_dir, settings) = tokio::try_join!(git_dir, read_settings(git_in(root))).ok()?;
        Some(Self { root: root.into(), git_dir: OsStr::from_bytes(git_dir.trim_ascii_end()).into(), settings })
    }

    /// The address that `repo` was cloned from, if it is a checkout.
    pub(super) async fn origin_of(repo: &str) -> Option<String> {
        let url = Self::at(repo).await?.settings.remove("remote.origin.url")?;
        Some(if url.contains(':') { url } else { Path::new(repo).join(url).canonicalize().ok()?.to_str()?.to_owned() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn signs_commits(&self) -> bool {
        self.settings.get("commit.gpgsign").is_some_and(|value| git2::Config::parse_bool(value.as_str()) == Ok(true))
    }

    /// Whether the checkout lacks old files, so that only a partial clone can be made of it.
    pub fn is_partial(&self) -> bool {
        self.settings.keys().any(|name| name.ends_with(".promisor") || name == "extensions.partialclone")
    }

    pub(super) fn filters(&self) -> impl Iterator<Item = &str> {
        filters_in(&self.settings)
    }

    /// Returns the checkout's ignored files, relative to its root. A folder stands for all that it holds.
    pub async fn ignored(&self) -> Result<Vec<PathBuf>> {
        let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        let listed = git_in(&self.root).args(list).run().await?;
        Ok(entries(&listed).map(|path| Path::new(OsStr::from_bytes(path)).components().collect()).collect())
    }
}

fn git_in(root: &Path) -> Git {
    Git::new(&root.join(".git")).args([OsStr::new("-C"), root.as_os_str()])
}

/// The last value of each setting. A name with no value means true.
pub(super) async fn read_settings(git: Git) -> Result<BTreeMap<String, String>> {
    let listed = git.args(["config", "-z", "--list"]).run().await?;
    let pairs = entries(&listed).map(|entry| {
        let entry = String::from_utf8_lossy(entry);
        let (name, value) = entry.split_once('\n').unwrap_or((&entry, "true"));
        (name.to_owned(), value.to_owned())
    });
    Ok(pairs.collect())
}

/// The names of the filters that `settings` define for storing a file.
pub(super) fn filters_in(settings: &BTreeMap<String, String>) -> impl Iterator<Item = &str> {
    let keys = settings.keys().filter_map(|name| name.strip_prefix("filter."));
    keys.filter_map(|key| key.strip_suffix(".clean").or(key.strip_suffix(".process")))
}

impl BareClone {
    /// Gives the clone the identity, signing key, line endings, attributes and ignore rules of `checkout`. The ignore
    /// rules of the worker's user are copied too, since a worktree uses `core.excludesFile` for its own rules.
    pub async fn follow(&self, checkout: Option<&Checkout>) -> Result<()> {
        let own;
        let settings = match checkout {
            Some(checkout) => &checkout.settings,
            None => {
                own = read_settings(self.git()).await?;
                &own
            }
        };
        let from_checkout =
            |name: &str| checkout.and_then(|it| fs::read(it.git_dir.join(name)).ok()).unwrap_or_default();
        let users_rules = users_file(settings, "core.excludesfile", "ignore")
            .and_then(|path| fs::read(path).ok())
            .unwrap_or_default();
        let rules = [users_rules, b"\n".into(), from_checkout("info/exclude"), b"\n".into()].concat();
        replace_file(&self.path.join("info/exclude"), &rules)?;
        replace_file(&self.path.join("info/attributes"), &from_checkout("info/attributes"))?;
        let taken = settings
            .iter()
            .filter(|(name, _)| checkout.is_some() && COPIED_SETTINGS.iter().any(|it| name.starts_with(it)));
        let text: String = taken.filter_map(|(name, value)| config_entry(name, value)).collect();
        Ok(replace_file(&self.path.join(SETTINGS_FILE), text.as_bytes())?)
    }
}

/// The file that the setting `key` names, or else the one that git looks for under `name`.
pub(super) fn users_file(settings: &BTreeMap<String, String>, key: &str, name: &str) -> Option<PathBuf> {
    let home = env::home_dir();
    let Some(named) = settings.get(key) else {
        let own = env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        return Some(own.or_else(|| Some(home?.join(".config")))?.join("git").join(name));
    };
    Some(drover::files::expand_home(named, &home.unwrap_or_else(|| "/".into())))
}

/// Formats one setting in the syntax of git-config(1).
pub(super) fn config_entry(name: &str, value: &str) -> Option<String> {
    let quoted = |text: &str| format!("\"{}\"", drover::text::escape(text, "\\\"").replace('\n', "\\n"));
    let (section, key) = name.rsplit_once('.')?;
    let section = section.split_once('.').map_or(section.to_owned(), |(top, sub)| format!("{top} {}", quoted(sub)));
    Some(format!("[{section}]\n\t{key} = {}\n", quoted(value)))
}

/// Replaces the file atomically, since other tasks may be reading it.
pub(super) fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    if fs::read(path).unwrap_or_default() == content {
        return Ok(());
    }
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    Ok(draft.persist(path).map(drop)?)
}
