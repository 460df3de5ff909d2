//! The worker's flags.

use std::{path::PathBuf, time::Duration};

use bytesize::ByteSize;
use drover::{client::TlsArgs, limits, sandbox::SandboxArgs, telemetry::TelemetryArgs, text};

pub const DEFAULT_PORT_BASE: u16 = 20000;

/// Runs a drover server's jobs: coding agents, checks and pushes, each task in its own git worktree
#[derive(Debug, clap::Parser)]
#[command(name = "drover-worker", version)]
pub struct Args {
    /// The server's address, or several with commas between them
    #[arg(long, env = "DROVER_SERVER", value_name = "URL")]
    pub server: String,

    /// A file that holds a worker's token
    #[arg(long, env = "DROVER_TOKEN_FILE", value_name = "FILE")]
    pub token_file: PathBuf,

    /// The folder for clones, worktrees and logs. Each worker needs its own
    #[arg(long, env = "DROVER_DATA", value_name = "DIR")]
    pub data: PathBuf,

    /// A name that no other worker has
    #[arg(long, env = "DROVER_NAME", default_value_t = host_name(), value_parser = name)]
    pub name: String,

    /// How many jobs to run at once
    #[arg(long, env = "DROVER_SLOTS", default_value_t = 2, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    pub slots: u16,

    /// Describes this worker to projects. May be repeated, or hold several with commas between them
    #[arg(long = "label", env = "DROVER_LABEL", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    pub labels: Vec<(String, String)>,

    #[command(flatten)]
    pub sandbox: SandboxArgs,

    /// Where the jobs' ranges of ports begin. Give all workers of one machine the same
    #[arg(long, env = "DROVER_PORT_BASE", default_value_t = DEFAULT_PORT_BASE, value_name = "PORT")]
    #[arg(value_parser = clap::value_parser!(u16).range(1024..=60000))]
    pub port_base: u16,

    /// How often to store an agent's unfinished work on the server
    #[arg(long, env = "DROVER_CHECKPOINT_EVERY", default_value = "60s", value_name = "TIME", value_parser = interval)]
    pub checkpoint_every: Duration,

    /// How long jobs may run on after SIGTERM, before they are checkpointed and handed on
    #[arg(long, env = "DROVER_DRAIN_TIMEOUT", default_value = "10m", value_name = "TIME", value_parser = duration)]
    pub drain_timeout: Duration,

    /// How long jobs may run on without a server, before they are stopped
    #[arg(long, env = "DROVER_GRACE", default_value = "15m", value_name = "TIME", value_parser = duration)]
    pub grace: Duration,

    /// How long to keep the folders of ended tasks, folders that were moved aside, and unused clones
    #[arg(long, env = "DROVER_KEEP_FOLDERS", default_value = "14d", value_name = "TIME", value_parser = duration)]
    pub keep_folders: Duration,

    /// With less room than this, remove idle worktrees, and take no job if that does not help [default: 1GiB, or 5%
    /// of a small disk]
    #[arg(long, env = "DROVER_MIN_FREE_DISK", value_name = "SIZE", value_parser = size)]
    pub min_free_disk: Option<ByteSize>,

    #[command(flatten)]
    pub tls: TlsArgs,

    #[command(flatten)]
    pub telemetry: TelemetryArgs,
}

fn host_name() -> String {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let host: String = host.chars().take(limits::NAME).collect();
    if text::is_name(&host) { host } else { "worker".to_owned() }
}

fn name(value: &str) -> Result<String, &'static str> {
    text::is_name(value).then(|| value.to_owned()).ok_or(text::NAME_RULE)
}

fn label(value: &str) -> Result<(String, String), String> {
    let (key, value) = value.split_once('=').ok_or("write it like os=linux")?;
    Ok((name(key.trim())?, value.trim().to_owned()))
}

fn duration(value: &str) -> Result<Duration, String> {
    humantime::parse_duration(value).map_err(|error| format!("{error}; write it like 30s or 5m"))
}

fn size(value: &str) -> Result<ByteSize, &'static str> {
    value.parse().map_err(|_| "write it like 500MB or 10GiB")
}

fn interval(value: &str) -> Result<Duration, String> {
    Some(duration(value)?).filter(|span| !span.is_zero()).ok_or_else(|| "it must be longer than zero".to_owned())
}
