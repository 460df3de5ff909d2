//! Decides which hosts one program may reach. Records the hosts that a project's base used, and those refused to a job.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
};

use drover::{
    hosts::{self, Host},
    limits, lock,
};

use super::{addresses::Zone, listeners::LocalPorts};
use crate::worker::log::JobLog;

pub struct Rules {
    /// The hosts that a person listed, in the project's settings or the worker's.
    pub listed: Vec<Host>,
    pub local: LocalPorts,
    /// The program works as well without these names, so their refusal is not reported.
    pub unneeded: &'static [&'static str],
    /// Set when only the base's code runs. The program may then reach any outside host, and later programs may reach
    /// the hosts that it used.
    pub learns: bool,
    /// Set when the program must reach neither the learned hosts nor the package registries.
    pub is_sealed: bool,
    pub record: Arc<HostRecord>,
}

/// The learned and refused hosts. All programs of a job share one record.
pub struct HostRecord {
    /// The project's learned hosts, one per line. They are never removed, since a base that starts with an older base's
    /// downloads need not call the registry again.
    file: PathBuf,
    refused: Mutex<BTreeSet<Host>>,
    log: Arc<JobLog>,
}

impl Rules {
    /// The farthest zone into which `wanted` may resolve, if it is allowed at all.
    pub fn reach(&self, wanted: &Host) -> Option<Zone> {
        if wanted.is_loopback() {
            return wanted.port.is_none_or(|port| self.local.includes(port)).then_some(Zone::ThisMachine);
        }
        let is_known = || self.learns || self.learned().iter().any(|host| host.covers(wanted));
        reach_of_listed(&self.listed, wanted).or_else(|| is_known().then_some(Zone::Outside))
    }

    /// The learned hosts that this program may reach.
    pub fn learned(&self) -> BTreeSet<Host> {
        if self.is_sealed { BTreeSet::new() } else { self.record.learned() }
    }
}

/// A name's owner can point it anywhere, so a name may resolve to this machine only if it is listed with a port.
fn reach_of_listed(listed: &[Host], wanted: &Host) -> Option<Zone> {
    let reach = |entry: &Host| match (entry.address(), entry.port) {
        (Some(_), _) => Zone::Reserved,
        (None, Some(_)) if !entry.is_pattern() => Zone::ThisMachine,
        (None, _) => Zone::Outside,
    };
    listed.iter().filter(|entry| entry.covers(wanted)).map(reach).max()
}

impl HostRecord {
    pub fn new(file: PathBuf, log: Arc<JobLog>) -> Self {
        Self { file, refused: Mutex::default(), log }
    }

    pub fn learned(&self) -> BTreeSet<Host> {
        fs::read_to_string(&self.file).unwrap_or_default().lines().filter_map(|line| line.parse().ok()).collect()
    }

    pub(super) fn learn(&self, host: &Host) {
        let (entry, known) = (host.as_entry(), self.learned());
        if known.contains(&entry) || known.len() >= limits::HOSTS {
            return;
        }
        let append = || -> io::Result<()> {
            self.file.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::options().append(true).create(true).open(&self.file)?.write_all(format!("{entry}\n").as_bytes())
        };
        match append() {
            Ok(()) => self.log.write(&format!("The base uses {entry}, so this project's jobs may reach it")),
            Err(cause) => self.log.warn(&format!("cannot note that the base uses {entry}: {cause}")),
        }
    }

    pub(super) fn refuse(&self, entry: &Host) {
        let mut refused = self.all_refused();
        if refused.len() < limits::REFUSED_HOSTS && refused.insert(entry.clone()) {
            self.log.write(&hosts::refusal(&[entry]));
        }
    }

    fn all_refused(&self) -> MutexGuard<'_, BTreeSet<Host>> {
        lock(&self.refused)
    }

    pub fn refused(&self) -> Vec<Host> {
        self.all_refused().iter().cloned().collect()
    }

    /// Forgets the refusals of hosts that have been learned since, and returns whether there were any.
    pub fn forget_learned(&self) -> bool {
        let (learned, mut refused) = (self.learned(), self.all_refused());
        let before = refused.len();
        refused.retain(|host| !learned.contains(host));
        refused.len() < before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exact_entry_reaches_beyond_outside_hosts() {
        let listed = ["a.test", "*.b.test:81", "db.test:5432", "169.254.1.1"].map(|entry| entry.parse().unwrap());
        let reach = |wanted: &str| reach_of_listed(&listed, &wanted.parse().unwrap());
        assert_eq!([reach("a.test:443"), reach("x.b.test:81")], [Some(Zone::Outside); 2]);
        assert_eq!([reach("db.test:5432"), reach("169.254.1.1:80")], [Some(Zone::ThisMachine), Some(Zone::Reserved)]);
        assert_eq!([reach("db.test:443"), reach("169.254.169.254:80"), reach("10.0.0.1:80")], [None; 3]);
    }
}
