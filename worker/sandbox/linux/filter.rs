//! The seccomp filters that accompany Landlock, which by itself can tell ports apart but not hosts.

use std::{
    collections::BTreeMap,
    io,
    os::fd::{FromRawFd, OwnedFd},
};

use anyhow::Result;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    apply_filter, sock_filter,
};

/// The mask that removes the flags from a socket's type.
pub const TYPE_BITS: i32 = 0xf;

/// A system call, and the rules under which it matches. With no rules, it always matches.
type Call = (i64, Vec<SeccompRule>);

/// With `has_broker`, returns the descriptor on which socket calls are reported. Otherwise those calls fail.
pub fn install(has_broker: bool) -> Result<Option<OwnedFd>> {
    let fast_open = |flags: u8| case(flags, SeccompCmpOp::MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN);
    let of_type = |kind: i32| case(1, SeccompCmpOp::MaskedEq(TYPE_BITS as u64), kind);
    let always = [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_bpf];
    // These calls reach an address without `connect`, or reach the user's keys.
    let refused = always.into_iter().map(|call| (call, Vec::new())).chain([
        (libc::SYS_sendto, vec![fast_open(3)?]),
        (libc::SYS_sendmsg, vec![fast_open(2)?]),
        (libc::SYS_sendmmsg, vec![fast_open(3)?]),
        (libc::SYS_socketpair, vec![of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?]),
    ]);
    apply_filter(&[without_x32(), compile(refused, SeccompAction::Errno(libc::EPERM as u32))?].concat())?;
    // The broker could not read the memory of a process that has made itself undumpable, as ssh-agent and gpg do.
    let undumpable = (libc::SYS_prctl, vec![case(0, SeccompCmpOp::Eq, libc::PR_SET_DUMPABLE)?]);
    apply_filter(&compile([undumpable], SeccompAction::Errno(0))?)?;

    let socket = (libc::SYS_socket, vec![case(0, SeccompCmpOp::Ne, libc::AF_NETLINK)?]);
    let brokered = [libc::SYS_connect, libc::SYS_bind, libc::SYS_listen].map(|call| (call, Vec::new()));
    let brokered = brokered.into_iter().chain([socket]);
    if !has_broker {
        return Ok(apply_filter(&compile(brokered, SeccompAction::Errno(libc::EACCES as u32))?).map(|()| None)?);
    }
    // Seccompiler has no action for notifications, so `Log` is compiled and then replaced.
    let mut program = compile(brokered, SeccompAction::Log)?;
    for step in
        program.iter_mut().filter(|step| u32::from(step.code) == libc::BPF_RET && step.k == libc::SECCOMP_RET_LOG)
    {
        step.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    let program = libc::sock_fprog { len: program.len().try_into()?, filter: program.as_mut_ptr().cast() };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: both types of step have the kernel's layout, and the program outlives the call.
    match unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) } {
        ..0 => Err(io::Error::last_os_error().into()),
        // SAFETY: the kernel has just made this descriptor.
        listener => Ok(Some(unsafe { OwnedFd::from_raw_fd(listener.try_into()?) })),
    }
}

fn case(argument: u8, comparison: SeccompCmpOp, value: i32) -> Result<SeccompRule> {
    Ok(SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value as u64)?])?)
}

/// The compiled filter also kills a process that makes the system calls of another architecture.
fn compile(calls: impl IntoIterator<Item = Call>, action: SeccompAction) -> Result<BpfProgram> {
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(BTreeMap::from_iter(calls), SeccompAction::Allow, action, architecture)?.try_into()?)
}

/// Refuses x32 calls. On x86-64 each call has a second number, with a high bit set, that the other rules would miss.
fn without_x32() -> BpfProgram {
    const X32_BIT: u32 = 0x4000_0000;
    let step = |code: u32, jf: u8, k: u32| sock_filter { code: code as u16, jt: 0, jf, k };
    vec![
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, X32_BIT),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ]
}
