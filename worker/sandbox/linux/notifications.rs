//! A safe interface to seccomp_unotify(2): receives the system calls that a confined process is blocked in, and
//! responds.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsRawFd, BorrowedFd, OwnedFd},
        unix::fs::FileExt,
    },
    path::PathBuf,
    sync::Arc,
};

use rustix::event::{PollFd, PollFlags, poll};

pub struct Call {
    listener: Arc<OwnedFd>,
    id: u64,
    thread: u32,
    pub number: i64,
    pub arguments: [u64; 6],
}

/// Waits for the next call. `None` means that no confined process is left.
pub fn next(listener: &Arc<OwnedFd>) -> Option<Call> {
    loop {
        let mut waiting = [PollFd::new(listener, PollFlags::IN)];
        if poll(&mut waiting, None).is_ok() && !waiting[0].revents().contains(PollFlags::IN) {
            return None;
        }
        // SAFETY: the struct holds only numbers, and the kernel wants it zeroed.
        let mut sent: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // An error means that the caller was killed meanwhile.
        if control(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut sent).is_ok() {
            let (number, arguments) = (sent.data.nr.into(), sent.data.args);
            return Some(Call { listener: listener.clone(), id: sent.id, thread: sent.pid, number, arguments });
        }
    }
}

/// `argument` must be of the type that `request` takes.
fn control<T>(listener: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> io::Result<i32> {
    // SAFETY: the callers in this file pair each request with its type.
    match unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(argument)) } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result),
    }
}

impl Call {
    /// An entry of the caller's folder in `/proc`.
    pub fn proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }

    /// Returns the id of the caller's process, which may outlive the calling thread.
    pub fn process(&self) -> io::Result<u32> {
        let status = fs::read(self.proc("status"))?;
        let status = String::from_utf8_lossy(&status);
        let process = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        process.ok_or(io::ErrorKind::InvalidData.into())
    }

    /// A copy of the caller's memory, which the caller cannot change afterwards.
    pub fn read(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        File::open(self.proc("mem"))?.read_exact_at(&mut bytes, address)?;
        // If the thread has died, another thread may have its id by now.
        control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { self.id })?;
        Ok(bytes)
    }

    /// Completes the call with a copy of `file` as its result. Returns the copy's descriptor number in the caller.
    pub fn give(&self, file: BorrowedFd, closes_on_exec: bool) -> io::Result<i32> {
        let mut addition = libc::seccomp_notif_addfd {
            id: self.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 },
        };
        control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition)
    }

    pub fn answer(&self, result: io::Result<()>) {
        self.respond(result.map_or_else(|error| -error.raw_os_error().unwrap_or(libc::ECONNREFUSED), |()| 0), 0);
    }

    /// Lets the kernel make the call. The caller can still change its arguments, so they must not matter.
    pub fn let_through(&self) {
        self.respond(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    fn respond(&self, error: i32, flags: u32) {
        let mut response = libc::seccomp_notif_resp { id: self.id, val: 0, error, flags };
        // An error means that the caller was killed meanwhile.
        let _ = control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }
}
