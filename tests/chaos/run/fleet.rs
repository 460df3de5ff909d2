//! The database, servers and workers of a run, and the faults that befall them. Each fault fixes what it broke.

use std::{
    cell::RefCell,
    process::Command,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::future::join_all;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use tokio::{
    sync::{Mutex, RwLock},
    task::spawn_blocking,
    time::sleep,
};

use super::{
    checker::FullDisk,
    disk::Disk,
    plan::{LEASE, SERVERS, WORKERS},
};
use crate::harness::{Database, Link, LinkState, Postgres, Process, Replicas, Scratch, Server, Signal, is_alive};

pub struct Fleet {
    /// The locks give each server or host one fault at a time.
    pub hosts: Vec<Mutex<Host>>,
    servers: Vec<Mutex<Server>>,
    /// Each server's link to Postgres, and the database's URL through it.
    database_links: Vec<(Link, String)>,
    pub replicas: Replicas,
    pub admin_token: String,
    pub full_disks: RefCell<Vec<FullDisk>>,
    /// Programs that ended unasked, or badly when asked.
    pub crashes: RefCell<Vec<String>>,
    server_env: Vec<(String, String)>,
    database: Database,
    /// A server cannot start while this is locked for a crash or a failover.
    postgres: RwLock<Arc<Postgres>>,
    scratch: Scratch,
}

pub struct Host {
    pub name: String,
    pub process: Process,
    link: Link,
    disk: Disk,
}

impl Fleet {
    pub async fn start(scratch: &Scratch, postgres: Postgres, server_env: Vec<(String, String)>) -> Self {
        let database = postgres.database().await;
        let mut fleet = Self {
            hosts: Vec::new(),
            servers: Vec::new(),
            database_links: join_all((0..SERVERS).map(|_| database.link())).await,
            replicas: Arc::new(vec![None; SERVERS].into()),
            admin_token: String::new(),
            full_disks: RefCell::default(),
            crashes: RefCell::default(),
            server_env,
            database,
            postgres: RwLock::new(Arc::new(postgres)),
            scratch: scratch.clone(),
        };
        for index in 0..SERVERS {
            let server = fleet.start_server(index).await;
            fleet.admin_token = server.token("admin");
            fleet.servers.push(Mutex::new(server));
        }
        for index in 0..WORKERS {
            let (name, link) = (format!("worker-{index}"), Link::to(fleet.replicas.clone(), index).await);
            let disk = Disk::new(scratch.path(&format!("disk-{index}")));
            let mut process = Process::start(scratch, &mut fleet.worker(&name, &link, &disk));
            process.prints("connected to ").await;
            fleet.hosts.push(Mutex::new(Host { name, process, link, disk }));
        }
        fleet
    }

    async fn start_server(&self, index: usize) -> Server {
        let _up = self.postgres.read().await;
        let (name, lease) = (format!("server-{index}"), humantime::format_duration(LEASE).to_string());
        let server =
            Server::start_with(&self.scratch, &name, &self.database_links[index].1, &lease, self.server_env.clone())
                .await;
        self.replicas.lock().unwrap()[index] = Some(server.address().parse().unwrap());
        server
    }

    fn worker(&self, name: &str, link: &Link, disk: &Disk) -> Command {
        let mut command = self.scratch.command(env!("CARGO_BIN_EXE_drover-worker"));
        command.args(["--server", &link.url, "--token-file", &self.scratch.arg("server-0/worker.token")]);
        command.args(["--name", name, "--slots", "4", "--checkpoint-every", "400ms", "--drain-timeout", "500ms"]);
        command.arg("--data").arg(disk.path.join(name));
        command
    }

    pub fn start_worker(&self, host: &mut Host) {
        host.process = Process::start(&self.scratch, &mut self.worker(&host.name, &host.link, &host.disk));
    }

    pub async fn end(&self, process: &mut Process, signal: Signal) {
        let was_alive = is_alive(process.id());
        process.signal(signal);
        let output = process.ends().await;
        // A program that has only just started has yet to listen for signals, and dies of them.
        let is_as_asked = output.code == Some(0) || output.signal == Some(signal.as_raw());
        if !was_alive || !is_as_asked || output.stderr.contains("panicked") {
            let last_words = output.stderr.lines().last().unwrap_or_default();
            self.crashes.borrow_mut().push(format!("a program ended with {:?}: {last_words}", output.code));
        }
    }

    pub async fn end_server(&self, target: usize, signal: Signal, lasts: Duration) {
        let mut server = self.servers[target % SERVERS].lock().await;
        self.replicas.lock().unwrap()[target % SERVERS] = None;
        self.end(&mut server.process, signal).await;
        sleep(lasts).await;
        *server = self.start_server(target % SERVERS).await;
    }

    pub async fn freeze_server(&self, target: usize, lasts: Duration) {
        freeze(&self.servers[target % SERVERS].lock().await.process, lasts).await;
    }

    pub async fn crash_postgres(&self, lasts: Duration) {
        let down = self.postgres.write().await;
        let postgres = down.clone();
        let outage = move || {
            postgres.crash();
            std::thread::sleep(lasts);
            postgres.recover();
        };
        spawn_blocking(outage).await.unwrap();
    }

    pub async fn break_database_link(&self, target: usize, state: LinkState, lasts: Duration) {
        let _server = self.servers[target % SERVERS].lock().await;
        self.database_links[target % SERVERS].0.set_for(state, lasts).await;
    }

    pub async fn make_database_read_only(&self, lasts: Duration) {
        let _down = self.postgres.write().await;
        self.database.set_read_only(true).await;
        sleep(lasts).await;
        self.database.set_read_only(false).await;
    }

    pub async fn lock_task(&self, id: &str, lasts: Duration) {
        let _up = self.postgres.read().await;
        let _lock = self.database.lock_task(id).await;
        sleep(lasts).await;
    }

    pub async fn make_task_unreadable(&self, id: &str, lasts: Duration) {
        let _up = self.postgres.read().await;
        self.database.set_readable(id, false).await;
        sleep(lasts).await;
        self.database.set_readable(id, true).await;
    }

    pub async fn end_worker(&self, target: usize, signal: Signal, lasts: Duration) {
        let mut host = self.hosts[target % WORKERS].lock().await;
        self.end(&mut host.process, signal).await;
        sleep(lasts).await;
        self.start_worker(&mut host);
    }

    pub async fn lose_host(&self, target: usize) {
        let mut host = self.hosts[target % WORKERS].lock().await;
        self.end(&mut host.process, Signal::KILL).await;
        let generation = host.name.split('-').nth(2).map_or(1, |number| number.parse().unwrap());
        host.name = format!("worker-{}-{}", target % WORKERS, generation + 1);
        self.start_worker(&mut host);
    }

    pub async fn freeze_worker(&self, target: usize, lasts: Duration) {
        freeze(&self.hosts[target % WORKERS].lock().await.process, lasts).await;
    }

    pub async fn break_link(&self, target: usize, state: LinkState, lasts: Duration) {
        self.hosts[target % WORKERS].lock().await.link.set_for(state, lasts).await;
    }

    /// The worker is restarted afterwards, as by whoever freed the space. It would else take no job for a minute.
    pub async fn fill_disk(&self, target: usize, lasts: Duration) {
        let mut host = self.hosts[target % WORKERS].lock().await;
        let from = SystemTime::now();
        if host.disk.can_fill {
            host.disk.fill();
            sleep(lasts).await;
            host.disk.free();
            self.end(&mut host.process, Signal::INT).await;
        } else {
            if !is_alive(host.process.id()) || host.process.stderr().contains("panicked") {
                self.crashes.borrow_mut().push(format!("{} had crashed before its disk filled", host.name));
            }
            // Its next write to any file then kills it.
            for resource in [Resource::Core, Resource::Fsize] {
                prlimit(Pid::from_raw(host.process.id()), resource, Rlimit { current: Some(0), maximum: Some(0) })
                    .unwrap();
            }
            sleep(lasts).await;
            host.process.kill();
        }
        self.full_disks.borrow_mut().push(FullDisk { worker: host.name.clone(), from, until: SystemTime::now() });
        self.start_worker(&mut host);
    }

    pub async fn can_fill_disks(&self) -> bool {
        self.hosts[0].lock().await.disk.can_fill
    }

    pub async fn stop(&self) {
        for host in &self.hosts {
            self.end(&mut host.lock().await.process, Signal::TERM).await;
        }
        for server in &self.servers {
            self.end(&mut server.lock().await.process, Signal::TERM).await;
        }
    }
}

async fn freeze(process: &Process, lasts: Duration) {
    process.signal(Signal::STOP);
    sleep(lasts).await;
    process.signal(Signal::CONT);
}
