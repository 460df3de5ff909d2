//! A running `drover-worker`.

use std::{ffi::OsString, path::PathBuf, process::Command};

use super::{Process, Scratch, Server, TaskHandle};

const PROGRAM: &str = env!("CARGO_BIN_EXE_drover-worker");

pub struct Worker {
    pub process: Process,
    pub data: PathBuf,
    env: Vec<(OsString, OsString)>,
    scratch: Scratch,
}

impl Worker {
    /// A worker whose data folder has its name. Flags can be set by their `DROVER_*` variables.
    pub fn command(scratch: &Scratch, server: &Server, name: &str) -> Command {
        let mut command = scratch.command(PROGRAM);
        command
            .env("DROVER_SERVER", &server.url)
            .env("DROVER_TOKEN_FILE", server.data.join("worker.token"))
            .env("DROVER_DATA", scratch.path(name))
            .env("DROVER_NAME", name)
            .env("DROVER_SLOTS", "2");
        command
    }

    pub async fn start(scratch: &Scratch, server: &Server, name: &str, env: &[(&str, &str)]) -> Self {
        let mut command = Self::command(scratch, server, name);
        command.envs(env.iter().copied());
        let env: Vec<_> = command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect();
        Self { process: connect(scratch, &env).await, data: scratch.path(name), env, scratch: scratch.clone() }
    }

    /// Kills the worker if it still runs, and starts it again on the same folder.
    pub async fn restart(&mut self) {
        self.process.kill();
        self.process = connect(&self.scratch, &self.env).await;
    }

    /// A path in a task's folder, such as "tree" or "meta/agent-runner.log".
    pub fn path(&self, task: &TaskHandle, path: &str) -> PathBuf {
        self.data.join("tasks").join(&task.id).join(path)
    }
}

async fn connect(scratch: &Scratch, env: &[(OsString, OsString)]) -> Process {
    let mut process = Process::start(scratch, scratch.command(PROGRAM).envs(env.iter().cloned()));
    process.prints("connected to ").await;
    process
}
