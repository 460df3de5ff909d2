//! Detects which kind of sandbox this machine supports, for both the worker and the CLI.

use std::{
    fmt,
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

/// Describes the risk of `--sandbox off`, for messages.
pub const RISK_WITHOUT_SANDBOX: &str = "agents, setup and checks run with all of this user's rights, files and network";

/// The first version of Landlock that lets a file move between folders. It came with Linux 5.19.
const OLDEST_LANDLOCK: i64 = 2;
/// The first version that keeps signals within a sandbox. It came with Linux 6.12.
const LANDLOCK_WITH_SIGNALS: i64 = 6;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    /// Use bubblewrap, or else Landlock, and refuse to start with neither
    #[value(alias = "require")]
    Auto,
    /// Use bubblewrap
    Bubblewrap,
    /// Use Landlock with seccomp
    Landlock,
    /// Use none
    Off,
}

#[derive(clap::Args, Clone, Copy, Debug)]
pub struct SandboxArgs {
    /// How to confine agents, setup and checks
    #[arg(long, env = "DROVER_SANDBOX", default_value = "auto")]
    pub sandbox: Mode,
}

/// How programs are confined.
#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    /// Holds the program's path.
    Bubblewrap(PathBuf),
    Landlock {
        confines_signals: bool,
    },
    None,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no sandbox: {}. With --sandbox off, drover starts anyway, and {RISK_WITHOUT_SANDBOX}", .0.join(". "))]
pub struct NoSandbox(Vec<String>);

impl Mode {
    pub fn resolve(self) -> Result<Method, NoSandbox> {
        let trials: &[fn() -> Result<Method, String>] = match self {
            Self::Off => return Ok(Method::None),
            _ if !cfg!(target_os = "linux") => return Err(NoSandbox(vec!["it needs Linux".into()])),
            Self::Auto => &[try_bubblewrap, try_landlock],
            Self::Bubblewrap => &[try_bubblewrap],
            Self::Landlock => &[try_landlock],
        };
        let mut reasons = Vec::new();
        trials.iter().find_map(|trial| trial().map_err(|why| reasons.push(why)).ok()).ok_or(NoSandbox(reasons))
    }
}

impl Method {
    pub fn is_on(&self) -> bool {
        *self != Self::None
    }

    /// Whether every workspace appears at one path, which a prepared base depends on.
    pub fn has_fixed_paths(&self) -> bool {
        matches!(self, Self::Bubblewrap(_))
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bubblewrap(_) => "bubblewrap",
            Self::Landlock { confines_signals: true } => "landlock",
            Self::Landlock { confines_signals: false } => "landlock (signals open)",
            Self::None => "none",
        })
    }
}

/// Runs bubblewrap once, because containers and security modules often keep an installed bubblewrap from working.
fn try_bubblewrap() -> Result<Method, String> {
    let missing = |_| "bubblewrap is not on the PATH; install it (`apt install bubblewrap`)";
    let program = which::which("bwrap").map_err(missing)?;
    let mut trial = Command::new(&program);
    trial.args(["--ro-bind", "/", "/", "--unshare-net"]).args(ISOLATION).args(["--", "sh", "-c", ":"]);
    let cause = match trial.stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => return Ok(Method::Bubblewrap(program)),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => error.to_string(),
    };
    Err(format!(
        "bubblewrap cannot make one ({cause}); allow unprivileged user namespaces, which on Ubuntu takes the AppArmor \
         profile in docs/sandbox.md"
    ))
}

fn try_landlock() -> Result<Method, String> {
    match landlock_version() {
        version @ OLDEST_LANDLOCK.. => Ok(Method::Landlock { confines_signals: version >= LANDLOCK_WITH_SIGNALS }),
        _ => Err("Landlock needs Linux 5.19 or newer, with `landlock` among its security modules".into()),
    }
}

/// Returns Landlock's ABI version, which is negative if the kernel lacks Landlock or a container forbids it.
fn landlock_version() -> i64 {
    #[cfg(target_os = "linux")]
    {
        const ASK_VERSION: u32 = 1;
        // SAFETY: with this flag the call reads no memory.
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0_usize, ASK_VERSION) }
    }
    #[cfg(not(target_os = "linux"))]
    -1
}
