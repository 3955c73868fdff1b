//! Short writes that wait for the other tasks of their turn, and then go out one after another.
//!
//! A `send` runs so much of the kernel that it leaves nothing of ours in the processor's instruction
//! caches. With the sends of a turn together, both halves run warm.
//!
//! A write is posted only to a socket that epoll has shown to have room, so it is as good as made. If
//! the connection has broken meanwhile, that shows later, as when a reset crosses a write.

use std::cell::RefCell;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::{self, SendFlags};

use super::arrears;
use super::sources::{self, Token};
use crate::socket::Side;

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
pub(super) fn post(socket: &Arc<OwnedFd>, token: Token, peer: Side, bytes: &[u8]) {
    OUTBOX.with_borrow_mut(|outbox| {
        let place = outbox.bytes.len()..outbox.bytes.len() + bytes.len();
        outbox.bytes.extend_from_slice(bytes);
        let parcels =
            if peer == Side::Server { &mut outbox.to_servers } else { &mut outbox.to_clients };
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
        let rest = send(&self.socket, self.token, &all[self.place]);
        if !rest.is_empty() {
            arrears::settle(self.socket, self.token, rest);
        }
    }
}

/// Gives what the kernel has no room for yet.
#[inline]
pub(super) fn send<'a>(socket: &OwnedFd, token: Token, bytes: &'a [u8]) -> &'a [u8] {
    match net::send(socket, bytes, SendFlags::NOSIGNAL) {
        Ok(count) => return &bytes[count..],
        Err(Errno::AGAIN | Errno::NOBUFS | Errno::NOMEM) => return bytes,
        // A read would not have told it, and every later write does.
        Err(Errno::PIPE) => {}
        Err(error) => keep_error(token, error),
    }
    &[]
}

#[cold]
fn keep_error(token: Token, error: Errno) {
    sources::with(token, |source| source.error = Some(error));
}
