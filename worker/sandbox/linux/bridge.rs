//! Carries connections out of bubblewrap's network namespace. The supervisor listens inside it, on sockets from the
//! sandbox's first program, and passes each connection to the worker's proxy. As the namespace's owner, the supervisor
//! may use any port.

use std::{
    collections::BTreeSet,
    io::{self, BufReader},
    net::{IpAddr, Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket},
    os::fd::{AsRawFd, OwnedFd},
    sync::Arc,
    thread,
    time::Duration,
};

use drover::hosts::{Host, WEB_PORTS};
use rustix::net;

use super::{
    names::{DNS_PORT, Names},
    tunnel,
};
use crate::worker::sandbox::{launch::Egress, network::PORT_INSIDE};

const BACKLOG: i32 = 1024;
const BUFFER: usize = 128 * 1024;
/// How often to look for new listeners on the worker's loopback.
const POLL: Duration = Duration::from_millis(100);

struct Bridge {
    /// The TCP sockets that are still unused.
    sockets: Vec<OwnedFd>,
    names: Arc<Names>,
    forwarded: BTreeSet<u16>,
}

/// The last of `sockets` is for UDP.
pub fn start(egress: Egress, mut sockets: Vec<OwnedFd>) -> io::Result<()> {
    let (names, name_server) = (Arc::new(Names::new(egress.proxy)), sockets.pop().ok_or(io::ErrorKind::InvalidData)?);
    net::bind(&name_server, &SocketAddr::from((Ipv4Addr::LOCALHOST, DNS_PORT)))?;
    let mut bridge = Bridge { sockets, names: names.clone(), forwarded: WEB_PORTS.into() };
    bridge.listen(Ipv4Addr::LOCALHOST, PORT_INSIDE)?;
    WEB_PORTS.into_iter().try_for_each(|port| bridge.listen(Ipv4Addr::UNSPECIFIED, port))?;
    for (number, host) in egress.hosts.iter().enumerate() {
        // If this fails, a program can still reach the host through the proxy.
        let _ = bridge.show(host, &name_server, number);
    }
    thread::spawn(move || names.serve_udp(&UdpSocket::from(name_server)));
    // A port on which nothing listens outside stays free, since the program may want it for itself.
    let is_waiting = move |bridge: &mut Bridge| {
        let may_come =
            |bridge: &Bridge| !egress.local.services.is_empty() || !egress.local.listed.is_subset(&bridge.forwarded);
        if may_come(bridge) {
            bridge.forward(egress.local.listening());
        }
        may_come(bridge)
    };
    if is_waiting(&mut bridge) {
        thread::spawn(move || {
            while is_waiting(&mut bridge) {
                thread::sleep(POLL);
            }
        });
    }
    Ok(())
}

impl Bridge {
    fn show(&mut self, host: &Host, any_socket: &OwnedFd, number: usize) -> io::Result<()> {
        let address = match (host.address(), host.as_entry().port) {
            (Some(IpAddr::V4(address)), _) => add_to_loopback(any_socket, address, number).map(|()| address)?,
            (None, Some(_)) => self.names.address_of(&host.name).ok_or(io::ErrorKind::AddrNotAvailable)?,
            _ => return Ok(()),
        };
        host.as_entry().port.map_or(Ok(()), |port| self.listen(address, port))
    }

    fn forward(&mut self, ports: BTreeSet<u16>) {
        for port in ports {
            if self.forwarded.insert(port) {
                // This fails if the program has taken the port first.
                let _ = self.listen(Ipv4Addr::LOCALHOST, port);
            }
        }
    }

    fn listen(&mut self, address: Ipv4Addr, port: u16) -> io::Result<()> {
        let socket = self.sockets.pop().ok_or(io::ErrorKind::AddrNotAvailable)?;
        net::bind(&socket, &SocketAddr::from((address, port)))?;
        net::listen(&socket, BACKLOG)?;
        let (listener, names) = (TcpListener::from(socket), self.names.clone());
        thread::spawn(move || {
            for inside in listener.incoming() {
                let names = names.clone();
                match inside {
                    Ok(inside) => drop(thread::Builder::new().spawn(move || pass_on(&inside, &names))),
                    // The supervisor may be out of file descriptors for a while.
                    Err(_) => thread::sleep(POLL),
                }
            }
        });
        Ok(())
    }
}

fn pass_on(inside: &TcpStream, names: &Names) -> io::Result<()> {
    let (wanted, outside) = (inside.local_addr()?, TcpStream::connect(names.proxy)?);
    [inside, &outside].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    if wanted.port() != PORT_INSIDE {
        tunnel::request(&outside, &names.host_at(wanted))?;
    }
    let copy = |from: &TcpStream, mut to: &TcpStream| {
        let copied = io::copy(&mut BufReader::with_capacity(BUFFER, from), &mut to);
        to.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both })
    };
    thread::scope(|threads| {
        thread::Builder::new().spawn_scoped(threads, || copy(inside, &outside))?;
        copy(&outside, inside)
    })
}

/// Gives the loopback device of the socket's namespace one more address, as `ifconfig lo:NUMBER ADDRESS` would.
fn add_to_loopback(socket: &OwnedFd, address: Ipv4Addr, number: usize) -> io::Result<()> {
    for (request, value) in [(libc::SIOCSIFADDR, address), (libc::SIOCSIFNETMASK, Ipv4Addr::BROADCAST)] {
        // SAFETY: the struct holds only numbers and a pointer that is not used.
        let mut change: libc::ifreq = unsafe { std::mem::zeroed() };
        change.ifr_name.iter_mut().zip(format!("lo:{number}").bytes()).for_each(|(place, byte)| *place = byte as _);
        let mut sa_data = [0; 14];
        sa_data[2..6].copy_from_slice(&value.octets().map(|byte| byte as _));
        change.ifr_ifru.ifru_addr = libc::sockaddr { sa_family: libc::AF_INET as _, sa_data };
        // SAFETY: both requests take an `ifreq`.
        if unsafe { libc::ioctl(socket.as_raw_fd(), request as _, &change) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
