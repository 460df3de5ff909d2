//! How a confined program is started. The worker describes it, and the program's supervisor carries it out.
//!
//! The first program in every sandbox is the worker's own (see `linux::entry`). Over a socket, it sends the supervisor
//! the descriptors needed to serve the sandbox's network, and the cause if the real program cannot start.

use std::{
    ffi::OsString,
    fs::File,
    io,
    net::SocketAddr,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    path::PathBuf,
    process::Command,
};

use drover::hosts::Host;
use rustix::io::{FdFlags, fcntl_setfd};
use serde::{Deserialize, Serialize};

use super::network::listeners::LocalPorts;

/// The hidden first argument that makes the worker's program the first one in a sandbox.
pub const ENTER: &str = "__enter";
/// This symlink works even after an upgrade has replaced the file.
const THIS_PROGRAM: &str = "/proc/self/exe";
/// How many ports of `before_job`'s services a sandbox can show, beyond the listed ones.
const SERVICE_PORTS: usize = 32;

#[derive(Clone, Deserialize, Serialize)]
pub struct Launch {
    pub files: Files,
    /// The folder in which the program starts, as it sees it.
    pub folder: PathBuf,
    /// A folder for the supervisor to make, and to remove when the program has ended.
    pub temporary: Option<PathBuf>,
    pub network: Network,
}

#[derive(Clone, Deserialize, Serialize)]
pub enum Files {
    /// Bubblewrap's path and options.
    Bubblewrap(Vec<OsString>),
    Landlock(Grants),
}

/// What Landlock allows below each path.
#[derive(clap::Args, Clone, Default, Deserialize, Serialize)]
pub struct Grants {
    #[arg(long)]
    pub read: Vec<PathBuf>,
    #[arg(long)]
    pub write: Vec<PathBuf>,
    /// Only the names in these folders can be read.
    #[arg(long)]
    pub list: Vec<PathBuf>,
}

#[derive(Clone, Deserialize, Serialize)]
pub enum Network {
    /// The program reaches only its own listeners.
    Offline,
    Closed(Egress),
    Open,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Egress {
    pub proxy: SocketAddr,
    /// The allowed hosts, for programs that use no proxy. The proxy still judges each connection.
    pub hosts: Vec<Host>,
    pub local: LocalPorts,
}

impl Launch {
    /// Returns the command to which the program and its arguments are added. `channel` is the socket to the supervisor,
    /// if there is one.
    pub fn command(&self, channel: Option<UnixStream>) -> io::Result<Command> {
        let mut inherited = Vec::from_iter(channel.map(OwnedFd::from));
        let channel = inherited.first().map(|channel| format!("--channel={}", channel.as_raw_fd()));
        let mut command;
        match &self.files {
            Files::Bubblewrap(argv) => {
                let (bubblewrap, options) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
                let this = OwnedFd::from(File::open(THIS_PROGRAM)?);
                command = Command::new(bubblewrap);
                command.args(options).args((!matches!(self.network, Network::Open)).then_some("--unshare-net"));
                command.args(["--", &format!("/proc/self/fd/{}", this.as_raw_fd()), ENTER]);
                if let Network::Closed(egress) = &self.network {
                    command.arg(format!("--sockets={}", egress.sockets_needed()));
                }
                inherited.push(this);
            }
            Files::Landlock(Grants { read, write, list }) => {
                command = Command::new(THIS_PROGRAM);
                command.args([ENTER, "--landlock"]);
                for (option, paths) in [("--read", read), ("--write", write), ("--list", list)] {
                    command.args(paths.iter().flat_map(|path| [option.as_ref(), path.as_os_str()]));
                }
            }
        }
        // Until the sandbox is made, a relative library path must not lead into an agent's files.
        command.current_dir("/").args(channel).arg("--folder").arg(&self.folder).arg("--");
        let pass_on = move || Ok(inherited.iter().try_for_each(|file| fcntl_setfd(file, FdFlags::empty()))?);
        // SAFETY: fcntl is async-signal-safe, and nothing is allocated.
        unsafe { command.pre_exec(pass_on) };
        Ok(command)
    }
}

impl Egress {
    /// Counts the listeners that the network namespace needs: one for the proxy, two for the web ports, and one for
    /// each other allowed port.
    fn sockets_needed(&self) -> usize {
        let of_services = if self.local.services.is_empty() { 0 } else { SERVICE_PORTS };
        3 + self.hosts.iter().filter(|host| host.as_entry().port.is_some()).count()
            + self.local.listed.len()
            + of_services
    }
}
