//! What the kernel has queued: clients that are not accepted yet, and bytes that are not sent yet.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

/// One listening socket's accept queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelQueue {
    pub depth: u32,
    /// The backlog in force, after the kernel has clipped it.
    pub limit: u32,
    /// Handshake packets dropped, in practice because the queue was full. Always 0 for a Unix
    /// socket, whose clients block or get an error instead.
    pub overflows: u32,
}

/// The largest backlog that the kernel grants: `net.core.somaxconn`.
pub fn backlog_limit() -> Option<u32> {
    std::fs::read_to_string("/proc/sys/net/core/somaxconn").ok()?.trim().parse().ok()
}

pub(crate) fn of_tcp(socket: BorrowedFd<'_>) -> io::Result<KernelQueue> {
    // On a listener, `tcpi_unacked` and `tcpi_sacked` of `struct tcp_info` are the queue's depth and limit.
    let [.., depth, limit] = option_words::<8>(socket, libc::IPPROTO_TCP, libc::TCP_INFO)?;
    // The ninth word is `SK_MEMINFO_DROPS`.
    let [.., overflows] = option_words::<9>(socket, libc::SOL_SOCKET, libc::SO_MEMINFO)?;
    Ok(KernelQueue { depth, limit, overflows })
}

/// Whether a TCP connection has output that its peer has had no room for.
pub(crate) fn has_unsent(socket: BorrowedFd<'_>) -> bool {
    // The last word is `tcpi_notsent_bytes`.
    matches!(option_words::<37>(socket, libc::IPPROTO_TCP, libc::TCP_INFO), Ok([.., (1..)]))
}

/// The first `N` words of a socket option that is a structure.
fn option_words<const N: usize>(
    socket: BorrowedFd<'_>,
    level: i32,
    name: i32,
) -> io::Result<[u32; N]> {
    let mut words = [0; N];
    let mut length = size_of_val(&words) as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes to `words`, where any bytes are valid.
    let result = unsafe {
        libc::getsockopt(socket.as_raw_fd(), level, name, words.as_mut_ptr().cast(), &mut length)
    };
    if result == 0 { Ok(words) } else { Err(io::Error::last_os_error()) }
}

/// Asks sock_diag(7), which some kernels are built without.
pub(crate) fn of_unix(socket: BorrowedFd<'_>) -> io::Result<KernelQueue> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const SHOW_QUEUE_LENGTHS: u32 = 0x10;
    const QUEUE_LENGTHS: u16 = 4;
    const NO_COOKIE: u32 = u32::MAX;
    let pair = |first: u16, second: u16| {
        let ([a, b], [c, d]) = (first.to_ne_bytes(), second.to_ne_bytes());
        u32::from_ne_bytes([a, b, c, d])
    };

    let inode = rustix::fs::fstat(socket)?.st_ino as u32;
    let header = [40, pair(SOCK_DIAG_BY_FAMILY, libc::NLM_F_REQUEST as u16), 0, 0];
    let family = u32::from_ne_bytes([libc::AF_UNIX as u8, 0, 0, 0]);
    let question = [family, u32::MAX, inode, SHOW_QUEUE_LENGTHS, NO_COOKIE, NO_COOKIE];
    let request: Vec<u8> = header.into_iter().chain(question).flat_map(u32::to_ne_bytes).collect();

    let kernel = net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )?;
    net::send(&kernel, &request, SendFlags::empty())?;
    let mut reply = [0; 128];
    net::recv(&kernel, &mut reply, RecvFlags::DONTWAIT)?;
    let word = |index: usize| u32::from_ne_bytes(reply.as_chunks().0[index]);
    // The one attribute that was asked for follows two headers of four words each.
    if word(1) != pair(SOCK_DIAG_BY_FAMILY, 0) || word(8) != pair(12, QUEUE_LENGTHS) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    Ok(KernelQueue { depth: word(9), limit: word(10), overflows: 0 })
}
