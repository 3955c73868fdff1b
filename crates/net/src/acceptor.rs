//! Taking clients from a listening socket.

use std::cell::Cell;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Weak;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use rustix::event::epoll::EventFlags;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{self, SocketFlags};

use crate::event_loop::{Readiness, Registration};
use crate::socket::Side;
use crate::{Listener, Stream};

impl Listener {
    /// Registers the socket with the calling worker.
    pub fn acceptor(&self) -> io::Result<Acceptor<'_>> {
        let socket = self.as_fd();
        let registration =
            Registration::new(socket, Weak::new(), Side::Client, EventFlags::empty())?;
        Ok(Acceptor { registration, socket, in_a_row: Cell::new(0) })
    }
}

/// Takes clients from a [`Listener`].
pub struct Acceptor<'a> {
    socket: BorrowedFd<'a>,
    registration: Registration,
    /// Clients accepted since the kernel's queue was last seen empty.
    in_a_row: Cell<u32>,
}

impl Acceptor<'_> {
    /// Ready when a client is waiting, which stays in the kernel's queue.
    pub fn poll_waiting(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            ready!(self.registration.poll(Readiness::Readable, context));
            if poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&Timespec::default()))?
                > 0
            {
                return Poll::Ready(Ok(()));
            }
            self.note_empty();
        }
    }

    pub fn poll_accept(&self, context: &mut Context<'_>) -> Poll<io::Result<Accepted>> {
        // Most clients come alone, and `accept` makes a whole socket before it looks at the queue.
        if self.in_a_row.get() == 1 {
            ready!(self.poll_waiting(context))?;
        }
        loop {
            ready!(self.registration.poll(Readiness::Readable, context));
            match self.try_accept() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.note_empty(),
                result => {
                    self.in_a_row.update(|count| count.saturating_add(1));
                    return Poll::Ready(result);
                }
            }
        }
    }

    fn note_empty(&self) {
        self.registration.used_up(EventFlags::all());
        self.in_a_row.set(0);
    }

    /// Asks the kernel, whatever epoll has said.
    pub fn try_accept(&self) -> io::Result<Accepted> {
        loop {
            match net::acceptfrom_with(self.socket, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC) {
                Ok((socket, address)) => {
                    crate::descriptors::note(&socket);
                    let address = address.and_then(|address| SocketAddr::try_from(address).ok());
                    return Ok(Accepted { socket, peer: address.map_or(Peer::Unix, Peer::from) });
                }
                // The client left while it was in the kernel's queue.
                Err(Errno::CONNABORTED | Errno::PROTO) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

impl Drop for Acceptor<'_> {
    fn drop(&mut self) {
        let _ = self.registration.withdraw(self.socket);
    }
}

/// A client that belongs to no worker yet.
#[derive(Debug)]
pub struct Accepted {
    socket: OwnedFd,
    pub peer: Peer,
}

impl Accepted {
    /// Gives the client to the calling worker.
    pub fn into_stream(self) -> io::Result<Stream> {
        Stream::register(self.socket, Side::Client)
    }
}

/// Where a client connects from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Ip(SocketAddr),
    Unix,
}

impl Peer {
    pub fn ip(&self) -> Option<std::net::IpAddr> {
        if let Self::Ip(address) = self { Some(address.ip()) } else { None }
    }

    /// Whether the client's bytes never leave this host.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Ip(address) => address.ip().is_loopback(),
            Self::Unix => true,
        }
    }
}

/// An IPv4 client of a dual-stack listener is an IPv4 peer.
impl From<SocketAddr> for Peer {
    fn from(address: SocketAddr) -> Self {
        Self::Ip(SocketAddr::new(address.ip().to_canonical(), address.port()))
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(formatter),
            Self::Unix => formatter.write_str("unix"),
        }
    }
}
