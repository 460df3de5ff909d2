//! Runs the worker's git in a sandbox while an agent is running. The agent could otherwise swap a folder for a symlink
//! after git has checked it and before git reads it, and so get any file of the worker's into a checkpoint.

use std::{env, fs, io, path::Path, sync::Arc};

use rustix::process::Signal;
use tokio::process::Command;

use super::{
    Result, Worktree,
    checkout::{config_entry, filters_in, read_settings, users_file},
};
use crate::worker::{
    environment::Environment,
    process,
    sandbox::{Launch, Sandbox},
};

tokio::task_local! {
    static CURRENT: Arc<Confinement>;
}

pub struct Confinement {
    launch: Launch,
    variables: Environment,
}

impl Worktree {
    /// Returns `None` if the worker has no sandbox.
    pub async fn confinement(&self, sandbox: &Sandbox) -> Result<Option<Arc<Confinement>>> {
        if !sandbox.method.is_on() {
            return Ok(None);
        }
        // The user's settings may hold credentials, so git gets a copy of only those that affect how files are stored.
        let (mut settings, copy) = (read_settings(self.clone.git()).await?, self.state.join("git-settings"));
        // Git would store a file unfiltered if an optional filter could not run in the sandbox.
        let required: Vec<_> =
            filters_in(&settings).map(|name| (format!("filter.{name}.required"), "true".into())).collect();
        settings.extend(required);
        let attributes = users_file(&settings, "core.attributesfile", "attributes");
        settings.extend(attributes.iter().map(|file| ("core.attributesfile".into(), file.display().to_string())));
        settings
            .retain(|name, _| ["core.", "filter.", "index.", "feature."].iter().any(|start| name.starts_with(start)));
        fs::write(&copy, settings.iter().filter_map(|(name, value)| config_entry(name, value)).collect::<String>())?;

        let read = Vec::from_iter([self.tree.clone()].into_iter().chain(attributes));
        let write = Vec::from_iter(Self::clones_of(&self.state).into_iter().chain([self.state.clone()]));
        let mut variables = Environment::default();
        variables.set("PATH", env::var_os("PATH").unwrap_or_default());
        variables.set("GIT_CONFIG_GLOBAL", copy);
        variables.set("GIT_CONFIG_NOSYSTEM", "1");
        ["HOME", "TMPDIR"].into_iter().for_each(|name| variables.set(name, &self.state));
        Ok(sandbox.for_git(&read, &write)?.map(|launch| Arc::new(Confinement { launch, variables })))
    }
}

/// Every git that `work` starts runs in `confinement`, if there is one.
pub async fn confined<T>(confinement: Option<Arc<Confinement>>, work: impl Future<Output = T>) -> T {
    match confinement {
        Some(confinement) => CURRENT.scope(confinement, work).await,
        None => work.await,
    }
}

/// Returns `git` wrapped in the current confinement, if there is one.
pub(super) fn wrap(git: Command) -> io::Result<Command> {
    let Ok(confinement) = CURRENT.try_with(Arc::clone) else { return Ok(git) };
    let git = git.as_std();
    let folder = git.get_current_dir().unwrap_or(Path::new("/")).to_owned();
    let mut command = Launch { folder, ..confinement.launch.clone() }.command(None)?;
    command
        .arg(git.get_program())
        .args(git.get_args())
        .env_clear()
        .envs(confinement.variables.clone().into_variables());
    command.envs(git.get_envs().filter_map(|(name, value)| Some((name, value?))));
    process::detach(&mut command, Signal::TERM);
    Ok(command.into())
}
