//! The small process between the worker and a program. It kills all that the program left behind.
//!
//! Its stdin is a socket to the worker, whose end means "kill", so the worker's death is an order like any other.
//! On Linux it adopts orphans, and so reaches those that began a new session. Elsewhere it kills the process group.

use std::{
    fs::File,
    io::{self, BufRead, PipeReader, Write},
    os::{
        fd::{AsFd, AsRawFd},
        unix::process::CommandExt,
    },
    process::{Command, ExitCode, Stdio},
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{self, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use rustix::{
    io::{Errno, FdFlags, fcntl_setfd},
    process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, wait},
};
use serde::{Deserialize, Serialize};

use super::{Exit, Program, detach};

/// A line of JSON from the worker.
#[derive(Deserialize, Serialize)]
pub enum Order {
    Interrupt,
    Input(String),
    EndInput,
}

/// A program that leaves more inputs than this unread gets no further ones.
const UNREAD_INPUTS: usize = 256;
/// A process that became another user's, or hangs in the kernel, cannot be killed.
const SWEEP_LIMIT: Duration = Duration::from_secs(20);

/// Long after the program has ended, its number may be a stranger's. Linux finds what it left as orphans.
static MAY_SIGNAL_GROUP: AtomicBool = AtomicBool::new(true);

pub fn supervise() -> ExitCode {
    // A service manager signals every process of the worker. It is the worker that decides when a job ends.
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

    let lingers = program.lingers;
    let (command, status) = command_for(&program)?;
    let (child, inputs) = spawn(command, program)?;
    let is_sandboxed = status.is_some();
    let orders = thread::spawn(move || obey(child, is_sandboxed, inputs));
    let exit = wait_for(child);
    if lingers {
        MAY_SIGNAL_GROUP.store(cfg!(not(target_os = "linux")), Ordering::Relaxed);
        let reported = exit.and_then(|exit| report(&exit));
        thread::spawn(|| while matches!(wait(WaitOptions::empty()), Ok(_) | Err(Errno::INTR)) {});
        let _ = orders.join();
        sweep(child);
        return reported;
    }
    sweep(child);
    let exit = exit?;
    // Bubblewrap's own failures end with 1 too, but it reports a code only for a program that it has started.
    if let (Exit::Code(1), Some(status)) = (&exit, status)
        && !io::read_to_string(status)?.contains("exit-code")
    {
        return Err(io::Error::other("the sandbox does not show it, or cannot be made (the job's log says which)"));
    }
    // The worker may wait for the lock as soon as it has the report.
    drop(lock);
    report(&exit)
}

/// For a sandbox, also the pipe on which bubblewrap reports.
fn command_for(program: &Program) -> io::Result<(Command, Option<PipeReader>)> {
    let (name, arguments) = program.command.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
    let Some((bubblewrap, options)) = program.sandbox.split_first() else {
        let mut command = Command::new(name);
        command.args(arguments);
        return Ok((command, None));
    };
    // A file that the worker was started with would be a way out.
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointer, and closes nothing in this process.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)
    };
    let (status, theirs) = io::pipe()?;
    let mut command = Command::new(bubblewrap);
    command.args(options).args(["--json-status-fd", &theirs.as_raw_fd().to_string(), "--"]).args(&program.command);
    // SAFETY: fcntl is async-signal-safe, and nothing is allocated.
    unsafe { command.pre_exec(move || Ok(fcntl_setfd(&theirs, FdFlags::empty())?)) };
    Ok((command, Some(status)))
}

/// Also answers the way to the stdin of a dialogue.
fn spawn(mut command: Command, program: Program) -> io::Result<(Pid, Option<SyncSender<String>>)> {
    command.current_dir(&program.folder).env_clear().envs(program.environment).stdin(Stdio::piped());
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

fn obey(child: Pid, is_sandboxed: bool, mut inputs: Option<SyncSender<String>>) {
    for order in io::stdin().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
        match order {
            // Bubblewrap would die of it, and take all with it. Its child leads the group inside.
            Order::Interrupt if is_sandboxed => {
                children(child).for_each(|inner| _ = kill_process_group(inner, Signal::INT))
            }
            Order::Interrupt => signal_group(child, Signal::INT),
            Order::Input(input) => _ = inputs.as_ref().map(|inputs| inputs.try_send(input)),
            Order::EndInput => inputs = None,
        }
    }
    signal_group(child, Signal::KILL);
}

fn signal_group(child: Pid, signal: Signal) {
    if MAY_SIGNAL_GROUP.load(Ordering::Relaxed) {
        let _ = kill_process_group(child, signal);
    }
}

/// Also reaps the orphans that end meanwhile.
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

/// Kills children until there are none. Each death hands the next generation to this process.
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
    let this = parent.as_raw_pid().cast_unsigned();
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        (parent_in(&std::fs::read(entry.path().join("stat")).ok()?)? == this).then_some(pid)
    })
}

/// Reads `PID (NAME) STATE PARENT …`, where the name may hold any byte.
fn parent_in(stat: &[u8]) -> Option<u32> {
    let after_name = &stat[memchr::memrchr(b')', stat)? + 1..];
    str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_hide_a_process_from_its_parent() {
        assert_eq!(super::parent_in(b"12 (a) S 1 \xff) S 34 12 12 0"), Some(34));
    }
}
