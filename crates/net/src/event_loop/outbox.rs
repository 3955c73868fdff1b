//! Short writes that wait for the other tasks of their turn, and then go out one after another.
//!
//! A `send` runs so much of the kernel that it leaves nothing of ours in the processor's instruction
//! caches. With the sends of a turn together, both halves run warm.
//!
//! A write is posted only to a socket that epoll has shown to have room, so it is as good as made. If
//! it fails all the same, that shows later, as when a reset crosses a write.

use std::cell::RefCell;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::{self, SendFlags, Shutdown};

use super::sources::{SOURCES, Token};

/// Copying more costs what posting saves, and a writable socket may have room for no more.
pub(super) const LONGEST: usize = 2048;

/// A socket has at most one parcel here, so their order is free.
struct Outbox {
    /// These go first. The send to a client may cost us the processor, and a server connection that
    /// has just changed hands would stand idle meanwhile.
    to_servers: Vec<Parcel>,
    to_clients: Vec<Parcel>,
    bytes: Vec<u8>,
}

struct Parcel {
    socket: Arc<OwnedFd>,
    token: Token,
    place: Range<usize>,
}

thread_local! {
    static OUTBOX: RefCell<Outbox> = const {
        RefCell::new(Outbox { to_servers: Vec::new(), to_clients: Vec::new(), bytes: Vec::new() })
    };
}

/// Holds a reference to `socket` until `bytes` are sent.
#[inline]
pub(super) fn post(socket: &Arc<OwnedFd>, token: Token, is_to_server: bool, bytes: &[u8]) {
    OUTBOX.with_borrow_mut(|outbox| {
        let place = outbox.bytes.len()..outbox.bytes.len() + bytes.len();
        outbox.bytes.extend_from_slice(bytes);
        let parcels = if is_to_server { &mut outbox.to_servers } else { &mut outbox.to_clients };
        parcels.push(Parcel { socket: Arc::clone(socket), token, place });
    });
}

#[inline(never)]
pub(crate) fn flush() {
    OUTBOX.with_borrow_mut(|Outbox { to_servers, to_clients, bytes }| {
        for parcels in [to_servers, to_clients] {
            parcels.drain(..).for_each(|parcel| parcel.send(bytes));
        }
        bytes.clear();
    });
}

impl Parcel {
    #[inline]
    fn send(self, all: &[u8]) {
        match net::send(&self.socket, &all[self.place.clone()], SendFlags::NOSIGNAL) {
            Ok(count) if count == self.place.len() => {}
            // A read would not have told it, and every later write does.
            Err(Errno::PIPE) => {}
            Ok(_) | Err(Errno::AGAIN | Errno::NOBUFS | Errno::NOMEM) => self.abort(),
            Err(error) => self.keep_error(error),
        }
    }

    /// The kernel is out of memory for sockets, and nothing may follow the bytes that are missing.
    /// A Unix socket has no reset.
    #[cold]
    fn abort(&self) {
        let socket = &self.socket;
        let _ = net::connect_unspec(socket).or_else(|_| net::shutdown(socket, Shutdown::Both));
        self.keep_error(Errno::NOBUFS);
    }

    #[cold]
    fn keep_error(&self, error: Errno) {
        SOURCES
            .with_borrow_mut(|sources| sources.find(self.token).map(|it| it.error = Some(error)));
    }
}
