//! What epoll has said about each of this thread's sockets, and who is waiting for more.

use std::cell::RefCell;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use rustix::event::epoll::{self, EventData, EventFlags};
use slab::Slab;

use super::mailbox::Mailbox;
use super::waker::{self, Sleeper};
use super::{CURRENT, tasks};

/// Something to wait for on a socket.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readiness {
    Readable,
    /// The peer has stopped sending.
    InputEnded,
    Writable,
    /// Nothing more can be sent.
    Broken,
}

const BROKEN: EventFlags = EventFlags::HUP.union(EventFlags::ERR);
const INPUT_ENDED: EventFlags = BROKEN.union(EventFlags::RDHUP);

impl Readiness {
    #[inline]
    const fn flags(self) -> EventFlags {
        match self {
            Self::Readable => INPUT_ENDED.union(EventFlags::IN),
            Self::InputEnded => INPUT_ENDED,
            Self::Writable => BROKEN.union(EventFlags::OUT),
            Self::Broken => BROKEN,
        }
    }
}

struct Source {
    /// Tells this socket's events from those of an earlier one in its slot. A closed socket can
    /// still have some while a forked child holds its descriptor.
    serial: u32,
    /// Reported, and not yet used up. Sockets are edge-triggered, so nothing is reported twice.
    known: EventFlags,
    /// One for the input and one for the output, each with the flags that it waits for.
    sleepers: [(EventFlags, Sleeper); 2],
    /// The last foreign waker that a task has displaced. A pooled connection's watch comes back after
    /// every lease, and this spares it a clone and a drop.
    displaced: Option<Waker>,
}

struct Sources {
    slots: Slab<Source>,
    next_serial: u32,
}

thread_local! {
    static SOURCES: RefCell<Sources> = const { RefCell::new(Sources { slots: Slab::new(), next_serial: 0 }) };
}

#[inline]
pub(super) fn note(token: u64, flags: EventFlags, foreign: &mut Vec<Waker>) {
    SOURCES.with_borrow_mut(|sources| {
        let Some(source) = sources.slots.get_mut(token as u32 as usize) else { return };
        if source.serial == (token >> 32) as u32 {
            source.known |= flags;
            for (wanted, sleeper) in &mut source.sleepers {
                if wanted.intersects(flags) {
                    sleeper.wake(foreign);
                }
            }
        }
    });
}

pub(super) fn leave() {
    drop(SOURCES.with_borrow_mut(|sources| std::mem::take(&mut sources.slots)));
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
    /// Registers `socket` with the calling thread's loop, as if epoll had reported `assumed`.
    pub(crate) fn new(socket: BorrowedFd<'_>, assumed: EventFlags) -> io::Result<Self> {
        let mailbox =
            CURRENT.with_borrow(Clone::clone).ok_or_else(|| io::Error::other("not on a worker"))?;
        while let Some(slot) = mailbox.take_vacated() {
            free(slot);
        }
        let (slot, serial) = SOURCES.with_borrow_mut(|Sources { slots, next_serial }| {
            *next_serial = next_serial.wrapping_add(1);
            let sleepers = [(); 2].map(|()| (EventFlags::empty(), Sleeper::Nobody));
            (
                slots.insert(Source {
                    serial: *next_serial,
                    known: assumed,
                    sleepers,
                    displaced: None,
                }) as u32,
                *next_serial,
            )
        });
        let registration = Self { home: mailbox.id, mailbox, slot };
        let token = EventData::new_u64(u64::from(serial) << 32 | u64::from(slot));
        let interest =
            EventFlags::IN | EventFlags::PRI | EventFlags::OUT | EventFlags::RDHUP | EventFlags::ET;
        epoll::add(&registration.mailbox.epoll, socket, token, interest)?;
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

    /// Each direction remembers one waker: that of the latest call that was not ready.
    #[inline]
    pub(crate) fn poll(&self, readiness: Readiness, context: &mut Context<'_>) -> Poll<()> {
        self.with(|source| {
            if source.known.intersects(readiness.flags()) {
                return Poll::Ready(());
            }
            let direction =
                usize::from(matches!(readiness, Readiness::Writable | Readiness::Broken));
            let (wanted, sleeper) = &mut source.sleepers[direction];
            // A task may wait for both kinds of one direction at once.
            let earlier =
                if matches!(sleeper, Sleeper::Nobody) { EventFlags::empty() } else { *wanted };
            *wanted = earlier | readiness.flags();
            let next = match source.displaced.take_if(|known| known.will_wake(context.waker())) {
                Some(known) => Sleeper::Foreign(known),
                None => Sleeper::new(context.waker()),
            };
            if let Sleeper::Foreign(displaced) = std::mem::replace(sleeper, next) {
                source.displaced = Some(displaced);
            }
            Poll::Pending
        })
    }

    /// Like polling for [`Readiness::Readable`], but a task that never runs dry still lets others run.
    #[inline]
    pub(crate) fn poll_fair_read(&self, context: &mut Context<'_>) -> Poll<()> {
        std::task::ready!(self.poll(Readiness::Readable, context));
        tasks::poll_share(context)
    }

    /// The socket has no more input, or no more room for output, until epoll says so.
    #[inline]
    pub(crate) fn used_up(&self, flag: EventFlags) {
        self.with(|source| source.known.remove(flag));
    }

    /// A read has left room in its buffer. That shows the socket to be empty, unless there is urgent
    /// data, at which a read stops short.
    #[inline]
    pub(crate) fn read_short(&self) {
        self.with(|source| {
            if !source.known.contains(EventFlags::PRI) {
                source.known.remove(EventFlags::IN);
            }
        });
    }

    #[inline]
    fn with<R>(&self, visit: impl FnOnce(&mut Source) -> R) -> R {
        assert!(
            waker::is_current(self.home),
            "a socket is polled only by the worker that it is registered with"
        );
        SOURCES.with_borrow_mut(|sources| visit(&mut sources.slots[self.slot as usize]))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if waker::is_current(self.home) { free(self.slot) } else { self.mailbox.vacate(self.slot) }
    }
}

fn free(slot: u32) {
    drop(SOURCES.with_borrow_mut(|sources| sources.slots.try_remove(slot as usize)));
}
