//! `drover-worker`: connects to a server, and runs the jobs that the server leases to it in its own git worktrees.

mod agent;
mod args;
mod data;
mod environment;
mod evidence;
mod failure;
mod git;
mod job;
mod log;
mod one_job;
mod process;
mod process_tree;
mod sandbox;
mod session;
mod uplink;
mod workspace;

use std::{env, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

pub use agent::invariants::stream_reading;
use anyhow::{Context, bail};
use clap::Parser;
use drover::{
    client::{Bearer, Servers},
    limits,
    sandbox::RISK_WITHOUT_SANDBOX,
    shutdown::StopSignals,
    text,
};

use crate::worker::{
    args::Args,
    data::DataFolder,
    git::Clones,
    job::{Slots, Worker},
    sandbox::Sandbox,
    session::{Connector, Session},
    uplink::Uplink,
    workspace::Bases,
};

pub fn main() -> ExitCode {
    if env::args_os().nth(1).is_some_and(|argument| argument == process::SUPERVISE) {
        return process::supervise();
    }
    #[cfg(target_os = "linux")]
    if env::args_os().nth(1).is_some_and(|argument| argument == sandbox::ENTER) {
        return sandbox::linux::enter();
    }
    if env::args_os().nth(1).is_some_and(|argument| argument == one_job::ARGUMENT) {
        return one_job::main();
    }
    let args = Args::parse();
    args.telemetry.clone().run("drover-worker", || {
        let runtime = job::runtime().context("cannot start threads")?;
        let outcome = runtime.block_on(run(args));
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome
    })
}

async fn run(args: Args) -> anyhow::Result<()> {
    let signals = StopSignals::listen().context("cannot listen for signals")?;
    let method = args.sandbox.sandbox.resolve()?;
    if which::which("git").is_err() {
        bail!("git is not on this worker's PATH; install it");
    }
    let token = text::read_file(&args.token_file, limits::MESSAGE).map_err(|error| {
        anyhow::anyhow!("{error}; give --token-file the worker.token from the server's data folder")
    })?;
    let bearer = Bearer::new(&token)?;
    let servers = Servers::new(&args.server, &args.tls)?;
    let data = DataFolder::open(&args.data)?;
    match method.is_on() {
        true => tracing::info!("the sandbox is {method}"),
        false => tracing::warn!("the sandbox is off, so {RISK_WITHOUT_SANDBOX}"),
    }
    let sandbox = Sandbox::new(method, data.root().join("sandbox"), own_files(&args, &data));
    let sandbox = sandbox.context("cannot prepare the sandbox")?;
    process::allow_many_files();

    let worker = Worker {
        clones: Clones::new(data.clones()),
        slots: Slots::new(args.slots, args.port_base, data.root().to_owned()),
        sandbox,
        headroom: Default::default(),
        bases: Bases(data.bases()),
        min_free_disk: args.min_free_disk.map_or(data.default_min_free(), |size| size.0),
        data,
        uplink: Some(Uplink::new(&servers, bearer.clone())),
        token,
        checkpoint_every: args.checkpoint_every,
    };
    let connector = Connector::new(servers, bearer);
    Ok(Session::new(Arc::new(worker), connector, args).run(signals).await?)
}

/// Returns the paths that every sandbox must hide. If a server on this machine wrote the worker's token, the admin's
/// token is in the same folder.
fn own_files(args: &Args, data: &DataFolder) -> Vec<PathBuf> {
    let token = std::path::absolute(&args.token_file).ok();
    let admin = token.as_ref().map(|token| token.with_file_name("admin.token")).filter(|admin| admin.exists());
    // The home folder need not be hidden, since the sandbox replaces it with the task's own.
    let server = admin.as_ref().and_then(|admin| admin.parent()).filter(|it| Some(*it) != env::home_dir().as_deref());
    let key = args.tls.key_file().and_then(|key| std::path::absolute(key).ok());
    [Some(data.root().to_owned()), server.map(PathBuf::from), admin.clone(), token, key].into_iter().flatten().collect()
}
