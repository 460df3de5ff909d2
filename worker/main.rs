//! `drover-worker`: dials a server, and runs the jobs that it leases in git worktrees of its own.

mod agent;
mod args;
mod data;
mod failure;
mod git;
mod job;
mod log;
mod process;
mod session;
mod uplink;

use std::{env, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use clap::Parser;
use drover::{
    client::{Bearer, Servers},
    limits,
    shutdown::StopSignals,
    text,
};
use tokio::sync::Semaphore;

use crate::{
    args::{Args, Sandbox},
    data::DataFolder,
    git::Clones,
    job::Worker,
    session::{Dialler, Session},
    uplink::Uplink,
};

fn main() -> ExitCode {
    if env::args_os().nth(1).is_some_and(|argument| argument == process::SUPERVISE) {
        return process::supervise();
    }
    let args = Args::parse();
    args.telemetry.init();
    let outcome = tokio::runtime::Runtime::new().context("cannot start threads").and_then(|runtime| {
        let outcome = runtime.block_on(run(args));
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", text::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

async fn run(args: Args) -> anyhow::Result<()> {
    let signals = StopSignals::listen().context("cannot listen for signals")?;
    if args.sandbox == Sandbox::Require {
        bail!("this worker has no sandbox, so it cannot honour --sandbox require; start it with --sandbox off");
    }
    if which::which("git").is_err() {
        bail!("git is not on this worker's PATH; install it");
    }
    let token = text::read_file(&args.token_file, limits::MESSAGE).map_err(|error| {
        anyhow::anyhow!("{error}; give --token-file the worker.token from the server's data folder")
    })?;
    let bearer = Bearer::new(&token)?;
    let servers = Servers::new(&args.server, &args.tls)?;
    let data = DataFolder::open(&args.data)?;
    tracing::warn!("no sandbox: agents run as this user under their own permission rules, and so do setup and checks");

    let worker = Worker {
        clones: Clones::new(data.clones()),
        data,
        uplink: Uplink::new(&servers, bearer.clone()),
        slots: Semaphore::new(args.slots.into()),
        token,
        checkpoint_every: args.checkpoint_every,
    };
    let dialler = Dialler::new(servers, bearer);
    Ok(Session::new(Arc::new(worker), dialler, args).run(signals).await?)
}
