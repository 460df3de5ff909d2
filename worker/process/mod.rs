//! Runs agents, setup and checks, so that none of their descendants outlives them or the worker.

mod supervisor;

use std::{
    fmt,
    fs::File,
    io,
    os::{fd::OwnedFd, unix::net::UnixStream as StdUnixStream},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use drover::hosts;
use serde::{Deserialize, Serialize};
use supervisor::Instruction;
pub use supervisor::supervise;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, Lines},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    process::{ChildStderr, ChildStdout, Command},
    time::{Instant, sleep_until},
};

use crate::worker::{
    data::blocking,
    environment::Environment,
    sandbox::{Launch, network::Proxy},
};

/// The hidden first argument that makes this program a supervisor.
pub const SUPERVISE: &str = "__supervise";
/// How long a program has between SIGINT and SIGKILL. Claude Code reports its cost in that time.
const GRACE: Duration = Duration::from_secs(3);
/// How long to wait for more output from a pipe that a process outside the supervisor's reach keeps open.
const DRAIN: Duration = Duration::from_secs(2);
/// Replaces `DRAIN` for a program that `lingers`, whose last output is already in the pipe when it exits.
const LINGERING_DRAIN: Duration = Duration::from_millis(50);
const READ_SIZE: usize = 64 * 1024;

/// What to run. The worker sends it to the supervisor as one line of JSON.
#[derive(Default, Deserialize, Serialize)]
pub struct Program {
    pub command: Vec<String>,
    pub sandbox: Option<Launch>,
    /// The program's proxy out of a closed network. The proxy stays in the worker's process.
    #[serde(skip)]
    pub proxy: Option<Proxy>,
    pub folder: PathBuf,
    /// The program's whole environment.
    pub environment: Environment,
    pub input: String,
    /// Whether the program's stdin stays open after `input`, for `Process::send`.
    pub is_dialogue: bool,
    /// Whether stderr goes to stdout, which keeps the order of the two.
    pub one_stream: bool,
    /// Whether the program's descendants keep running after it exits, until the `Process` is dropped.
    pub lingers: bool,
    /// A file that stays locked until the program and all its descendants are dead.
    pub lock: PathBuf,
}

impl Program {
    /// Returns a sentence naming the hosts that the proxy refused this program, if there were any.
    pub fn refusal(&self) -> Option<String> {
        Some(self.proxy.as_ref()?.refused())
            .filter(|refused| !refused.is_empty())
            .map(|refused| hosts::refusal(&refused))
    }
}

/// How a program ended. The supervisor sends it once every descendant is dead.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    NotStarted(String),
}

impl Exit {
    /// The number that a shell would show.
    pub fn number(&self) -> i32 {
        match self {
            Self::Code(code) => *code,
            Self::Signal(signal) => 128 + signal,
            Self::NotStarted(_) => 127,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::NotStarted(cause) => write!(f, "could not be started: {cause}"),
        }
    }
}

pub enum Event {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    /// Comes after all output.
    Ended(Exit),
}

/// A running program. Dropping it kills the program and its descendants.
pub struct Process {
    /// The process id of the program's supervisor.
    pub supervisor: Option<i32>,
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
    instructions: Option<OwnedWriteHalf>,
    report: Lines<BufReader<OwnedReadHalf>>,
    kill_at: Option<Instant>,
    drain: Duration,
    ended: Option<(Exit, Instant)>,
}

impl Process {
    pub async fn start(program: &Program) -> io::Result<Self> {
        let (ours, theirs) = StdUnixStream::pair()?;
        // `/proc/self/exe` works even after an upgrade has replaced the file.
        let this = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let mut supervisor = Command::new(this)
            .arg0("drover-supervisor")
            .arg(SUPERVISE)
            .env_clear()
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let (stdout, stderr) = (supervisor.stdout.take(), supervisor.stderr.take());
        let id = supervisor.id().map(u32::cast_signed);
        tokio::spawn(async move { supervisor.wait().await });

        ours.set_nonblocking(true)?;
        let (report, mut instructions) = UnixStream::from_std(ours)?.into_split();
        instructions.write_all(format!("{}\n", serde_json::to_string(program)?).as_bytes()).await?;
        let report = BufReader::new(report).lines();
        let drain = if program.lingers { LINGERING_DRAIN } else { DRAIN };
        Ok(Self {
            supervisor: id,
            stdout,
            stderr,
            instructions: Some(instructions),
            report,
            kill_at: None,
            drain,
            ended: None,
        })
    }

    /// Sends SIGINT now, and SIGKILL after a short grace.
    pub async fn interrupt(&mut self) {
        self.kill_at.get_or_insert(Instant::now() + GRACE);
        self.instruct(Instruction::Interrupt).await;
    }

    /// Writes to the stdin of a program with `is_dialogue`. Never waits for the program to read.
    pub async fn send(&mut self, input: String) {
        self.instruct(Instruction::Input(input)).await;
    }

    pub async fn end_input(&mut self) {
        self.instruct(Instruction::EndInput).await;
    }

    async fn instruct(&mut self, instruction: Instruction) {
        if let Some(instructions) = &mut self.instructions
            && instructions.write_all(format!("{}\n", serde_json::json!(instruction)).as_bytes()).await.is_err()
        {
            self.kill();
        }
    }

    pub fn kill(&mut self) {
        self.kill_at = None;
        self.instructions = None;
    }

    /// Discards what the descendants print after the program has ended, so that none of them blocks.
    pub async fn linger(mut self) {
        loop {
            tokio::select! {
                _ = read(&mut self.stdout) => {}
                _ = read(&mut self.stderr) => {}
            }
        }
    }

    /// Returns the next event. This method is safe to cancel.
    pub async fn next(&mut self) -> Event {
        // A program that prints without pause must not starve the heartbeats.
        tokio::task::yield_now().await;
        loop {
            if let Some((exit, drained)) = &self.ended
                && ((self.stdout.is_none() && self.stderr.is_none()) || *drained <= Instant::now())
            {
                return Event::Ended(exit.clone());
            }
            tokio::select! {
                bytes = read(&mut self.stdout) => if let Some(bytes) = bytes { return Event::Stdout(bytes) },
                bytes = read(&mut self.stderr) => if let Some(bytes) = bytes { return Event::Stderr(bytes) },
                line = self.report.next_line(), if self.ended.is_none() => {
                    // A missing report means that the supervisor was killed, and the program with it.
                    let exit = line.ok().flatten().and_then(|line| serde_json::from_str(&line).ok());
                    self.ended = Some((exit.unwrap_or(Exit::Signal(libc::SIGKILL)), Instant::now() + self.drain));
                }
                () = at(self.kill_at) => self.kill(),
                () = at(self.ended.as_ref().map(|(_, drained)| *drained)) => {}
            }
        }
    }
}

/// Returns the pipe's next bytes. At the pipe's end, returns `None` once; later calls never complete.
async fn read(pipe: &mut Option<impl AsyncRead + Unpin>) -> Option<Vec<u8>> {
    let Some(open) = pipe else { return std::future::pending().await };
    let mut bytes = Vec::with_capacity(READ_SIZE);
    if let Ok(1..) = open.read_buf(&mut bytes).await {
        return Some(bytes);
    }
    *pipe = None;
    None
}

/// Waits until `time`, and for ever if there is none.
pub async fn at(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

/// Waits until no process that was started under `lock` lives, whichever run of the worker started it.
pub async fn wait_until_dead(lock: &Path) -> io::Result<()> {
    let lock = File::create(lock)?;
    blocking(move || lock.lock().and_then(|()| lock.unlock())).await
}

/// Puts a command in a session of its own, away from the terminal. On Linux the child gets `signal` when the thread
/// that started it ends.
pub fn detach(command: &mut std::process::Command, signal: rustix::process::Signal) {
    let prepare = move || {
        rustix::process::setsid()?;
        #[cfg(target_os = "linux")]
        rustix::process::set_parent_process_death_signal(Some(signal))?;
        #[cfg(not(target_os = "linux"))]
        let _ = signal;
        supervisor::set_stop_signals(libc::SIG_DFL);
        Ok(())
    };
    // SAFETY: `prepare` makes only system calls that are async-signal-safe, and allocates nothing.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, prepare) };
}

/// Raises this process's limit of open files, and its children's. A proxy takes two for each connection.
pub fn allow_many_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    /// Some programs close every possible file as they start, which takes minutes under the highest limits.
    const ENOUGH: u64 = 65_536;
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < ENOUGH) {
        let _ =
            setrlimit(Resource::Nofile, Rlimit { current: Some(limit.maximum.unwrap_or(ENOUGH).min(ENOUGH)), ..limit });
    }
}
