//! The small process between the worker and a program. It kills all that the program left behind.
//!
//! Its stdin is a socket to the worker, whose end means "kill", so the worker's death is an order like any other.
//! On Linux it adopts orphans, and so reaches those that began a new session. Elsewhere it kills the process group.

use std::{
    fs::File,
    io::{self, BufRead, Write},
    os::fd::AsFd,
    process::{Command, ExitCode, Stdio},
    sync::mpsc::{self, SyncSender},
    thread,
    time::{Duration, Instant},
};

use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait},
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

pub fn supervise() -> ExitCode {
    // A service manager signals every process of the worker. It is the worker that decides when a job ends.
    set_stop_signals(libc::SIG_IGN);
    let exit = run().unwrap_or_else(|error| Exit::NotStarted(error.to_string()));
    let report = || -> io::Result<()> {
        let mut socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        socket.write_all(format!("{}\n", serde_json::to_string(&exit)?).as_bytes())
    };
    if report().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub fn set_stop_signals(disposition: libc::sighandler_t) {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: callers pass SIG_IGN or SIG_DFL, so no code of ours runs in a handler.
        unsafe { libc::signal(signal, disposition) };
    }
}

fn run() -> io::Result<Exit> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let program: Program = serde_json::from_str(&line)?;
    let lock = File::create(&program.lock)?;
    lock.lock_shared()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;

    let (child, inputs) = spawn(program)?;
    thread::spawn(move || obey(child, inputs));
    let exit = wait_for(child);
    sweep(child);
    exit
}

/// Also answers the way to the stdin of a dialogue.
fn spawn(program: Program) -> io::Result<(Pid, Option<SyncSender<String>>)> {
    let (name, arguments) = program.command.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
    let mut command = Command::new(name);
    command.args(arguments).current_dir(&program.folder).env_clear().envs(program.environment).stdin(Stdio::piped());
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

fn obey(child: Pid, mut inputs: Option<SyncSender<String>>) {
    for order in io::stdin().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
        match order {
            Order::Interrupt => _ = kill_process_group(child, Signal::INT),
            Order::Input(input) => _ = inputs.as_ref().map(|inputs| inputs.try_send(input)),
            Order::EndInput => inputs = None,
        }
    }
    let _ = kill_process_group(child, Signal::KILL);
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
    let _ = kill_process_group(child, Signal::KILL);
    let began = Instant::now();
    while began.elapsed() < SWEEP_LIMIT {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => {
                for orphan in children() {
                    let _ = kill_process(orphan, Signal::KILL);
                }
                thread::sleep(Duration::from_millis(1));
            }
            Err(_) => return,
        }
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let this = std::process::id();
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
