//! Picks the user that runs Postgres when drover runs as root, since Postgres refuses to run as root.
//!
//! That user cannot enter /root or any other private folder, so on Linux the process keeps the one capability that
//! bypasses folder permissions. This exposes nothing to others: the cluster and its socket are then inside a folder
//! that only root may enter, out of reach even of the same user's other processes.

use std::{
    ffi::CStr,
    fs, io,
    os::unix::fs::{MetadataExt, chown},
    path::Path,
};

use anyhow::{Context, Result};
use tokio::process::Command;

#[derive(Clone, Copy)]
pub struct Account {
    uid: u32,
    gid: u32,
}

impl Account {
    /// The owner of `cluster`, or else the machine's user for Postgres. None unless this process is root.
    pub fn under_root(cluster: &Path) -> Result<Option<Self>> {
        if !rustix::process::geteuid().is_root() {
            return Ok(None);
        }
        if let Ok(owner) = fs::metadata(cluster) {
            anyhow::ensure!(
                owner.uid() != 0,
                "Postgres cannot run on files that root owns; run `chown -R postgres: {}`",
                cluster.display()
            );
            return Ok(Some(Self { uid: owner.uid(), gid: owner.gid() }));
        }
        let account = [c"postgres", c"nobody"].into_iter().find_map(Self::named);
        account.map(Some).context("Postgres cannot run as root; add a user with `useradd --system postgres`")
    }

    fn named(name: &CStr) -> Option<Self> {
        // SAFETY: the name is a C string, and the entry is read before anything looks up another user.
        let entry = unsafe { libc::getpwnam(name.as_ptr()).as_ref() }?;
        Some(Self { uid: entry.pw_uid, gid: entry.pw_gid })
    }

    pub fn give(self, path: &Path) -> io::Result<()> {
        chown(path, Some(self.uid), Some(self.gid))
    }
}

#[cfg(target_os = "linux")]
mod platform {
    use rustix::{
        process::{Gid, Uid},
        thread::{self, CapabilitySet, CapabilitySets},
    };

    use super::{Account, Command};

    /// Returns the weakest held capability that bypasses folder permissions. Containers often have only `DAC_OVERRIDE`.
    fn capability() -> Option<CapabilitySet> {
        let held = thread::capabilities(None).ok()?.permitted;
        [CapabilitySet::DAC_READ_SEARCH, CapabilitySet::DAC_OVERRIDE].into_iter().find(|one| held.contains(*one))
    }

    impl Account {
        pub fn bypasses_folder_permissions(self) -> bool {
            capability().is_some()
        }

        pub fn assume(self, command: &mut Command) {
            let Some(kept) = capability() else {
                command.uid(self.uid).gid(self.gid);
                return;
            };
            let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
            // SAFETY: the closure only makes system calls, and allocates nothing. The child has a single thread.
            unsafe {
                command.pre_exec(move || {
                    thread::set_keep_capabilities(true)?;
                    thread::set_thread_groups(&[])?;
                    thread::set_thread_res_gid(gid, gid, gid)?;
                    thread::set_thread_res_uid(uid, uid, uid)?;
                    thread::set_capabilities(
                        None,
                        CapabilitySets { effective: kept, permitted: kept, inheritable: kept },
                    )?;
                    thread::configure_capability_in_ambient_set(kept, true)?;
                    Ok(thread::set_no_new_privs(true)?)
                });
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl Account {
    pub fn bypasses_folder_permissions(self) -> bool {
        false
    }

    pub fn assume(self, command: &mut Command) {
        command.uid(self.uid).gid(self.gid);
    }
}
