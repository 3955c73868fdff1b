//! The process's supply of file descriptors.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

static LIMIT: AtomicU64 = AtomicU64::new(u64::MAX);
static RESERVE: AtomicU64 = AtomicU64::new(0);
/// The reserve has been within reach. Until then, a claim costs no system call.
static HAS_BEEN_SHORT: AtomicBool = AtomicBool::new(false);

/// What a descriptor is wanted for, and so how much of the reserve it may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// None of it.
    Usual,
    /// Half, for a pool that has no connection at all.
    First,
    /// All, for the process's own needs.
    Own,
}

/// Has [`check_descriptors`] guard the last `count` below `limit`.
pub fn reserve_descriptors(limit: u64, count: u64) {
    LIMIT.store(limit, Relaxed);
    RESERVE.store(count, Relaxed);
}

/// Fails as the kernel would, if the next descriptor is one that `claim` has no right to. The kernel
/// gives out the lowest number that is free, so that number tells without any counting.
pub fn check_descriptors(claim: Claim) -> io::Result<()> {
    let barred = match claim {
        _ if !HAS_BEEN_SHORT.load(Relaxed) => return Ok(()),
        Claim::Usual => RESERVE.load(Relaxed),
        Claim::First => RESERVE.load(Relaxed) / 2,
        Claim::Own => return Ok(()),
    };
    let next = rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stderr(), 0)?;
    if is_among_last(&next, barred) { Err(Errno::MFILE.into()) } else { Ok(()) }
}

/// For each new socket.
pub(crate) fn note(descriptor: &OwnedFd) {
    if is_among_last(descriptor, 2 * RESERVE.load(Relaxed)) {
        HAS_BEEN_SHORT.store(true, Relaxed);
    }
}

fn is_among_last(descriptor: &OwnedFd, count: u64) -> bool {
    u64::from(descriptor.as_raw_fd().unsigned_abs()) + count >= LIMIT.load(Relaxed)
}

/// Raises the soft limit to the hard one, and returns the limit in force.
pub fn raise_descriptor_limit() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // A sandbox may forbid this; the old limit then stands.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// How many descriptors are open, where `/proc` tells.
pub fn open_descriptors() -> Option<u64> {
    // Less the one that reads the directory.
    Some((std::fs::read_dir("/proc/self/fd").ok()?.count() as u64).saturating_sub(1))
}

/// Whether `error` means that this host is out of descriptors, local ports or socket memory: no
/// peer's fault, and something that closing idle connections can cure.
pub fn is_exhaustion(error: &io::Error) -> bool {
    // epoll reports that its user has too many watches as ENOSPC.
    crate::is_out_of_ports(error)
        || matches!(
            Errno::from_io_error(error),
            Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM | Errno::NOSPC)
        )
}
