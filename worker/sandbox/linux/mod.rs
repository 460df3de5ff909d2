//! The parts of a sandbox that run outside the worker's process: its first program, and the supervisor's side of its
//! network. All of it is blocking code, since neither process has an async runtime.

mod bridge;
mod broker;
mod entry;
mod filter;
mod names;
mod notifications;
mod tunnel;

use std::{
    io::{self, IoSliceMut, Write},
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::net::UnixStream},
};

pub use entry::enter;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use super::{Files, Launch, Network};

/// The sandbox's first program sends `DESCRIPTOR` with each descriptor, and then `READY`.
const DESCRIPTOR: u8 = b'd';
const READY: u8 = b'r';

/// Serves the network of the sandbox at the end of `channel` from new threads, and lets its program start.
pub fn serve(launch: Launch, mut channel: &UnixStream) -> io::Result<()> {
    let mut descriptors = receive(channel)?;
    match (launch.files, launch.network) {
        (Files::Bubblewrap(_), Network::Closed(egress)) => bridge::start(egress, descriptors)?,
        (Files::Bubblewrap(_), _) => {}
        (Files::Landlock(grants), network) => {
            broker::start(descriptors.pop().ok_or(io::ErrorKind::InvalidData)?, grants, network)?
        }
    }
    channel.write_all(&[READY])
}

fn receive(channel: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut descriptors = Vec::new();
    loop {
        let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        recvmsg(channel, &mut [IoSliceMut::new(&mut byte)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
        match (byte, control.drain().next()) {
            ([DESCRIPTOR], Some(RecvAncillaryMessage::ScmRights(sent))) => descriptors.extend(sent),
            ([READY], _) => return Ok(descriptors),
            _ => return Err(io::Error::other("the sandbox cannot be made (the job's log says why)")),
        }
    }
}
