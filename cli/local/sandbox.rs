//! Tells the user, before a local worker starts, that it will have no sandbox.

use anyhow::{Result, bail};
use drover::sandbox::{Mode, NoSandbox, WITHOUT};

use crate::output;

/// Answers why there is none, if nothing requires one.
pub fn check(mode: Mode, project_requires: bool) -> Result<Option<NoSandbox>> {
    match mode.resolve()?.err() {
        Some(why) if project_requires => bail!("the settings require a sandbox, but there is none: {why}"),
        why => Ok(why),
    }
}

pub fn check_and_warn(mode: Mode, project_requires: bool) -> Result<()> {
    if let Some(why) = check(mode, project_requires)?.filter(|_| mode != Mode::Off) {
        output::warning(&format!("there is no sandbox, so {WITHOUT}: {why}"));
    }
    Ok(())
}
