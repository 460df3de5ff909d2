//! A private Postgres in the data folder. It has no TCP port, and only this user can reach its socket.

mod account;
mod programs;

use std::{
    env,
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::{
        fs::{DirBuilderExt, PermissionsExt},
        net::UnixStream,
    },
    path::{Path, PathBuf},
    time::Duration,
};

use account::Account;
use anyhow::{Context, Result, bail, ensure};
pub use programs::Programs;
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::process::Command;

use super::{
    DataFolder, lock,
    program::{self, Program, START_LIMIT},
};

const SOCKET: &str = ".s.PGSQL.5432";
/// The longest socket path on macOS. Linux allows 107 bytes.
const SOCKET_PATH_BYTES: usize = 103;
const STOP_LIMIT: Duration = Duration::from_secs(30);

pub struct Postgres {
    pub program: Program,
    cluster: PathBuf,
    sockets: PathBuf,
    /// Holds the socket when the data folder's path cannot.
    _short_folder: Option<TempDir>,
}

/// How to run Postgres's programs on one folder.
struct Launcher {
    programs: Programs,
    account: Option<Account>,
    /// Every Postgres process inherits this lock as its stdin, so it is free only when all of them have ended.
    lock: File,
    log: PathBuf,
}

impl Postgres {
    /// The programs of the version that made the folder's cluster, or any if there is none yet.
    pub fn programs_for(data: &DataFolder) -> Result<Programs> {
        Programs::find(fs::read_to_string(data.join("postgres/cluster/PG_VERSION")).ok().as_deref().map(str::trim))
    }

    pub fn exists_in(data: &DataFolder) -> bool {
        data.join("postgres/cluster").exists()
    }

    /// Makes the cluster if need be, and starts it. The caller must own the data folder.
    pub async fn spawn(data: &DataFolder) -> Result<Self> {
        let (home, cluster) = (data.join("postgres"), data.join("postgres/cluster"));
        let account = Account::under_root(&cluster)?;
        fs::create_dir_all(&home).with_context(|| format!("cannot create {}", home.display()))?;
        make_private(&home, account)?;
        let lock = stop_leftover_postgres(&home, &cluster).await?;
        let launcher = Launcher { programs: Self::programs_for(data)?, account, lock, log: data.log("postgres") };
        if !cluster.exists() {
            launcher.create(&cluster).await?;
        }

        let short_folder = match holds_socket(&home.join("socket")) {
            true => None,
            false => Some(TempDir::with_prefix_in("drover-", "/tmp").context("cannot make a folder in /tmp")?),
        };
        let parent = short_folder.as_ref().map_or(home.as_path(), TempDir::path);
        make_private(parent, account)?;
        let sockets = parent.join("socket");
        launcher.empty_folder(&sockets)?;

        let mut command = launcher.command("postgres")?;
        command.arg("-D").arg(&cluster).arg("-k").arg(&sockets).args(["-p", "5432", "-c", "listen_addresses="]);
        let program = Program::spawn("Postgres", command, &launcher.log)?;
        Ok(Self { program, cluster, sockets, _short_folder: short_folder })
    }

    /// Waits until Postgres accepts connections, and returns the connection string.
    pub async fn ready(&mut self) -> Result<String> {
        let is_ready = || pid_file_line(&self.cluster, STATUS_LINE).as_deref() == Some("ready");
        let in_time = lock::until(START_LIMIT, || is_ready() || self.program.ended().is_some()).await;
        if let Some(status) = self.program.ended() {
            return Err(self.program.failure(status));
        }
        ensure!(in_time, "Postgres was not ready in time; see logs/postgres.log in the data folder");
        Ok(format!("host={} user=drover dbname=postgres", self.sockets.display()))
    }

    pub async fn stop(self) {
        self.program.stop(STOP_LIMIT).await;
    }
}

impl Launcher {
    fn command(&self, program: &str) -> Result<Command> {
        let mut command = Command::new(self.programs.folder.join(program));
        // PGPORT, PGDATA and their like are meant for some other Postgres.
        command.env_clear().env("LC_ALL", "C").current_dir("/").stdin(self.lock.try_clone()?);
        command.envs(["PATH", "LD_LIBRARY_PATH"].into_iter().filter_map(|name| Some((name, env::var_os(name)?))));
        if let Some(account) = self.account {
            account.assume(&mut command);
        }
        program::die_with_parent(&mut command, Signal::INT);
        Ok(command)
    }

    fn empty_folder(&self, path: &Path) -> Result<()> {
        let made = ignore_absent(fs::remove_dir_all(path))
            .and_then(|()| DirBuilder::new().mode(0o700).create(path))
            .and_then(|()| self.account.map_or(Ok(()), |account| account.give(path)));
        made.with_context(|| format!("cannot prepare {}", path.display()))
    }

    /// Creates the cluster under a temporary name, and renames it only once it is complete.
    async fn create(&self, cluster: &Path) -> Result<()> {
        let draft = cluster.with_extension("new");
        self.empty_folder(&draft)?;
        let mut command = self.command("initdb")?;
        command.arg("-D").arg(&draft).args(["--username=drover", "--auth-local=trust", "--auth-host=reject"]);
        command.args(["--encoding=UTF8", "--locale=C"]);
        let mut initdb = Program::spawn("initdb", command, &self.log)?;
        let status = initdb.wait().await?;
        if !status.success() {
            let _ = fs::remove_dir_all(&draft);
            let remedy = match self.account {
                Some(_) => "Under root, Postgres runs as another user: choose a --data that it can reach, or give",
                None => "To use another Postgres, give",
            };
            bail!("{}. {remedy} --database-url", initdb.failure(status));
        }
        fs::rename(&draft, cluster)?;
        Ok(cluster.parent().map_or(Ok(()), |home| File::open(home)?.sync_all())?)
    }
}

fn make_private(folder: &Path, account: Option<Account>) -> Result<()> {
    let mode = if account.is_none_or(Account::bypasses_folder_permissions) { 0o700 } else { 0o711 };
    fs::set_permissions(folder, Permissions::from_mode(mode))
        .with_context(|| format!("cannot use {}", folder.display()))
}

/// Whether a socket's path in `folder` is short enough, and needs no quoting in a setting or connection string.
fn holds_socket(folder: &Path) -> bool {
    folder.join(SOCKET).to_str().is_some_and(|path| {
        path.len() <= SOCKET_PATH_BYTES && path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    })
}

const PID_LINE: usize = 0;
const SOCKETS_LINE: usize = 4;
const STATUS_LINE: usize = 7;

fn pid_file_line(cluster: &Path, line: usize) -> Option<String> {
    Some(fs::read_to_string(cluster.join("postmaster.pid")).ok()?.lines().nth(line)?.trim().to_owned())
}

/// Stops any Postgres that a killed drover left running, and returns the lock that proves that none runs.
async fn stop_leftover_postgres(home: &Path, cluster: &Path) -> Result<File> {
    let path = home.join("cluster.lock");
    // Process ids are reused, so only a listening socket shows that the id in the file is still Postgres's.
    let is_listening =
        pid_file_line(cluster, SOCKETS_LINE).is_some_and(|at| UnixStream::connect(Path::new(&at).join(SOCKET)).is_ok());
    if is_listening && let Some(pid) = pid_file_line(cluster, PID_LINE).and_then(|pid| pid.parse().ok()) {
        ensure!(
            lock::is_held(&path)
                || lock::until(Duration::from_secs(1), || pid_file_line(cluster, PID_LINE).is_none()).await,
            "a Postgres that drover did not start (process {pid}) is using {}; stop it",
            cluster.display()
        );
        if lock::is_held(&path) {
            program::send(pid, Signal::INT);
        }
    }
    let Some(lock) = lock::exclusive(&path, STOP_LIMIT).await? else {
        bail!("an earlier Postgres is still using {}; end its processes, and try again", cluster.display());
    };
    // Postgres would mistake any process that has reused the old id for another Postgres on this cluster.
    ignore_absent(fs::remove_file(cluster.join("postmaster.pid")))?;
    Ok(lock)
}

fn ignore_absent(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_or_odd_paths_hold_no_socket() {
        assert!(holds_socket(Path::new("/home/ann/.local/share/drover/postgres/socket")));
        assert!(!holds_socket(&Path::new("/srv").join("x".repeat(90))));
        assert!(!holds_socket(Path::new("/srv/ann's data, old")));
    }
}
