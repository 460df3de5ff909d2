//! Turns a socket into a tunnel through the worker's proxy. The socket may be a program's, so its flags are not
//! changed.

use std::{io, net::SocketAddr, os::fd::AsFd};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::{Errno, retry_on_intr},
    net::{self, RecvFlags, SendFlags, Shutdown, sockopt},
};

use crate::worker::sandbox::network::WITHOUT_UPSTREAM;

/// Connects and waits for the outcome, even on a non-blocking socket.
pub fn connect(socket: impl AsFd, address: SocketAddr) -> io::Result<()> {
    match net::connect(&socket, &address) {
        Err(Errno::INPROGRESS) => {
            wait(&socket, PollFlags::OUT)?;
            Ok(sockopt::socket_error(&socket)??)
        }
        result => Ok(result?),
    }
}

/// Asks the proxy at the other end of `socket` for a tunnel to `target`, which is a host with a port.
pub fn request(socket: impl AsFd, target: &str) -> io::Result<()> {
    let request = format!("CONNECT {target} HTTP/1.1\r\nhost: {target}\r\n{WITHOUT_UPSTREAM}: 1\r\n\r\n");
    net::send(&socket, request.as_bytes(), SendFlags::NOSIGNAL)?;
    let (mut response, mut byte) = (Vec::new(), [0]);
    // The bytes after the response belong to the program, so the response is read one byte at a time.
    while !response.ends_with(b"\r\n\r\n") {
        match net::recv(&socket, &mut byte, RecvFlags::empty()) {
            Ok((1, _)) => response.extend(byte),
            Err(Errno::AGAIN | Errno::INTR) => wait(&socket, PollFlags::IN)?,
            _ => break,
        }
    }
    if response.starts_with(b"HTTP/1.1 200") {
        return Ok(());
    }
    let _ = net::shutdown(&socket, Shutdown::Both);
    Err(Errno::CONNREFUSED.into())
}

fn wait(socket: impl AsFd, event: PollFlags) -> io::Result<()> {
    Ok(retry_on_intr(|| poll(&mut [PollFd::new(&socket, event)], None)).map(drop)?)
}
