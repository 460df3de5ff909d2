//! Runs the git program: on a named git directory, with no terminal, and never outliving its caller.

use std::{ffi::OsStr, fs::File, os::fd::OwnedFd, path::Path, process::Stdio};

use drover::{limits, text};
use rustix::{
    io::{FdFlags, fcntl_setfd},
    process::{Pid, Signal, kill_process_group},
};
use tokio::{io::AsyncWriteExt, process::Command};

use super::{GitError, Result, confined};
use crate::worker::process;

/// Set when the worker is started from a hook or an alias. They would point git at other files.
const LOCATION_VARIABLES: [&str; 9] = [
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_LITERAL_PATHSPECS",
    "GIT_LFS_SKIP_SMUDGE",
];

pub struct Git {
    command: Command,
    name: String,
    input: Option<Vec<u8>>,
    stdout: Option<File>,
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Git {
    pub fn new(git_dir: &Path) -> Self {
        let mut command = Command::new("git");
        for name in LOCATION_VARIABLES {
            command.env_remove(name);
        }
        // Failures are told apart by git's messages, so those must be in English.
        command.env("GIT_DIR", git_dir).env("LC_ALL", "C");
        // Nobody is there to answer a prompt, on a terminal or in a window.
        command.env("GIT_TERMINAL_PROMPT", "0").env("GCM_INTERACTIVE", "never");
        command.env_remove("SSH_ASKPASS").env("SSH_ASKPASS_REQUIRE", "never");
        process::detach(command.as_std_mut(), Signal::TERM);
        Self { command, name: String::new(), input: None, stdout: None }
    }

    pub fn in_tree(mut self, tree: &Path, index: &Path) -> Self {
        self.command.current_dir(tree).env("GIT_WORK_TREE", tree).env("GIT_INDEX_FILE", index);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    /// Overrides a setting of every configuration file. Call this before `args`.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.command.arg("-c").arg(format!("{name}={value}"));
        self
    }

    /// Lets this git, and no other child of the worker, inherit `file` under its current descriptor number.
    pub fn inherit(mut self, file: OwnedFd) -> Self {
        // SAFETY: fcntl is async-signal-safe, and nothing is allocated.
        unsafe { self.command.pre_exec(move || Ok(fcntl_setfd(&file, FdFlags::empty())?)) };
        self
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        for argument in arguments {
            if self.name.is_empty() && !argument.as_ref().as_encoded_bytes().starts_with(b"-") {
                self.name = argument.as_ref().to_string_lossy().into_owned();
            }
            self.command.arg(argument);
        }
        self
    }

    pub fn input(mut self, bytes: Vec<u8>) -> Self {
        self.input = Some(bytes);
        self
    }

    /// Sends what git prints to `file`, and not to memory.
    pub fn stdout(mut self, file: File) -> Self {
        self.stdout = Some(file);
        self
    }

    /// Makes git stream large files, which it would otherwise read whole.
    pub fn streaming(self) -> Self {
        self.setting("core.bigFileThreshold", "16m")
    }

    /// Runs git to completion. A non-zero exit code is not an error.
    pub async fn output(self) -> Result<Output> {
        let stdin = if self.input.is_some() { Stdio::piped() } else { Stdio::null() };
        let stdout = self.stdout.map_or_else(Stdio::piped, Stdio::from);
        let child = confined::wrap(self.command)?.stdin(stdin).stdout(stdout).stderr(Stdio::piped()).spawn();
        let mut child = child.map_err(GitError::NotStarted)?;
        let mut running = EndOnDrop(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
        let stdin = child.stdin.take();
        let feed = async {
            if let (Some(mut stdin), Some(input)) = (stdin, &self.input) {
                // If git stops reading, its exit code says why.
                let _ = stdin.write_all(input).await;
            }
        };
        let (output, ()) = tokio::join!(child.wait_with_output(), feed);
        running.0 = None;
        let output = output?;
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        Ok(Output { code: output.status.code(), stdout: output.stdout, stderr })
    }

    /// Runs git, and returns its stdout if it succeeds.
    pub async fn run(self) -> Result<Vec<u8>> {
        let name = self.name.clone();
        let output = self.output().await?;
        if output.succeeded() { Ok(output.stdout) } else { Err(output.into_error(&name)) }
    }
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// Returns git's stderr without the hints.
    pub fn message(&self) -> String {
        let lines = self.stderr.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("hint:"));
        text::cut(&lines.collect::<Vec<_>>().join("\n"), limits::MESSAGE / 2).into_owned()
    }

    pub fn into_error(self, command: &str) -> GitError {
        if self.stderr.contains("git-lfs: not found") {
            return GitError::NoLfs;
        }
        GitError::Command { command: command.to_owned(), message: self.message() }
    }
}

/// The entries of a list that git printed under `-z`.
pub fn entries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == 0).filter(|entry| !entry.is_empty())
}

/// Joins entries into a list for git to read under `-z`.
pub fn joined(entries: &[impl AsRef<[u8]>]) -> Vec<u8> {
    entries.iter().flat_map(|entry| [entry.as_ref(), b"\0"].concat()).collect()
}

/// Sends SIGTERM to git's process group, which includes ssh and other helpers. SIGTERM lets git remove its lock files.
struct EndOnDrop(Option<Pid>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = kill_process_group(group, Signal::TERM);
        }
    }
}
