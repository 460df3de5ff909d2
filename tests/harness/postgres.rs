//! Real Postgres: a shared cluster with a database for each test, and private clusters for tests that stop Postgres.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use super::{Link, NOBODY, read};

/// Owns a cluster until its stdin closes, which happens however the test process ends.
const KEEPER: &str = r#"
    cd "$1" || exit
    initdb --no-sync --auth trust --username postgres --encoding UTF8 --locale C data >log 2>&1 &&
        pg_ctl start --wait --pgdata data --log log --options "-k $1 $2" >/dev/null </dev/null || exit
    echo ready
    read -r _
    pg_ctl stop --pgdata data --mode immediate >/dev/null 2>&1
    rm -rf "$1"
"#;
const DURABLE: &str = "-c listen_addresses=";
const FAST: &str = "-c listen_addresses= -c fsync=off -c full_page_writes=off -c max_connections=500";

/// The folder of the newest Postgres programs.
pub(super) fn programs() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let debian = versions.map(|version| version.path().join("bin/initdb")).filter(|path| path.exists()).max();
        let initdb = debian.or_else(|| which::which("initdb").ok()).expect("Postgres is missing; run scripts/test");
        initdb.canonicalize().unwrap().parent().unwrap().to_owned()
    });
    &FOLDER
}

/// A cluster that listens only on a socket in its own folder.
pub struct Postgres {
    folder: PathBuf,
    options: &'static str,
    keeper: Child,
}

impl Postgres {
    pub fn start() -> Self {
        Self::start_with(FAST)
    }

    /// Starts a cluster with Postgres' default durability.
    pub fn start_durable() -> Self {
        Self::start_with(DURABLE)
    }

    pub fn start_with(options: &'static str) -> Self {
        let folder = tempfile::Builder::new().prefix("drover-pg-").tempdir().unwrap().keep();
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut keeper = command("sh");
        keeper.args(["-c", KEEPER, "keeper"]).arg(&folder).arg(options);
        let mut keeper = keeper.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(keeper.stdout.take().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n", "Postgres did not start:\n{}", read(folder.join("log")));
        Self { folder, options, keeper }
    }

    pub async fn database(&self) -> Database {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test_{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let admin = connect(&url(&self.folder, "postgres")).await;
        admin.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
        Database { folder: self.folder.clone(), name }
    }

    /// Stops the cluster as a crash would.
    pub fn crash(&self) {
        self.control(&["stop", "--mode", "immediate"]);
    }

    pub fn recover(&self) {
        self.control(&[
            "start",
            "--log",
            "log",
            "--options",
            &format!("-k {} {}", self.folder.display(), self.options),
        ]);
    }

    fn control(&self, args: &[&str]) {
        let mut control = command("pg_ctl");
        control.args(args).args(["--wait", "--pgdata", "data"]).current_dir(&self.folder);
        assert!(control.status().unwrap().success(), "{}", read(self.folder.join("log")));
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Waiting closes the keeper's stdin first.
        self.keeper.wait().unwrap();
    }
}

/// An empty database, dropped with its handle.
pub struct Database {
    folder: PathBuf,
    name: String,
}

impl Database {
    /// Creates a database in the shared cluster.
    pub async fn new() -> Self {
        static SHARED: LazyLock<Postgres> = LazyLock::new(Postgres::start);
        SHARED.database().await
    }

    pub fn url(&self) -> String {
        url(&self.folder, &self.name)
    }

    /// Returns a link to the cluster, and the URL of this database through that link.
    pub async fn link(&self) -> (Link, String) {
        let link = Link::to_socket(self.folder.join(".s.PGSQL.5432")).await;
        let url = format!("postgres://postgres@{}/{}", link.address, self.name);
        (link, url)
    }

    /// Locks a table until the returned client is dropped.
    pub async fn stall(&self, table: &str) -> Client {
        self.leave_open(&format!("LOCK TABLE {table}")).await
    }

    /// Locks a task's row until the returned client is dropped.
    pub async fn lock_task(&self, id: &str) -> Client {
        self.leave_open(&format!("SELECT FROM tasks WHERE id = {id} FOR UPDATE")).await
    }

    /// Runs SQL in a transaction that stays open until the returned client is dropped.
    pub async fn leave_open(&self, sql: &str) -> Client {
        let client = connect(&self.url()).await;
        client.batch_execute(&format!("BEGIN; {sql}")).await.unwrap();
        client
    }

    /// Adds a field that no release knows to a task's stored state, or takes it out again.
    pub async fn set_readable(&self, id: &str, is_readable: bool) {
        let change = if is_readable { "- 'surprise'" } else { r#"|| '{"surprise": 1}'"# };
        self.sql(&format!("UPDATE tasks SET progress = (progress::jsonb {change})::json WHERE id = {id}")).await;
    }

    /// Simulates a failover: turning read-only breaks all connections, and those made while it lasts stay read-only.
    pub async fn set_read_only(&self, is_read_only: bool) {
        let (admin, name) = (connect(&url(&self.folder, "postgres")).await, &self.name);
        let switch = format!("ALTER DATABASE {name} SET default_transaction_read_only = {is_read_only}");
        admin.batch_execute(&switch).await.unwrap();
        if is_read_only {
            let end = format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'");
            admin.batch_execute(&end).await.unwrap();
        }
    }

    /// Runs SQL, and gives each row as its values joined by `|`.
    pub async fn sql(&self, sql: &str) -> Vec<String> {
        let messages = connect(&self.url()).await.simple_query(sql).await.unwrap();
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|column| row.get(column).unwrap_or("NULL")).collect::<Vec<_>>().join("|"))
            }
            _ => None,
        });
        rows.collect()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let mut dropdb = command("dropdb");
        dropdb.args(["--force", "--username", "postgres", "--host"]).arg(&self.folder).arg(&self.name);
        // A private cluster may have gone first.
        _ = dropdb.stderr(Stdio::null()).status();
    }
}

fn url(folder: &Path, database: &str) -> String {
    format!("postgres://postgres@{}/{database}", folder.display().to_string().replace('/', "%2F"))
}

async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// Postgres refuses to run as root.
fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", format!("{}:/usr/bin:/bin", programs().display()));
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null());
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}
