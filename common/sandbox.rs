//! Whether this machine can make a sandbox, which the worker and the CLI both ask.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
};

/// Bubblewrap's options for a program with no privilege, which sees no other process and leaves none behind.
pub const ISOLATION: [&str; 12] = [
    "--unshare-user",
    "--unshare-pid",
    "--unshare-ipc",
    "--unshare-cgroup-try",
    "--new-session",
    "--die-with-parent",
    "--cap-drop",
    "ALL",
    "--proc",
    "/proc",
    "--dev",
    "/dev",
];

/// What a missing sandbox means, for a warning.
pub const WITHOUT: &str = "agents, setup and checks run with all of this user's rights";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    /// Use one if this machine can make one
    Auto,
    /// Refuse to start without one
    Require,
    /// Use none
    Off,
}

#[derive(clap::Args, Clone, Copy, Debug)]
pub struct SandboxArgs {
    /// Whether to run agents, setup and checks in a sandbox
    #[arg(long, env = "DROVER_SANDBOX", default_value = "auto")]
    pub sandbox: Mode,
}

#[derive(Debug, thiserror::Error)]
pub enum NoSandbox {
    #[error("it is turned off by --sandbox off")]
    Off,
    #[error("it needs Linux")]
    NotLinux,
    #[error("bubblewrap is not on the PATH; install it (`apt install bubblewrap`)")]
    Missing,
    #[error("bubblewrap cannot make one ({0}); allow this user unprivileged user namespaces")]
    Refused(String),
}

#[derive(Debug, thiserror::Error)]
#[error("--sandbox require is given, but there is no sandbox: {0}")]
pub struct Required(NoSandbox);

impl Mode {
    /// Bubblewrap's path, or why this mode goes on without it.
    pub fn resolve(self) -> Result<Result<PathBuf, NoSandbox>, Required> {
        match self {
            Self::Off => Ok(Err(NoSandbox::Off)),
            Self::Auto => Ok(try_out()),
            Self::Require => try_out().map(Ok).map_err(Required),
        }
    }
}

/// Containers and security modules often let bubblewrap be installed and not work.
fn try_out() -> Result<PathBuf, NoSandbox> {
    if !cfg!(target_os = "linux") {
        return Err(NoSandbox::NotLinux);
    }
    let program = which::which("bwrap").map_err(|_| NoSandbox::Missing)?;
    let mut trial = Command::new(&program);
    trial.args(["--ro-bind", "/", "/"]).args(ISOLATION).args(["--", "sh", "-c", ":"]).stdin(Stdio::null());
    match trial.output() {
        Ok(output) if output.status.success() => Ok(program),
        Ok(output) => Err(NoSandbox::Refused(String::from_utf8_lossy(&output.stderr).trim().to_owned())),
        Err(error) => Err(NoSandbox::Refused(error.to_string())),
    }
}
