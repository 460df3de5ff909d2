//! A long-lived child process. It has its own log file, and its own process group so that Ctrl-C reaches only the CLI.

use std::{
    env,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::timeout,
};

pub const START_LIMIT: Duration = Duration::from_mins(2);
const LOG_ROTATION_BYTES: u64 = 16 << 20;
const LOG_TAIL_BYTES: u64 = 8 << 10;

pub struct Program {
    name: String,
    child: Child,
    log: PathBuf,
    log_start: u64,
}

/// Finds one of drover's own programs: beside this one, else on the PATH.
pub fn sibling(name: &str) -> Result<PathBuf> {
    let beside = env::current_exe().ok().map(|exe| exe.with_file_name(name)).filter(|path| path.is_file());
    beside.or_else(|| which::which(name).ok()).with_context(|| {
        format!(
            "{name} is neither beside drover nor on the PATH; install all three programs with `cargo install --path .`"
        )
    })
}

/// Has the kernel send `signal` to the child when this process dies. A change of user undoes it, so call it last.
#[cfg(target_os = "linux")]
pub fn die_with_parent(command: &mut Command, signal: Signal) {
    use rustix::process::{getpid, getppid, set_parent_process_death_signal};
    let parent = getpid();
    // SAFETY: the closure only makes system calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            set_parent_process_death_signal(Some(signal))?;
            if getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
        });
    }
}

#[cfg(not(target_os = "linux"))]
pub fn die_with_parent(_: &mut Command, _: Signal) {}

/// Sends a signal. Errors are ignored, since a process that has already ended needs none.
pub fn send(pid: u32, signal: Signal) {
    if let Some(pid) = i32::try_from(pid).ok().and_then(Pid::from_raw) {
        let _ = kill_process(pid, signal);
    }
}

impl Program {
    pub fn spawn(name: &str, mut command: Command, log: &Path) -> Result<Self> {
        if fs::metadata(log).is_ok_and(|log| log.len() > LOG_ROTATION_BYTES) {
            fs::rename(log, log.with_extension("log.1"))?;
        }
        let file = File::options().append(true).create(true).mode(0o600).open(log);
        let file = file.with_context(|| format!("cannot write {}", log.display()))?;
        let log_start = file.metadata()?.len();
        let child = command.stdout(Stdio::piped()).stderr(file).process_group(0).spawn();
        let child = child.with_context(|| format!("cannot start {}", command.as_std().get_program().display()))?;
        Ok(Self { name: name.into(), child, log: log.into(), log_start })
    }

    /// Waits for the line of stdout that begins with `prefix`, and returns the rest of that line.
    pub async fn wait_for_line(&mut self, prefix: &str) -> Result<String> {
        let mut lines = BufReader::new(self.child.stdout.take().context("stdout was already read")?).lines();
        loop {
            let Ok(line) = timeout(START_LIMIT, lines.next_line()).await else {
                bail!("{} was not ready in time; see {}", self.name, self.log.display());
            };
            let Some(line) = line? else {
                let status = self.wait().await?;
                return Err(self.failure(status));
            };
            if let Some(rest) = line.strip_prefix(prefix) {
                tokio::spawn(async move { tokio::io::copy(&mut lines.into_inner(), &mut tokio::io::sink()).await });
                return Ok(rest.to_owned());
            }
        }
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    pub fn ended(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Builds the error for a program that has ended, with the message from its log if it left one.
    pub fn failure(&self, status: ExitStatus) -> anyhow::Error {
        let tail = format!("\n{}", self.log_tail().unwrap_or_default());
        if let Some((_, message)) = tail.rsplit_once("\nerror: ").filter(|_| status.code().is_some()) {
            return anyhow!("{}", message.trim_end());
        }
        let cause = tail.lines().rfind(|line| ["FATAL:", "PANIC:", ": error:"].iter().any(|mark| line.contains(mark)));
        let cause = cause.map(|line| format!(": {line}")).unwrap_or_default();
        anyhow!("{} ended ({status}){cause}; see {}", self.name, self.log.display())
    }

    fn log_tail(&self) -> io::Result<String> {
        let (mut file, mut tail) = (File::open(&self.log)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_TAIL_BYTES).max(self.log_start)))?;
        file.take(LOG_TAIL_BYTES).read_to_end(&mut tail)?;
        Ok(String::from_utf8_lossy(&tail).into_owned())
    }

    /// Sends SIGINT, which all of these programs take as "save your work and end", and kills one that does not.
    pub async fn stop(mut self, max_wait: Duration) {
        if let Some(pid) = self.child.id() {
            send(pid, Signal::INT);
        }
        if timeout(max_wait, self.child.wait()).await.is_err() {
            let _ = self.child.kill().await;
        }
    }
}
