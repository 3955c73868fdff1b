//! The options that every TCP socket gets.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use stillwell_config::TcpOptions;

/// Keepalive times are whole seconds, and the kernel refuses any outside this range.
const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(32_767);

pub(crate) fn socket(family: AddressFamily) -> io::Result<OwnedFd> {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    Ok(net::socket_with(family, SocketType::STREAM, flags, None)
        .inspect(crate::descriptors::note)?)
}

/// `path` may be that of an [abstract](stillwell_config::Address::abstract_name) socket.
pub(crate) fn unix_name(path: &Path) -> io::Result<SocketAddrUnix> {
    Ok(match path.as_os_str().as_encoded_bytes() {
        #[cfg(target_os = "linux")]
        [0, name @ ..] => SocketAddrUnix::new_abstract_name(name)?,
        _ => SocketAddrUnix::new(path)?,
    })
}

/// Lets `socket` be bound to an address that this host lacks.
#[cfg(target_os = "linux")]
pub(crate) fn set_free_bind(socket: &OwnedFd) -> io::Result<()> {
    // It holds for IPv6 too.
    Ok(sockopt::set_ip_freebind(socket, true)?)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn set_free_bind(_: &OwnedFd) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Leaves the choice of a local port to `connect`, which needs it to be free only for that one
/// server. `bind` would take one that no connection to any server has.
#[allow(unsafe_code)]
pub(crate) fn defer_port(socket: &OwnedFd) {
    #[cfg(target_os = "linux")]
    {
        use std::os::fd::AsRawFd;
        let (on, name): (libc::c_int, _) = (1, libc::IP_BIND_ADDRESS_NO_PORT);
        let (value, length) = ((&raw const on).cast(), size_of_val(&on) as libc::socklen_t);
        // SAFETY: the kernel only reads `length` bytes at `value`, which are those of `on`.
        unsafe { libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_IP, name, value, length) };
    }
}

/// A TCP socket for `address`. If it listens, the sockets that it accepts inherit its options.
pub(crate) fn tcp_socket(
    address: std::net::SocketAddr,
    options: &TcpOptions,
) -> io::Result<OwnedFd> {
    let socket =
        socket(if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 })?;
    set_tcp(&socket, options)?;
    Ok(socket)
}

pub(crate) fn set_tcp(socket: &OwnedFd, options: &TcpOptions) -> io::Result<()> {
    sockopt::set_tcp_nodelay(socket, true)?;
    if let Some(silence) = options.keepalive {
        sockopt::set_socket_keepalive(socket, true)?;
        sockopt::set_tcp_keepidle(socket, silence.clamp(SHORTEST, LONGEST))?;
        let interval = options.keepalive_interval.unwrap_or(silence / 3);
        sockopt::set_tcp_keepintvl(socket, interval.clamp(SHORTEST, LONGEST))?;
    }
    match options.user_timeout {
        // This also decides when unanswered probes end the connection, in place of their count.
        Some(timeout) => {
            let milliseconds = i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX).max(1);
            sockopt::set_tcp_user_timeout(socket, milliseconds.unsigned_abs())?;
        }
        None => sockopt::set_tcp_keepcnt(socket, options.keepalive_probes)?,
    }
    Ok(())
}

/// Like [`set_tcp`], for a socket that may have had other options.
pub(crate) fn reset_tcp(socket: &OwnedFd, options: &TcpOptions) -> io::Result<()> {
    sockopt::set_socket_keepalive(socket, options.keepalive.is_some())?;
    if options.user_timeout.is_none() {
        sockopt::set_tcp_user_timeout(socket, 0)?;
    }
    set_tcp(socket, options)
}
