//! `drover-server`: owns every task's state in Postgres, and leases its phases to workers.

mod api;
mod background;
mod bootstrap;
mod cron;
mod dispatch;
mod engine;
mod fleet;
mod forge;
mod http_client;
mod integrations;
mod listen;
mod log_once;
mod metrics;
mod model;
mod notify;
mod outbox;
mod pipeline;
mod projects;
mod render;
mod runtime;
mod services;
mod store;
mod timers;
mod web;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, anyhow};
pub use background::Background;
use clap::Parser;
use drover::{shutdown::StopSignals, telemetry::TelemetryArgs};
pub use forge::invariants::comment_reading;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use store::{DatabaseUrl, Store};
pub use timers::Retention;
use tokio::net::TcpListener;

/// After this, streams that are still open are cut.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(5);

/// Owns every task's state in Postgres, and leases its phases to workers.
#[derive(Parser)]
#[command(name = "drover-server", version)]
struct Args {
    /// The Postgres database, like postgres://user:password@host/name
    #[arg(long, env = "DROVER_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    database_url: String,

    /// Where to serve. Port 0 picks a free one
    #[arg(long, env = "DROVER_LISTEN", default_value = "127.0.0.1:7433", value_name = "HOST:PORT")]
    listen: String,

    /// The folder for admin.token and worker.token
    #[arg(long, env = "DROVER_DATA", value_name = "DIR")]
    data: PathBuf,

    /// How long a job lasts without a heartbeat. Give every replica the same
    #[arg(long, env = "DROVER_LEASE", default_value = "30s", value_parser = parse_lease, value_name = "TIME")]
    lease: Duration,

    #[command(flatten)]
    tls: listen::TlsArgs,

    #[command(flatten)]
    oidc: web::OidcArgs,

    #[command(flatten)]
    retention: timers::Retention,

    #[command(flatten)]
    telemetry: TelemetryArgs,
}

fn parse_lease(text: &str) -> Result<Duration, String> {
    let lease = humantime::parse_duration(text).ok();
    let sane = Duration::from_millis(500)..=Duration::from_hours(1);
    lease.filter(|lease| sane.contains(lease)).ok_or_else(|| "give a time from 500ms to 1h, like 30s".into())
}

pub fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == drover::named_issue::ARGUMENT) {
        return forge::named_issue::main();
    }
    let args = Args::parse();
    args.telemetry.clone().run("drover-server", || serve(args))
}

#[tokio::main]
async fn serve(args: Args) -> anyhow::Result<()> {
    // Each worker takes two connections, and the usual soft limit is 1,024 files.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let database = DatabaseUrl::parse(&args.database_url)?;
    let (tls, provider) = (args.tls.load()?, args.oidc.load()?);
    let listener = TcpListener::bind(&args.listen).await.map_err(|error| {
        anyhow!(
            "cannot listen on {}: {error}; stop what uses the port, or choose another with --listen HOST:PORT",
            args.listen
        )
    })?;
    let store = Store::open(database, args.lease).await?;
    bootstrap::ensure_tokens(&store, &args.data).await?;

    let mut signals = StopSignals::listen()?;
    let (api, runtime) = Background::on(store, args.lease, args.retention).start();
    println!("listening on {}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
    let mut serving = tokio::spawn(listen::serve(listener, tls, provider, api));
    tokio::select! {
        served = &mut serving => return served?.context("cannot serve"),
        why = runtime.health.fatal_error() => anyhow::bail!("{why}, so the server exits; the log above says why"),
        _ = signals.next() => tracing::info!("stopping"),
    }
    runtime.stopping.cancel();
    runtime.tasks.close();
    let _ = tokio::time::timeout(SHUTDOWN_DEADLINE, async { tokio::join!(serving, runtime.tasks.wait()) }).await;
    Ok(())
}
