//! Stands in for a container, by forbidding the system calls that Docker's default seccomp profile does.

use std::{collections::BTreeMap, os::unix::process::CommandExt, process::Command};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// Makes `command` run under the container's filter, and also forbids the system calls in `more`.
pub fn as_in_a_container<'a>(command: &'a mut Command, more: &[i64]) -> &'a mut Command {
    let compile = |calls: BTreeMap<i64, Vec<SeccompRule>>, error: i32| -> BpfProgram {
        let (action, architecture) = (SeccompAction::Errno(error as u32), std::env::consts::ARCH.try_into().unwrap());
        SeccompFilter::new(calls, SeccompAction::Allow, action, architecture).unwrap().try_into().unwrap()
    };
    let flag = libc::CLONE_NEWUSER as u64;
    let new_user = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(flag), flag).unwrap();
    let always = [libc::SYS_unshare, libc::SYS_setns, libc::SYS_mount, libc::SYS_pidfd_getfd, libc::SYS_io_uring_setup];
    let always = always.iter().chain(more).map(|call| (*call, Vec::new()));
    let forbidden = always.chain([(libc::SYS_clone, vec![SeccompRule::new(vec![new_user]).unwrap()])]);
    let filters =
        [compile(forbidden.collect(), libc::EPERM), compile([(libc::SYS_clone3, Vec::new())].into(), libc::ENOSYS)];
    let apply = move || {
        filters.iter().try_for_each(|it| seccompiler::apply_filter(it)).map_err(|_| std::io::Error::last_os_error())
    };
    // SAFETY: applying a filter takes two system calls, and allocates nothing.
    unsafe { command.pre_exec(apply) }
}
