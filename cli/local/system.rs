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
    data::{Ownership, Record},
    postgres::Postgres,
    program::{self, Program},
};
use crate::output;

/// Long enough for a worker to upload a large checkpoint.
const WORKER_STOP_LIMIT: Duration = Duration::from_mins(1);
const SERVER_STOP_LIMIT: Duration = Duration::from_secs(15);
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

pub struct Shape {
    pub keeper: Keeper,
    pub listen: String,
    pub workers: u16,
    pub slots: u16,
    pub database_url: Option<String>,
    pub sandbox: Mode,
}

pub struct System {
    data: DataFolder,
    shape: Shape,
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
    pub async fn claim(data: &DataFolder, shape: Shape) -> Result<Self> {
        Self::check_programs(shape.database_url.is_none(), data)?;
        let ownership = data.own().await?;
        let (postgres, server, workers) = (None, None, Vec::new());
        Ok(Self { data: data.clone(), shape, ownership, url: String::new(), postgres, server, workers })
    }

    /// Fails, having made nothing, if a program that the system needs is missing.
    pub fn check_programs(needs_postgres: bool, data: &DataFolder) -> Result<()> {
        program::sibling("drover-server")?;
        program::sibling("drover-worker")?;
        if needs_postgres {
            Postgres::programs_for(data)?;
        }
        Ok(())
    }

    /// Gives the server's address once every worker is connected.
    pub async fn start(&mut self) -> Result<String> {
        let database_url = match &self.shape.database_url {
            Some(url) => url.clone(),
            None => self.postgres.insert(Postgres::spawn(&self.data).await?).ready().await?,
        };
        let mut command = own_program("drover-server")?;
        command.args(["--listen", &self.shape.listen]).arg("--data").arg(self.data.path());
        // Arguments are public, and the URL may hold a password.
        command.env("DROVER_DATABASE_URL", database_url);
        let server = self.server.insert(Program::spawn("drover-server", command, &self.data.log("server"))?);
        let url = server.announcement("listening on ").await?;
        self.url = url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:");

        for _ in 0..self.shape.workers {
            self.add_worker().await?;
        }
        self.ownership.announce(&Record {
            url: self.url.clone(),
            pid: process::id(),
            keeper: self.shape.keeper,
            database: self.shape.database_url.as_deref().map(database_digest),
            sandbox: self.shape.sandbox.to_string(),
        })?;
        Ok(self.url.clone())
    }

    pub async fn add_worker(&mut self) -> Result<()> {
        self.start_worker(format!("local-{}", self.workers.len() + 1)).await
    }

    async fn start_worker(&mut self, name: String) -> Result<()> {
        let mut command = own_program("drover-worker")?;
        command.args(["--server", &self.url, "--name", &name, "--slots", &self.shape.slots.to_string()]);
        command.args(["--sandbox", &self.shape.sandbox.to_string()]);
        command.arg("--token-file").arg(self.data.join("worker.token")).arg("--data").arg(self.data.worker(&name));
        let worker = Program::spawn("drover-worker", command, &self.data.log(&name))?;
        self.workers.push_mut((name, worker)).1.announcement("connected to ").await.map(drop)
    }

    /// Starts a crashed worker again. Returns only when the system cannot go on.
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
    // The local system speaks no TLS, so these are meant for another.
    for part in ["CA", "CERT", "KEY", "CLIENT_CA", "CLIENT_CERT", "CLIENT_KEY"] {
        command.env_remove(format!("DROVER_TLS_{part}"));
    }
    program::die_with_parent(&mut command, Signal::KILL);
    Ok(command)
}
