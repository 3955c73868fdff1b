//! A socket's side of its place in a loop.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;

use super::mailbox::Mailbox;
use super::sources::{AHEAD, BROKEN, INPUT_ENDED, MUTED, SOURCES, Source, Sources};
use super::{CURRENT, outbox, waker};
use crate::Buffer;
use crate::socket::Side;

const INPUT: EventFlags = EventFlags::IN.union(EventFlags::PRI);
const ALL_BUT_INPUT: EventFlags = EventFlags::OUT.union(EventFlags::RDHUP).union(EventFlags::ET);

/// Something to wait for on a socket.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readiness {
    Readable,
    /// The loop has read bytes ahead, which come before those that the kernel has.
    ReadAhead,
    /// The peer has stopped sending.
    InputEnded,
    Writable,
    /// Nothing more can be sent.
    Broken,
}

impl Readiness {
    #[inline(always)]
    const fn flags(self) -> EventFlags {
        match self {
            Self::Readable => INPUT_ENDED.union(EventFlags::IN).union(AHEAD),
            Self::ReadAhead => AHEAD,
            Self::InputEnded => INPUT_ENDED,
            Self::Writable => BROKEN.union(EventFlags::OUT),
            Self::Broken => BROKEN,
        }
    }
}

/// A socket's place in one loop. It may be dropped anywhere, but polled only on that loop's thread.
///
/// Dropping it makes no system call: closing the socket takes it out of epoll.
pub(crate) struct Registration {
    mailbox: Arc<Mailbox>,
    home: u32,
    slot: u32,
}

impl Registration {
    /// Registers `socket` with the calling thread's loop, as if epoll had reported `assumed`. The
    /// loop reads ahead through `shared`.
    pub(crate) fn new(
        socket: BorrowedFd<'_>,
        shared: Weak<OwnedFd>,
        peer: Side,
        assumed: EventFlags,
    ) -> io::Result<Self> {
        let mailbox =
            CURRENT.with_borrow(Clone::clone).ok_or_else(|| io::Error::other("not on a worker"))?;
        while let Some(slot) = mailbox.take_vacated() {
            free(slot);
        }
        let token = SOURCES.with_borrow_mut(|sources| sources.insert(shared, peer, assumed));
        let registration = Self { home: mailbox.id, mailbox, slot: token.slot };
        let token = EventData::new_u64(token.into());
        epoll::add(&registration.mailbox.epoll, socket, token, INPUT | ALL_BUT_INPUT)?;
        Ok(registration)
    }

    /// Takes a socket that stays open out of its loop's epoll.
    pub(crate) fn withdraw(&self, socket: BorrowedFd<'_>) -> io::Result<()> {
        Ok(epoll::delete(&self.mailbox.epoll, socket)?)
    }

    #[inline]
    pub(crate) fn is(&self, readiness: Readiness) -> bool {
        self.with(|source| source.known.intersects(readiness.flags()))
    }

    /// Each direction remembers one waker: that of the latest call that was not ready. Of wakers that
    /// are no task's, the socket remembers only the latest.
    #[inline(always)]
    pub(crate) fn poll(&self, readiness: Readiness, context: &mut Context<'_>) -> Poll<()> {
        self.poll_flags(readiness.flags(), context, false)
    }

    /// Like polling for [`Readiness::Readable`], for a caller that will [`Self::take_ahead`] first.
    #[inline(always)]
    pub(crate) fn poll_to_read(&self, context: &mut Context<'_>) -> Poll<()> {
        self.poll_flags(Readiness::Readable.flags(), context, true)
    }

    #[inline]
    fn poll_flags(&self, flags: EventFlags, context: &mut Context<'_>, reads: bool) -> Poll<()> {
        self.with(|source| {
            if source.known.intersects(flags) {
                return Poll::Ready(());
            }
            source.wait(flags, context.waker(), reads);
            Poll::Pending
        })
    }

    /// Appends to `buffer` what the loop has read ahead, and tells how much that was.
    #[inline]
    pub(crate) fn take_ahead(&self, buffer: &mut Buffer) -> Option<usize> {
        self.with_all(|sources| {
            let has_some = sources.slots[self.slot as usize].known.contains(AHEAD);
            has_some.then(|| sources.take_ahead(self.slot, buffer))
        })
    }

    /// An error that the loop has met on this socket's behalf, and the kernel has forgotten.
    pub(crate) fn take_error(&self) -> Option<Errno> {
        self.with(|source| source.error.take())
    }

    /// Tells whether the loop will send `bytes` before its turn ends. If not, the caller does.
    #[inline]
    pub(crate) fn post(&self, socket: &Arc<OwnedFd>, bytes: &[u8]) -> bool {
        self.with(|source| {
            let is_posted = source.is_roomy && bytes.len() <= outbox::LONGEST;
            if is_posted {
                source.is_roomy = false;
                outbox::post(socket, source.token(self.slot), source.peer, bytes);
            }
            is_posted
        })
    }

    /// Nothing more is posted until epoll has shown room again.
    #[inline]
    pub(crate) fn forget_room(&self) {
        self.with(|source| source.is_roomy = false);
    }

    /// Has the task woken once the loop has sent the socket's arrears, if not before.
    #[cold]
    pub(crate) fn wait_for_arrears(&self, context: &mut Context<'_>) {
        self.with(|source| source.wait(Readiness::Writable.flags(), context.waker(), false));
    }

    /// Has the loop shut the output down once it has sent the socket's arrears.
    pub(crate) fn end_after_arrears(&self) {
        self.with(|source| source.is_ending = true);
    }

    /// The socket has no more input, or no more room for output, until epoll says so.
    #[inline]
    pub(crate) fn used_up(&self, flag: EventFlags) {
        self.with(|source| source.known.remove(flag));
    }

    /// A read has left room in its buffer. That shows the socket to be empty, unless there is urgent
    /// data, at which a read stops short. An empty socket is no longer muted.
    #[inline]
    pub(crate) fn read_short(&self, socket: &OwnedFd) {
        self.with(|source| {
            if !source.known.contains(EventFlags::PRI) {
                source.known.remove(EventFlags::IN);
                if source.known.contains(MUTED) {
                    source.known.remove(MUTED);
                    self.watch_for(INPUT | ALL_BUT_INPUT, socket, source);
                }
            }
        });
    }

    /// Has epoll report no input, and assumes that there is some, until a [short read](Self::read_short).
    pub(crate) fn mute(&self, socket: &OwnedFd) {
        self.with(|source| {
            if !source.known.contains(MUTED) {
                source.known |= MUTED | EventFlags::IN;
                self.watch_for(ALL_BUT_INPUT, socket, source);
            }
        });
    }

    /// Epoll then reports whichever of `events` hold already, so none is lost.
    #[cold]
    fn watch_for(&self, events: EventFlags, socket: &OwnedFd, source: &Source) {
        let token = EventData::new_u64(source.token(self.slot).into());
        // It fails only for a socket that is not registered.
        let _ = epoll::modify(&self.mailbox.epoll, socket, token, events);
    }

    #[inline]
    fn with<R>(&self, visit: impl FnOnce(&mut Source) -> R) -> R {
        self.with_all(|sources| visit(&mut sources.slots[self.slot as usize]))
    }

    #[inline]
    fn with_all<R>(&self, visit: impl FnOnce(&mut Sources) -> R) -> R {
        assert!(
            waker::is_current(self.home),
            "a socket is polled only by the worker that it is registered with"
        );
        SOURCES.with_borrow_mut(visit)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if waker::is_current(self.home) { free(self.slot) } else { self.mailbox.vacate(self.slot) }
    }
}

fn free(slot: u32) {
    drop(SOURCES.with_borrow_mut(|sources| sources.remove(slot)));
}
