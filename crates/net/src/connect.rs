//! Connecting to a server.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily};
use stillwell_config::{Address, TcpOptions};

use crate::{Stream, options};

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
            Stream::register(socket)
        }
    }
}

/// A server on `localhost` may listen on either family. Where there is no IPv6, the first error is
/// the one that says something.
async fn connect_loopback(port: u16, tcp: &TcpOptions) -> io::Result<Stream> {
    match connect_tcp((Ipv4Addr::LOCALHOST, port).into(), tcp).await {
        Err(first) => connect_tcp((Ipv6Addr::LOCALHOST, port).into(), tcp).await.or(Err(first)),
        connected => connected,
    }
}

async fn connect_tcp(address: SocketAddr, tcp: &TcpOptions) -> io::Result<Stream> {
    let socket = options::tcp_socket(address, tcp)?;
    if let Some(source) = tcp.source {
        net::bind(&socket, &SocketAddr::new(source, 0))?;
    }
    establish(socket, address).await
}

async fn establish(socket: OwnedFd, address: SocketAddr) -> io::Result<Stream> {
    match net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        Err(error) => return Err(error.into()),
    }
    let mut stream = Stream::register(socket)?;
    stream.connected().await?;
    // While a server on this host is down, the kernel may give our end its port, and TCP then
    // connects the socket to itself. A reset leaves the port free for the server's return.
    if stream.local_address() == Some(address) {
        stream.reset();
        return Err(Errno::CONNREFUSED.into());
    }
    Ok(stream)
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
