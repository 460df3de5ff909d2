//! The first program in a sandbox. It finishes the confinement, and then becomes the real program.

use std::{
    env,
    ffi::OsString,
    io::{self, IoSlice, Read, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, FromRawFd, OwnedFd, RawFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    path::PathBuf,
    process::{Command, ExitCode},
};

use anyhow::{Context, ensure};
use clap::Parser;
use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope, path_beneath_rules,
};
use rustix::{
    net::{
        AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType, sendmsg,
        socket_with,
    },
    thread::{CapabilitySet, CapabilitySets, set_capabilities},
};

use super::{DESCRIPTOR, READY, filter};
use crate::worker::sandbox::Grants;

/// Later versions only add rights for sockets, which the broker guards.
const LANDLOCK_VERSION: ABI = ABI::V6;

#[derive(Parser)]
struct Args {
    /// The socket to the supervisor. Without one, the program has no network.
    #[arg(long)]
    channel: Option<RawFd>,
    /// How many TCP sockets of this network namespace to hand out, before one for UDP.
    #[arg(long)]
    sockets: Option<usize>,
    #[arg(long)]
    landlock: bool,
    #[command(flatten)]
    grants: Grants,
    #[arg(long)]
    folder: PathBuf,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub fn enter() -> ExitCode {
    let args = Args::parse_from(env::args_os().skip(1));
    // A descriptor inherited from the worker would let the program escape the sandbox.
    // SAFETY: the call takes no pointer, and closes nothing in this process.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    // SAFETY: the supervisor has left this descriptor open for this process alone.
    let channel = args.channel.map(|channel| unsafe { UnixStream::from_raw_fd(channel) });
    if let Err(error) = confine(&args, channel.as_ref()) {
        eprintln!("cannot make the sandbox: {error:#}");
        return ExitCode::FAILURE;
    }
    let cause = Command::new(&args.command[0]).args(&args.command[1..]).current_dir(&args.folder).exec();
    match channel {
        Some(mut channel) => drop(channel.write_all(cause.to_string().as_bytes())),
        None => eprintln!("cannot start {}: {cause}", args.command[0].display()),
    }
    ExitCode::from(127)
}

fn confine(args: &Args, channel: Option<&UnixStream>) -> anyhow::Result<()> {
    let mut notifications = None;
    if args.landlock {
        restrict_files(&args.grants).context("Landlock")?;
        let none = CapabilitySet::empty();
        set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
        notifications = filter::install(channel.is_some()).context("seccomp")?;
    }
    let Some(mut channel) = channel else { return Ok(()) };
    notifications.into_iter().try_for_each(|listener| send(channel, listener))?;
    if let Some(count) = args.sockets {
        for kind in std::iter::repeat_n(SocketType::STREAM, count).chain([SocketType::DGRAM]) {
            send(channel, socket_with(AddressFamily::INET, kind, SocketFlags::CLOEXEC, None)?)?;
        }
    }
    channel.write_all(&[READY])?;
    channel.read_exact(&mut [0]).context("the supervisor cannot serve its network")
}

/// Landlock also keeps the program from tracing outside processes, and from reading their memory and variables.
fn restrict_files(grants: &Grants) -> anyhow::Result<()> {
    let all = AccessFs::from_all(LANDLOCK_VERSION);
    let status = Ruleset::default()
        .handle_access(all)?
        .scope(Scope::from_all(LANDLOCK_VERSION))?
        .create()?
        .add_rules(path_beneath_rules(&grants.read, AccessFs::from_read(LANDLOCK_VERSION)))?
        .add_rules(path_beneath_rules(&grants.write, all))?
        .add_rules(path_beneath_rules(&grants.list, AccessFs::ReadDir))?
        .restrict_self()?;
    ensure!(status.ruleset != RulesetStatus::NotEnforced, "the kernel enforces no rule");
    Ok(())
}

fn send(channel: &UnixStream, descriptor: OwnedFd) -> io::Result<()> {
    let (sent, mut space) = ([descriptor.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&sent));
    Ok(sendmsg(channel, &[IoSlice::new(&[DESCRIPTOR])], &mut control, SendFlags::empty()).map(drop)?)
}
