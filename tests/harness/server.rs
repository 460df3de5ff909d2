//! A running `drover-server`, and gRPC clients for it.

use std::{path::PathBuf, process::Command, sync::Arc};

use drover::{
    client::{Bearer, Connection, Servers, TlsArgs},
    v1::{
        lease_service_client::LeaseServiceClient, project_service_client::ProjectServiceClient,
        task_service_client::TaskServiceClient, worker_service_client::WorkerServiceClient,
    },
};
use tokio::net::TcpSocket;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use super::{Cli, Process, Scratch, read, source, wait::WAIT_TIMEOUT};

pub struct Server {
    pub process: Process,
    pub url: String,
    pub data: PathBuf,
    /// A change to `env`, `database_url` or `lease` takes effect at the next restart.
    pub env: Vec<(String, String)>,
    pub database_url: String,
    pub lease: String,
    /// Bound but not listening, so that nobody takes the port while the server is down.
    port: Arc<TcpSocket>,
    scratch: Scratch,
}

impl Server {
    pub fn command(scratch: &Scratch, name: &str, database_url: &str, listen: &str) -> Command {
        let mut command = scratch.command(env!("CARGO_BIN_EXE_drover-server"));
        command.args(["--database-url", database_url, "--listen", listen, "--data", &scratch.arg(name)]);
        command
    }

    pub async fn start(scratch: &Scratch, name: &str, database_url: &str, lease: &str) -> Self {
        Self::start_with(scratch, name, database_url, lease, Vec::new()).await
    }

    pub async fn start_with(
        scratch: &Scratch,
        name: &str,
        database_url: &str,
        lease: &str,
        env: Vec<(String, String)>,
    ) -> Self {
        let port = TcpSocket::new_v4().unwrap();
        port.set_reuseaddr(true).unwrap();
        port.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self::start_at(scratch, name, database_url, lease, env, Arc::new(port)).await
    }

    async fn start_at(
        scratch: &Scratch,
        name: &str,
        database_url: &str,
        lease: &str,
        env: Vec<(String, String)>,
        port: Arc<TcpSocket>,
    ) -> Self {
        let mut command = Self::command(scratch, name, database_url, &port.local_addr().unwrap().to_string());
        let mut process = Process::start(scratch, command.args(["--lease", lease]).envs(env.iter().cloned()));
        let url = process.prints("listening on ").await;
        let (database_url, lease) = (database_url.to_owned(), lease.to_owned());
        Self { process, url, data: scratch.path(name), env, database_url, lease, port, scratch: scratch.clone() }
    }

    /// Kills the server if it still runs, and starts it again at the same address.
    pub async fn restart(&mut self) {
        self.process.kill();
        let name = self.data.file_name().unwrap().to_str().unwrap();
        *self =
            Self::start_at(&self.scratch, name, &self.database_url, &self.lease, self.env.clone(), self.port.clone())
                .await;
    }

    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    /// The token that the first start wrote for "admin" or "worker".
    pub fn token(&self, role: &str) -> String {
        read(self.data.join(format!("{role}.token"))).trim().to_owned()
    }

    pub async fn connect(&self, token: &str) -> Connection {
        Api::connect(&self.url, token).await.0
    }

    pub async fn api(&self, token: &str) -> Api {
        Api(self.connect(token).await)
    }

    pub async fn is_serving(&self) -> bool {
        let reply = HealthClient::new(self.connect("none").await).check(HealthCheckRequest::default()).await;
        reply.unwrap().into_inner().status() == ServingStatus::Serving
    }

    /// Runs a script that drives Chromium with `browser.mjs`, as the admin.
    pub fn browse(&self, script: &str, env: &[(&str, &str)]) -> Process {
        let mut node = self.scratch.command(which::which("node").expect("Node.js is missing; run scripts/test"));
        node.arg(source(script)).envs(env.iter().copied()).env("DROVER", env!("CARGO_BIN_EXE_drover"));
        node.envs(std::env::var_os("LIVE_ASSETS").map(|value| ("LIVE_ASSETS", value)));
        node.envs(std::env::var_os("SCREENSHOTS").map(|folder| ("SCREENSHOTS", folder)));
        Process::start(&self.scratch, node.env("DROVER_SERVER", &self.url).env("DROVER_TOKEN", self.token("admin")))
    }

    /// The CLI, as the admin.
    pub fn cli(&self) -> Cli {
        Cli::new(&self.scratch).with("DROVER_SERVER", &self.url).with("DROVER_TOKEN", &self.token("admin"))
    }
}

#[derive(Clone)]
pub struct Api(Connection);

impl Api {
    pub async fn connect(url: &str, token: &str) -> Self {
        let servers = Servers::new(url, &TlsArgs::default()).unwrap();
        Self(servers.connect(Bearer::new(token).unwrap(), WAIT_TIMEOUT).await.unwrap())
    }

    pub fn tasks(&self) -> TaskServiceClient<Connection> {
        TaskServiceClient::new(self.0.clone())
    }

    pub fn projects(&self) -> ProjectServiceClient<Connection> {
        ProjectServiceClient::new(self.0.clone())
    }

    pub fn workers(&self) -> WorkerServiceClient<Connection> {
        WorkerServiceClient::new(self.0.clone())
    }

    pub fn leases(&self) -> LeaseServiceClient<Connection> {
        LeaseServiceClient::new(self.0.clone())
    }
}

pub fn variables(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}
