//! Gives each job a number and a range of ports that no other job on this machine has, whichever worker runs it.

use std::{
    env,
    fs::File,
    io,
    ops::Range,
    path::{Path, PathBuf},
};

use tokio::sync::{Semaphore, SemaphorePermit};

const PORTS_PER_SLOT: u16 = 20;

pub struct Slots {
    /// The server counts slots too, but does not count those that revoked jobs still hold.
    free: Semaphore,
    first_port: u16,
    /// The folders for lock files. The first in which a lock can be taken is used.
    folders: [PathBuf; 2],
}

pub struct Slot<'a> {
    number: u16,
    first_port: u16,
    _lock: File,
    _permit: SemaphorePermit<'a>,
}

impl Slots {
    pub fn new(count: u16, first_port: u16, own_folder: PathBuf) -> Self {
        Self { free: Semaphore::new(count.into()), first_port, folders: [env::temp_dir(), own_folder] }
    }

    /// Waits for one of this worker's slots, and gives it the lowest number that is free.
    pub async fn take(&self) -> io::Result<Slot<'_>> {
        let permit = self.free.acquire().await.map_err(io::Error::other)?;
        let numbers = 0..(u16::MAX - self.first_port) / PORTS_PER_SLOT;
        let mut places = self.folders.iter().flat_map(|folder| numbers.clone().map(move |number| (folder, number)));
        let found = places.find_map(|(folder, number)| Some((number, lock(folder, number)?)));
        let (number, lock) = found.ok_or_else(|| io::Error::other("no range of ports is free; lower --port-base"))?;
        Ok(Slot { number, first_port: self.first_port + number * PORTS_PER_SLOT, _lock: lock, _permit: permit })
    }
}

/// Locks a slot's file. The file may belong to another user, so it is opened only to read, which is enough to lock it.
fn lock(folder: &Path, number: u16) -> Option<File> {
    let path = folder.join(format!("drover-slot-{number}.lock"));
    let existing = crate::worker::data::open_no_follow(File::options().read(true), &path);
    existing.or_else(|_| File::create_new(&path)).ok().filter(|file| file.try_lock().is_ok())
}

impl Slot<'_> {
    pub fn variables(&self) -> [(&'static str, u16); 3] {
        [
            ("DROVER_SLOT", self.number),
            ("DROVER_PORT_FIRST", self.first_port),
            ("DROVER_PORT_LAST", self.ports().end - 1),
        ]
    }

    pub fn ports(&self) -> Range<u16> {
        self.first_port..self.first_port + PORTS_PER_SLOT
    }
}
