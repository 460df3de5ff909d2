//! Controls the network under Landlock, where a sandbox shares the worker's network. The supervisor creates each socket
//! of the program, keeps a copy, and connects that copy itself. It therefore acts on an address that the program can no
//! longer change.
//!
//! Keeping a copy avoids `pidfd_getfd`, which containers forbid.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ffi::OsStr,
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener},
    num::NonZeroU32,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
    thread,
};

use drover::lock;
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
    net::{self, AddressFamily, Protocol, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType, sockopt},
};

use super::{
    filter::TYPE_BITS,
    names::{DNS_PORT, Names},
    notifications::{self, Call},
    tunnel,
};
use crate::worker::sandbox::{
    Grants, Network,
    network::{
        PORT_INSIDE,
        listeners::{self, socket_inode},
    },
};

const LONGEST_ADDRESS: u64 = size_of::<libc::sockaddr_storage>() as u64;

struct Broker {
    grants: Grants,
    is_open: bool,
    /// The name server of a closed network, and the address at which it listens.
    names: Option<(Arc<Names>, SocketAddr)>,
    /// The worker's ports that the program may reach, such as the gateway's.
    listed_ports: BTreeSet<u16>,
    sockets: Mutex<Sockets>,
}

#[derive(Default)]
struct Sockets {
    /// The sockets that may still connect, by inode, each with its link in the program's `/proc/PID/fd`.
    unconnected: HashMap<u64, (Arc<OwnedFd>, PathBuf)>,
    /// The inodes of the program's listeners, and the abstract names among them.
    listeners: HashSet<u64>,
    abstract_names: HashSet<Vec<u8>>,
    /// The ports on which the program has listened.
    ports: HashSet<u16>,
}

pub fn start(listener: OwnedFd, grants: Grants, network: Network) -> io::Result<()> {
    let mut broker = Broker {
        grants,
        is_open: matches!(network, Network::Open),
        names: None,
        listed_ports: BTreeSet::new(),
        sockets: Mutex::default(),
    };
    if let Network::Closed(egress) = network {
        let (names, server) = (Arc::new(Names::new(egress.proxy)), TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
        broker.names = Some((names.clone(), server.local_addr()?));
        broker.listed_ports = egress.local.listed;
        thread::spawn(move || names.serve_tcp(&server));
    }
    let (broker, listener) = (Arc::new(broker), Arc::new(listener));
    thread::spawn(move || {
        while let Some(call) = notifications::next(&listener) {
            broker.handle(call);
        }
    });
    Ok(())
}

impl Broker {
    fn sockets(&self) -> MutexGuard<'_, Sockets> {
        lock(&self.sockets)
    }

    fn handle(self: &Arc<Self>, call: Call) {
        // The copy of a socket that the program has closed would keep its port taken.
        if call.number != libc::SYS_connect {
            self.sockets().unconnected.retain(|inode, (_, link)| socket_inode(link) == Some(*inode));
        }
        let inode = || socket_inode(&call.proc(&format!("fd/{}", call.arguments[0] as i32)));
        match call.number {
            libc::SYS_socket => self.make_socket(&call).unwrap_or_else(|error| call.answer(Err(error))),
            libc::SYS_connect => {
                let (broker, inode) = (self.clone(), inode());
                thread::spawn(move || call.answer(broker.connect(&call, inode)));
            }
            libc::SYS_listen => {
                inode().into_iter().for_each(|inode| self.note_listener(inode));
                call.let_through();
            }
            _ => call.let_through(),
        }
    }

    fn make_socket(&self, call: &Call) -> io::Result<()> {
        let [family, flags, protocol] = [0, 1, 2].map(|place| call.arguments[place] as i32);
        let is_internet = matches!(family, libc::AF_INET | libc::AF_INET6);
        // A datagram can be sent to any address, with no call of `connect`.
        match (family, flags & TYPE_BITS, protocol) {
            (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET, _) => {}
            (_, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) if is_internet => {}
            (_, libc::SOCK_DGRAM, _) if is_internet && self.is_open => {}
            (_, libc::SOCK_STREAM, _) => return Err(Errno::PROTONOSUPPORT.into()),
            _ => return Err(Errno::ACCESS.into()),
        }
        let socket = net::socket_with(
            AddressFamily::from_raw(family as u16),
            SocketType::from_raw((flags & TYPE_BITS).cast_unsigned()),
            SocketFlags::from_bits_truncate(flags.cast_unsigned()) | SocketFlags::CLOEXEC,
            NonZeroU32::new(protocol.cast_unsigned()).map(Protocol::from_raw),
        )?;
        if is_internet && !self.is_open {
            keep_to_loopback(&socket)?;
        }
        let (inode, process) = (rustix::fs::fstat(&socket)?.st_ino, call.process()?);
        let number = call.give(socket.as_fd(), flags & libc::SOCK_CLOEXEC != 0)?;
        self.sockets().unconnected.insert(inode, (Arc::new(socket), format!("/proc/{process}/fd/{number}").into()));
        Ok(())
    }

    fn note_listener(&self, inode: u64) {
        let mut sockets = self.sockets();
        sockets.listeners.insert(inode);
        let address = sockets.unconnected.remove(&inode).and_then(|(socket, _)| net::getsockname(socket).ok());
        sockets.ports.extend(address.clone().and_then(|address| Some(SocketAddr::try_from(address).ok()?.port())));
        let address = address.and_then(|address| SocketAddrUnix::try_from(address).ok());
        sockets.abstract_names.extend(address.and_then(|address| Some(address.abstract_name()?.to_vec())));
    }

    fn connect(&self, call: &Call, inode: Option<u64>) -> io::Result<()> {
        let inode = inode.ok_or(Errno::NOTSOCK)?;
        let socket = self.sockets().unconnected.get(&inode).ok_or(Errno::ISCONN)?.0.clone();
        let length = u64::from(call.arguments[2] as u32);
        if !(2..=LONGEST_ADDRESS).contains(&length) {
            return Err(Errno::INVAL.into());
        }
        let bytes = call.read(call.arguments[1], length as usize)?;
        let result = match (sockopt::socket_domain(&socket)?, &bytes[2..]) {
            (AddressFamily::UNIX, [0, name @ ..]) if self.sockets().abstract_names.contains(name) => {
                Ok(net::connect(&socket, &SocketAddrUnix::new_abstract_name(name)?)?)
            }
            (AddressFamily::UNIX, [0, ..]) => Err(Errno::CONNREFUSED.into()),
            (AddressFamily::UNIX, path) => {
                let path = path.split(|byte| *byte == 0).next().unwrap_or_default();
                self.connect_to_path(&socket, &call.proc("cwd").join(OsStr::from_bytes(path)))
            }
            _ => {
                // SAFETY: the bytes are initialised, and their length is within what an address may have.
                let address = unsafe { SocketAddrAny::read(bytes.as_ptr().cast(), length as u32) };
                match self.is_open {
                    true => Ok(net::connect(&socket, &address)?),
                    false => self.connect_within_rules(&socket, SocketAddr::try_from(address)?),
                }
            }
        };
        let is_under_way = result.as_ref().err().is_none_or(|error| error.raw_os_error() == Some(libc::EINPROGRESS));
        if is_under_way && sockopt::socket_type(&socket)? != SocketType::DGRAM {
            self.sockets().unconnected.remove(&inode);
        }
        result
    }

    /// Opens the socket's file first, so that no symlink can be changed between the check and the connection.
    fn connect_to_path(&self, socket: &OwnedFd, path: &Path) -> io::Result<()> {
        let file = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let link = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        let real = link.read_link()?;
        if !self.grants.write.iter().chain(&self.grants.read).any(|granted| real.starts_with(granted)) {
            return Err(Errno::ACCESS.into());
        }
        Ok(net::connect(socket, &SocketAddrUnix::new(link)?)?)
    }

    fn connect_within_rules(&self, socket: &OwnedFd, wanted: SocketAddr) -> io::Result<()> {
        let (address, port) = (wanted.ip().to_canonical(), wanted.port());
        let is_local = address.is_loopback() || address.is_unspecified();
        match &self.names {
            Some((_, server)) if port == DNS_PORT => return connect_locally(socket, *server),
            Some((names, _)) if is_local && port == PORT_INSIDE => return connect_locally(socket, names.proxy),
            Some((names, _)) if !is_local || names.stands_for_a_name(address) => {
                return connect_through_proxy(socket, names, wanted);
            }
            // Reading the kernel's table of listeners would add about 8 ms to each new connection to the gateway.
            Some((names, _)) if self.listed_ports.contains(&port) && !self.sockets().ports.contains(&port) => {
                return connect_through_proxy(socket, names, wanted);
            }
            None if !is_local => return Err(Errno::NETUNREACH.into()),
            _ => {}
        }
        let listening: Vec<u64> = listeners::all().filter(|it| it.port == port).map(|it| it.inode).collect();
        let is_own = listening.iter().all(|inode| self.sockets().listeners.contains(inode));
        match &self.names {
            _ if listening.is_empty() => Err(Errno::CONNREFUSED.into()),
            _ if is_own => tunnel::connect(socket, wanted),
            Some((names, _)) => connect_through_proxy(socket, names, wanted),
            None => Err(Errno::CONNREFUSED.into()),
        }
    }
}

fn connect_through_proxy(socket: &OwnedFd, names: &Names, wanted: SocketAddr) -> io::Result<()> {
    connect_locally(socket, names.proxy)?;
    tunnel::request(socket, &names.host_at(wanted))
}

/// Connects an IPv4 or IPv6 socket to an IPv4 address.
fn connect_locally(socket: &OwnedFd, mut address: SocketAddr) -> io::Result<()> {
    if let (AddressFamily::INET6, IpAddr::V4(v4)) = (sockopt::socket_domain(socket)?, address.ip()) {
        // This fails on a socket that is bound already, which may still be able to connect.
        let _ = sockopt::set_ipv6_v6only(socket, false);
        address.set_ip(v4.to_ipv6_mapped().into());
    }
    tunnel::connect(socket, address)
}

/// Binds the socket to the loopback device, so that no other machine can connect to the program's listeners. Undoing
/// this needs a privilege that the program lacks.
fn keep_to_loopback(socket: &OwnedFd) -> io::Result<()> {
    let device = b"lo";
    // SAFETY: the pointer and the length describe `device`.
    match unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_BINDTODEVICE, device.as_ptr().cast(), 2)
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
