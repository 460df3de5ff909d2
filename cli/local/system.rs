//! Starts Postgres, the server and the workers in order, watches them, and stops them in reverse.

use std::{
    process::{self, Stdio},
    time::Duration,
};

use anyhow::Result;
use drover::sandbox::Mode;
use futures_util::future::join_all;
use rustix::process::Signal;
use sha2::{Digest, Sha256};
use tokio::{process::Command, time::sleep};

use super::{
    DataFolder, Keeper,
    data::{Ownership, SystemRecord},
    postgres::Postgres,
    program::{self, Program},
};
use crate::output;

/// Long enough for a worker to upload a large checkpoint.
const WORKER_STOP_LIMIT: Duration = Duration::from_mins(1);
const SERVER_STOP_LIMIT: Duration = Duration::from_secs(15);
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

pub struct SystemConfig {
    pub keeper: Keeper,
    pub listen: String,
    pub workers: u16,
    pub slots: u16,
    pub database_url: Option<String>,
    pub sandbox: Mode,
}

pub struct System {
    data: DataFolder,
    config: SystemConfig,
    ownership: Ownership,
    url: String,
    postgres: Option<Postgres>,
    server: Option<Program>,
    workers: Vec<(String, Program)>,
}

pub fn database_digest(url: &str) -> String {
    hex::encode(&Sha256::digest(url)[..4])
}

impl System {
    /// Takes the data folder, and starts nothing yet. Call `stop` however `start` ends.
    pub async fn claim(data: &DataFolder, config: SystemConfig) -> Result<Self> {
        Self::check_programs(config.database_url.is_none(), data)?;
        let ownership = data.own().await?;
        let (postgres, server, workers) = (None, None, Vec::new());
        Ok(Self { data: data.clone(), config, ownership, url: String::new(), postgres, server, workers })
    }

    /// Fails if a program that the system needs is missing. It creates no files.
    pub fn check_programs(needs_postgres: bool, data: &DataFolder) -> Result<()> {
        program::sibling("drover-server")?;
        program::sibling("drover-worker")?;
        if needs_postgres {
            Postgres::programs_for(data)?;
        }
        Ok(())
    }

    /// Starts the system, and returns the server's address once every worker is connected.
    pub async fn start(&mut self) -> Result<String> {
        let database_url = match &self.config.database_url {
            Some(url) => url.clone(),
            None => self.postgres.insert(Postgres::spawn(&self.data).await?).ready().await?,
        };
        let mut command = own_program("drover-server")?;
        command.args(["--listen", &self.config.listen]).arg("--data").arg(self.data.path());
        // The URL may hold a password, and other users can read a process's arguments.
        command.env("DROVER_DATABASE_URL", database_url);
        let server = self.server.insert(Program::spawn("drover-server", command, &self.data.log("server"))?);
        let url = server.wait_for_line("listening on ").await?;
        self.url = url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:");

        for _ in 0..self.config.workers {
            self.add_worker().await?;
        }
        self.ownership.announce(&SystemRecord {
            url: self.url.clone(),
            pid: process::id(),
            keeper: self.config.keeper,
            database: self.config.database_url.as_deref().map(database_digest),
            sandbox: self.config.sandbox.to_string(),
        })?;
        Ok(self.url.clone())
    }

    pub async fn add_worker(&mut self) -> Result<()> {
        self.start_worker(format!("local-{}", self.workers.len() + 1)).await
    }

    async fn start_worker(&mut self, name: String) -> Result<()> {
        let mut command = own_program("drover-worker")?;
        command.args(["--server", &self.url, "--name", &name, "--slots", &self.config.slots.to_string()]);
        command.args(["--sandbox", &self.config.sandbox.to_string()]);
        command.arg("--token-file").arg(self.data.join("worker.token")).arg("--data").arg(self.data.worker(&name));
        let worker = Program::spawn("drover-worker", command, &self.data.log(&name))?;
        self.workers.push_mut((name, worker)).1.wait_for_line("connected to ").await.map(drop)
    }

    /// Watches the processes and restarts any worker that crashes. Returns only when the system cannot continue.
    pub async fn failure(&mut self) -> anyhow::Error {
        loop {
            sleep(WATCH_INTERVAL).await;
            let vital = self.postgres.iter_mut().map(|postgres| &mut postgres.program).chain(&mut self.server);
            for program in vital {
                if let Some(status) = program.ended() {
                    return program.failure(status);
                }
            }
            let ended = self.workers.iter_mut().enumerate().find_map(|(at, (_, worker))| Some((at, worker.ended()?)));
            let Some((at, status)) = ended else { continue };
            let (name, worker) = self.workers.remove(at);
            if status.success() {
                output::note(&format!("Worker {name} has drained."));
                continue;
            }
            output::warning(&format!("{}; starting {name} again", worker.failure(status)));
            if let Err(error) = self.start_worker(name).await {
                return error;
            }
        }
    }

    /// Workers checkpoint their jobs first, while the server can still store them.
    pub async fn stop(self) {
        self.ownership.withdraw();
        join_all(self.workers.into_iter().map(|(_, worker)| worker.stop(WORKER_STOP_LIMIT))).await;
        if let Some(server) = self.server {
            server.stop(SERVER_STOP_LIMIT).await;
        }
        if let Some(postgres) = self.postgres {
            postgres.stop().await;
        }
    }
}

fn own_program(name: &str) -> Result<Command> {
    let mut command = Command::new(program::sibling(name)?);
    command.stdin(Stdio::null()).env_remove("DROVER_TOKEN").env_remove("DROVER_DATABASE_URL");
    // The local system uses no TLS, so these variables are meant for another system.
    for part in ["CA", "CERT", "KEY", "CLIENT_CA", "CLIENT_CERT", "CLIENT_KEY"] {
        command.env_remove(format!("DROVER_TLS_{part}"));
    }
    program::die_with_parent(&mut command, Signal::KILL);
    Ok(command)
}
