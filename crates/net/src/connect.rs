//! Connecting to a server.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use stillwell_config::{Address, TcpOptions};

use crate::socket::Side;
use crate::{Stream, is_exhaustion, options};

#[derive(Debug, thiserror::Error)]
#[error("this host has run out of ephemeral ports (EADDRNOTAVAIL)")]
struct NoPort;

/// Whether `error` means that every local port is taken, for connections to that one server.
pub fn is_out_of_ports(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<NoPort>())
}

/// Connects to `address`. The caller bounds the time, and resolves every name but `localhost`.
///
/// A Unix socket whose backlog is full gives [`io::ErrorKind::WouldBlock`].
pub async fn connect(address: &Address, tcp: &TcpOptions) -> io::Result<Stream> {
    match address {
        Address::Ip(address) => connect_tcp(*address, tcp).await,
        Address::Host { port, .. } if address.is_local() => connect_loopback(*port, tcp).await,
        Address::Host { .. } => Err(io::Error::other("the name has not been resolved")),
        Address::Unix(path) => {
            let socket = options::socket(AddressFamily::UNIX)?;
            net::connect(&socket, &options::unix_name(path)?)?;
            Stream::register(socket, Side::Server)
        }
    }
}

/// A server on `localhost` may listen on either family. Where there is no IPv6, the first error is
/// the one that says something. A shortage at either proves nothing against the server.
async fn connect_loopback(port: u16, tcp: &TcpOptions) -> io::Result<Stream> {
    match connect_tcp((Ipv4Addr::LOCALHOST, port).into(), tcp).await {
        Err(first) => {
            let second = connect_tcp((Ipv6Addr::LOCALHOST, port).into(), tcp).await;
            second.map_err(|second| if is_exhaustion(&second) { second } else { first })
        }
        connected => connected,
    }
}

async fn connect_tcp(address: SocketAddr, tcp: &TcpOptions) -> io::Result<Stream> {
    let socket = options::tcp_socket(address, tcp)?;
    if let Some(source) = tcp.source {
        options::defer_port(&socket);
        net::bind(&socket, &SocketAddr::new(source, 0))?;
    }
    establish(socket, address).await
}

async fn establish(socket: OwnedFd, address: SocketAddr) -> io::Result<Stream> {
    match net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        Err(Errno::ADDRNOTAVAIL) => {
            drop(socket);
            return Err(explain_unavailable(address));
        }
        Err(error) => return Err(error.into()),
    }
    let mut stream = Stream::register(socket, Side::Server)?;
    stream.connected().await?;
    // While a server on this host is down, the kernel may give our end its port, and TCP then
    // connects the socket to itself. A reset leaves the port free for the server's return.
    if stream.local_address() == Some(address) {
        stream.reset();
        return Err(Errno::CONNREFUSED.into());
    }
    Ok(stream)
}

/// The kernel has one error for no free port and for no local address that leads to `server`. A
/// datagram socket needs only the latter, and connecting it sends nothing.
#[cold]
fn explain_unavailable(server: SocketAddr) -> io::Error {
    let family = if server.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let trial = net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None);
    match trial.and_then(|trial| net::connect(trial, &server)) {
        Ok(()) | Err(Errno::AGAIN) => io::Error::new(io::ErrorKind::AddrNotAvailable, NoPort),
        Err(error) => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_that_is_given_its_servers_port_is_not_taken_for_the_server() {
        let socket = options::socket(AddressFamily::INET).unwrap();
        net::bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let own = net::getsockname(&socket).unwrap().try_into().unwrap();
        let outcome = crate::block_on(establish(socket, own)).unwrap();
        assert_eq!(outcome.err().map(|it| it.kind()), Some(io::ErrorKind::ConnectionRefused));
    }
}
