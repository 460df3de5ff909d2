//! A `drover.toml` that is known to be valid, with the text that the server is given.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use drover::{
    limits,
    settings::{FILE_NAME, Settings},
    text,
};

use super::Files;

pub struct SettingsFile {
    pub text: String,
    pub settings: Settings,
    /// The file in which the user can change the settings, if there is one.
    pub path: Option<PathBuf>,
}

impl SettingsFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_as(path, path)
    }

    fn read_as(path: &Path, shown: &Path) -> Result<Self> {
        let text = text::read_file(path, limits::SETTINGS)?;
        let settings = Settings::parse(&text).with_context(|| shown.display().to_string())?;
        Ok(Self { text, settings, path: path.canonicalize().ok().filter(|path| path.is_file()) })
    }

    /// The repository's own file, if it has one.
    pub fn among(files: &Files) -> Result<Option<Self>> {
        let path = files.path().join(FILE_NAME);
        match files {
            _ if path.symlink_metadata().is_err() => Ok(None),
            Files::Checkout(_) => Self::read(&path).map(Some),
            Files::Copy(_) => Ok(Some(Self { path: None, ..Self::read_as(&path, Path::new(FILE_NAME))? })),
        }
    }

    pub fn guessed(text: String, path: Option<PathBuf>) -> Result<Self> {
        Ok(Self { settings: Settings::parse(&text)?, text, path })
    }
}
