//! Checks the sandbox before a local worker starts, because the worker's own error would be hidden in its log.

use anyhow::{Result, ensure};
use drover::sandbox::{Method, Mode};

pub fn check(mode: Mode, project_requires: bool) -> Result<Method> {
    let method = mode.resolve()?;
    ensure!(method.is_on() || !project_requires, "the settings require a sandbox; drop --sandbox off");
    Ok(method)
}
