//! The supervisor is a small process between the worker and a program. It kills all that the program leaves behind.
//!
//! Its stdin is a socket to the worker. Closing that socket means "kill", so the worker's death also kills the program.
//! On Linux the supervisor adopts orphans, and so reaches descendants that began a new session. Elsewhere it kills the
//! process group.

use std::{
    fs::{DirBuilder, File},
    io::{self, BufRead, Write},
    os::{
        fd::AsFd,
        unix::{fs::DirBuilderExt, net::UnixStream},
    },
    path::PathBuf,
    process::{Command, ExitCode, Stdio},
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{self, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, wait},
};
use serde::{Deserialize, Serialize};

use super::{Exit, Program, detach};
use crate::worker::{data, process_tree, sandbox::Files};

/// A line of JSON from the worker.
#[derive(Deserialize, Serialize)]
pub enum Instruction {
    Interrupt,
    Input(String),
    EndInput,
}

/// A program that leaves more inputs than this unread gets no further ones.
const UNREAD_INPUTS: usize = 256;
/// How long to keep killing descendants. A process that changed its user, or hangs in the kernel, cannot be killed.
const SWEEP_LIMIT: Duration = Duration::from_secs(20);

/// Long after the program has ended, another process may have its id. On Linux the group need not be signalled then,
/// since the supervisor finds the program's descendants as orphans.
static MAY_SIGNAL_GROUP: AtomicBool = AtomicBool::new(true);

pub fn supervise() -> ExitCode {
    // A service manager signals every process of the worker, but only the worker decides when a job ends.
    set_stop_signals(libc::SIG_IGN);
    if run().or_else(|error| report(&Exit::NotStarted(error.to_string()))).is_ok() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn report(exit: &Exit) -> io::Result<()> {
    let mut socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.write_all(format!("{}\n", serde_json::to_string(exit)?).as_bytes())
}

pub fn set_stop_signals(disposition: libc::sighandler_t) {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: callers pass SIG_IGN or SIG_DFL, so no code of ours runs in a handler.
        unsafe { libc::signal(signal, disposition) };
    }
}

fn run() -> io::Result<()> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let program: Program = serde_json::from_str(&line)?;
    let lock = File::create(&program.lock)?;
    lock.lock_shared()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(getpid()))?;

    let (lingers, launch) = (program.lingers, program.sandbox.clone());
    let temporary = launch.as_ref().and_then(|launch| launch.temporary.clone()).map(Temporary::make).transpose()?;
    let (command, channel) = command_for(&program)?;
    let (child, inputs) = spawn(command, program)?;
    let is_wrapped = launch.as_ref().is_some_and(|launch| matches!(launch.files, Files::Bubblewrap(_)));
    let instructions = thread::spawn(move || follow_instructions(child, is_wrapped, inputs));
    #[cfg(target_os = "linux")]
    if let Some((launch, channel)) = launch.zip(channel.as_ref()) {
        crate::worker::sandbox::linux::serve(launch, channel).inspect_err(|_| sweep(child))?;
    }
    let exit = wait_for(child);
    if lingers {
        MAY_SIGNAL_GROUP.store(cfg!(not(target_os = "linux")), Ordering::Relaxed);
        let reported = exit.and_then(|exit| report(&exit));
        thread::spawn(|| while matches!(wait(WaitOptions::empty()), Ok(_) | Err(Errno::INTR)) {});
        let _ = instructions.join();
        sweep(child);
        return reported;
    }
    sweep(child);
    let exit = exit?;
    if let Some(cause) = channel.and_then(|channel| io::read_to_string(channel).ok()).filter(|cause| !cause.is_empty())
    {
        return Err(io::Error::other(format!("{cause}, in the sandbox")));
    }
    // The worker may wait for the lock as soon as it has the report.
    drop((temporary, lock));
    report(&exit)
}

/// A folder that is removed when this is dropped.
struct Temporary(PathBuf);

impl Temporary {
    fn make(path: PathBuf) -> io::Result<Self> {
        DirBuilder::new().mode(0o700).create(&path).map(|()| Self(path))
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = data::remove(&self.0);
    }
}

/// Returns the command and, with a sandbox, the socket to the sandbox's first program.
fn command_for(program: &Program) -> io::Result<(Command, Option<UnixStream>)> {
    let (name, arguments) = program.command.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
    let Some(launch) = &program.sandbox else {
        let mut command = Command::new(name);
        command.args(arguments).current_dir(&program.folder);
        return Ok((command, None));
    };
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = launch.command(Some(theirs))?;
    command.args(&program.command);
    Ok((command, Some(ours)))
}

/// Returns the child's id and, for a program with `is_dialogue`, a sender to its stdin.
fn spawn(mut command: Command, program: Program) -> io::Result<(Pid, Option<SyncSender<String>>)> {
    command.env_clear().envs(program.environment.into_variables()).stdin(Stdio::piped());
    if program.one_stream {
        command.stderr(io::stdout());
    }
    detach(&mut command, Signal::KILL);
    let mut child = command.spawn()?;
    let (inputs, more) = mpsc::sync_channel(UNREAD_INPUTS);
    if let Some(mut stdin) = child.stdin.take() {
        let mut all = std::iter::once(program.input).chain(more);
        // A program need not read its input, so a failed write means nothing.
        thread::spawn(move || all.try_for_each(|input| stdin.write_all(input.as_bytes())));
    }
    Ok((Pid::from_child(&child), program.is_dialogue.then_some(inputs)))
}

fn follow_instructions(child: Pid, is_wrapped: bool, mut inputs: Option<SyncSender<String>>) {
    for instruction in io::stdin().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
        match instruction {
            // SIGINT would kill bubblewrap and the whole sandbox. Bubblewrap's child leads the process group inside.
            Instruction::Interrupt if is_wrapped => {
                children(child).for_each(|inner| _ = kill_process_group(inner, Signal::INT))
            }
            Instruction::Interrupt => signal_group(child, Signal::INT),
            Instruction::Input(input) => _ = inputs.as_ref().map(|inputs| inputs.try_send(input)),
            Instruction::EndInput => inputs = None,
        }
    }
    signal_group(child, Signal::KILL);
}

fn signal_group(child: Pid, signal: Signal) {
    if MAY_SIGNAL_GROUP.load(Ordering::Relaxed) {
        let _ = kill_process_group(child, signal);
    }
}

/// Waits for `child`, and reaps the orphans that exit meanwhile.
fn wait_for(child: Pid) -> io::Result<Exit> {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == child => {
                let signal = || Exit::Signal(status.terminating_signal().unwrap_or(libc::SIGKILL));
                return Ok(status.exit_status().map_or_else(signal, Exit::Code));
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// Kills children until there are none. The children of each killed process become children of this one.
fn sweep(child: Pid) {
    signal_group(child, Signal::KILL);
    let began = Instant::now();
    while began.elapsed() < SWEEP_LIMIT {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => {
                for orphan in children(getpid()) {
                    let _ = kill_process(orphan, Signal::KILL);
                }
                thread::sleep(Duration::from_millis(1));
            }
            Err(_) => return,
        }
    }
}

fn children(parent: Pid) -> impl Iterator<Item = Pid> {
    process_tree::processes()
        .filter(move |(_, its)| *its == parent.as_raw_pid())
        .filter_map(|(pid, _)| Pid::from_raw(pid))
}
