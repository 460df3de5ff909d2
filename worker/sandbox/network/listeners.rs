//! Which ports of this machine have a listener, and which of those a program may reach.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::worker::{data, process_tree};

/// The worker's loopback ports that appear in a sandbox under the same number.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct LocalPorts {
    pub listed: BTreeSet<u16>,
    /// The supervisors of `before_job`. Any port on which a descendant of theirs listens is included.
    pub services: Vec<i32>,
}

pub struct Listener {
    pub port: u16,
    pub inode: u64,
}

impl LocalPorts {
    pub fn includes(&self, port: u16) -> bool {
        self.listed.contains(&port) || (!self.services.is_empty() && self.listening().contains(&port))
    }

    /// Returns the included ports that have a listener now.
    pub fn listening(&self) -> BTreeSet<u16> {
        let descriptors = process_tree::descendants(&self.services)
            .into_iter()
            .flat_map(|pid| data::entries(format!("/proc/{pid}/fd").as_ref()));
        let of_services: BTreeSet<u64> = descriptors.filter_map(|link| socket_inode(&link)).collect();
        let included = all().filter(|it| self.listed.contains(&it.port) || of_services.contains(&it.inode));
        included.map(|listener| listener.port).collect()
    }
}

/// Every TCP listener in this network namespace.
pub fn all() -> impl Iterator<Item = Listener> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().filter_map(|table| File::open(table).ok());
    // The kernel lists the listeners first.
    tables.flat_map(|table| BufReader::new(table).lines().skip(1).map_while(|row| listener_in(&row.ok()?)))
}

fn listener_in(row: &str) -> Option<Listener> {
    const LISTENING: &str = "0A";
    let [_, address, _, LISTENING, _, _, _, _, _, inode, ..] = row.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(Listener { port: u16::from_str_radix(address.split_once(':')?.1, 16).ok()?, inode: inode.parse().ok()? })
}

/// Reads a link in `/proc/PID/fd`.
pub fn socket_inode(link: &Path) -> Option<u64> {
    link.read_link().ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}
