//! Servers that the user has named, kept in `contexts.toml`. It holds the paths of tokens, never a token.

use std::{collections::BTreeMap, env, fs, io::Write, path::PathBuf};

use anyhow::{Context as _, Result, anyhow};
use drover::{client::TlsArgs, limits, text};
use serde::{Deserialize, Serialize};

/// The name of the context for the system that runs from the data folder.
pub const LOCAL: &str = "local";

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Contexts {
    pub current: Option<String>,
    #[serde(rename = "context")]
    pub named: BTreeMap<String, Context>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Context {
    pub server: String,
    pub token_file: PathBuf,
    #[serde(flatten)]
    pub tls: TlsArgs,
}

fn path() -> Option<PathBuf> {
    let xdg = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(xdg.or_else(|| Some(env::home_dir()?.join(".config")))?.join("drover/contexts.toml"))
}

impl Contexts {
    pub fn read() -> Result<Self> {
        let Some(path) = path().filter(|path| path.exists()) else { return Ok(Self::default()) };
        toml::from_str(&text::read_file(&path, limits::SETTINGS)?)
            .map_err(|error| anyhow!("cannot read {}; fix or remove it:\n{error}", path.display()))
    }

    /// Replaces the file in one step, so that no reader sees half of it.
    pub fn write(&self) -> Result<()> {
        let path = path().context("there is no home folder to keep contexts in; set XDG_CONFIG_HOME")?;
        let path = path.canonicalize().unwrap_or(path);
        let write = || -> Result<()> {
            let folder = path.parent().context("it is in no folder")?;
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(toml::to_string(self)?.as_bytes())?;
            Ok(file.persist(&path).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Looks up a context by name. Returns `None` for the local system, and fails for an unknown name.
    pub fn get(&self, name: &str) -> Result<Option<&Context>> {
        if name == LOCAL {
            return Ok(None);
        }
        let names = || [LOCAL].into_iter().chain(self.named.keys().map(String::as_str)).collect::<Vec<_>>().join(", ");
        let unknown = || anyhow!("there is no context '{name}'; use one of {}, or `drover context add`", names());
        self.named.get(name).map(Some).ok_or_else(unknown)
    }
}
