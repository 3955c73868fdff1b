//! What epoll has said about each of this thread's sockets, and who is waiting for more.

use std::cell::RefCell;
use std::mem;
use std::os::fd::OwnedFd;
use std::sync::Weak;
use std::task::Waker;

use rustix::event::epoll::EventFlags;
use rustix::io::Errno;
use slab::Slab;

use super::{tasks, waker};
use crate::Buffer;
use crate::socket::Side;

pub(super) const BROKEN: EventFlags = EventFlags::HUP.union(EventFlags::ERR);
pub(super) const INPUT_ENDED: EventFlags = BROKEN.union(EventFlags::RDHUP);
/// Not one of epoll's: bytes have been read ahead.
pub(super) const AHEAD: EventFlags = EventFlags::from_bits_retain(1 << 20);
/// Nor is this: epoll reports no input, which is assumed until a read finds the socket empty.
pub(super) const MUTED: EventFlags = EventFlags::from_bits_retain(1 << 21);

/// Each holds a buffer until its task takes it.
const MOST_AHEAD: usize = 64;
/// Stands for [`Source::foreign`] in place of a task.
const FOREIGN: u32 = u32::MAX;

/// A socket's place in the loop, as epoll reports it.
#[derive(Clone, Copy)]
pub(super) struct Token {
    pub(super) slot: u32,
    /// Tells this socket from an earlier one in its slot. A closed socket can still have events
    /// while a forked child holds its descriptor.
    serial: u32,
}

pub(super) struct Source {
    serial: u32,
    /// Reported, and not yet used up. Sockets are edge-triggered, so nothing is reported twice.
    pub(super) known: EventFlags,
    /// One for the input and one for the output.
    waiters: [Waiter; 2],
    /// The last waker that was not of a task of this loop. It stays when a task takes its place:
    /// a pooled connection's watch comes back after every lease, and is spared a clone and a drop.
    foreign: Option<Waker>,
    socket: Weak<OwnedFd>,
    pub(super) peer: Side,
    /// It was whole and writable at its last event, and has not been written since.
    pub(super) is_roomy: bool,
    /// Its output is to be shut down after its [arrears](super::arrears).
    pub(super) is_ending: bool,
    /// A task of this loop waits for input, and will read it.
    has_reader: bool,
    /// Its place in [`Sources::ahead`], while that is [known](AHEAD).
    ahead: u32,
    /// The kernel tells an error only once, and has told this one to the loop.
    pub(super) error: Option<Errno>,
}

#[derive(Clone, Copy)]
struct Waiter {
    /// Empty if nobody waits.
    wanted: EventFlags,
    task: u32,
}

pub(super) struct Sources {
    pub(super) slots: Slab<Source>,
    ahead: Slab<Buffer>,
    next_serial: u32,
}

thread_local! {
    pub(super) static SOURCES: RefCell<Sources> =
        const { RefCell::new(Sources { slots: Slab::new(), ahead: Slab::new(), next_serial: 0 }) };
}

impl From<u64> for Token {
    fn from(number: u64) -> Self {
        Self { slot: number as u32, serial: (number >> 32) as u32 }
    }
}

impl From<Token> for u64 {
    fn from(token: Token) -> Self {
        Self::from(token.serial) << 32 | Self::from(token.slot)
    }
}

impl Sources {
    pub(super) fn insert(&mut self, socket: Weak<OwnedFd>, peer: Side, known: EventFlags) -> Token {
        self.next_serial = self.next_serial.wrapping_add(1);
        let source = Source {
            serial: self.next_serial,
            known,
            waiters: [Waiter { wanted: EventFlags::empty(), task: FOREIGN }; 2],
            foreign: None,
            socket,
            peer,
            is_roomy: false,
            is_ending: false,
            has_reader: false,
            ahead: 0,
            error: None,
        };
        Token { slot: self.slots.insert(source) as u32, serial: self.next_serial }
    }

    /// Dropping a source may run any code, so that is left to the caller.
    pub(super) fn remove(&mut self, slot: u32) -> Option<Source> {
        let source = self.slots.try_remove(slot as usize)?;
        if source.known.contains(AHEAD) {
            self.ahead.remove(source.ahead as usize);
        }
        Some(source)
    }

    #[inline]
    pub(super) fn find(&mut self, token: Token) -> Option<&mut Source> {
        self.slots.get_mut(token.slot as usize).filter(|source| source.serial == token.serial)
    }

    /// Wakes whoever waits for `flags`, and tells whether the socket may be read ahead. A foreign
    /// waker is left in `foreign`, for the caller to wake when it borrows nothing.
    #[inline]
    pub(super) fn note(
        &mut self,
        token: Token,
        flags: EventFlags,
        foreign: &mut Vec<Waker>,
    ) -> bool {
        let Some(source) = self.find(token) else { return false };
        source.known |= flags;
        let is_usual = !source.known.intersects(INPUT_ENDED | EventFlags::PRI | MUTED);
        source.is_roomy = is_usual && flags.contains(EventFlags::OUT);
        let is_read_soon =
            source.waiters[0].wanted.intersects(flags) && mem::take(&mut source.has_reader);
        source.wake(flags, foreign) && is_read_soon && is_usual && !source.known.contains(AHEAD)
    }

    /// Wakes whoever has been held back by the socket's arrears.
    pub(super) fn resume_output(&mut self, token: Token, foreign: &mut Vec<Waker>) {
        if let Some(source) = self.find(token) {
            source.known |= EventFlags::OUT;
            source.is_roomy = false;
            source.wake(EventFlags::OUT, foreign);
        }
    }

    /// Makes the `recv` that the socket's task is about to ask for.
    #[inline]
    pub(super) fn read_ahead(&mut self, slot: u32) {
        let source = &mut self.slots[slot as usize];
        let has_room = self.ahead.len() < MOST_AHEAD;
        let Some(socket) = has_room.then(|| source.socket.upgrade()).flatten() else { return };
        let mut bytes = Buffer::new();
        match bytes.receive(&socket) {
            // The task will be told the same.
            Ok((0, _)) | Err(Errno::AGAIN) => {}
            Ok((_, is_short)) => {
                source.ahead = self.ahead.insert(bytes) as u32;
                source.known |= AHEAD;
                source.known.set(EventFlags::IN, !is_short);
            }
            Err(error) => source.error = Some(error),
        }
    }

    /// Appends to `buffer` what has been read ahead, and tells how much that was.
    #[inline]
    pub(super) fn take_ahead(&mut self, slot: u32, buffer: &mut Buffer) -> usize {
        let source = &mut self.slots[slot as usize];
        source.known.remove(AHEAD);
        let mut bytes = self.ahead.remove(source.ahead as usize);
        let count = bytes.len();
        buffer.append(&mut bytes);
        count
    }
}

impl Source {
    #[inline]
    pub(super) fn token(&self, slot: u32) -> Token {
        Token { slot, serial: self.serial }
    }

    /// Tells whether every task that it has woken will run in this turn.
    #[inline]
    fn wake(&mut self, flags: EventFlags, foreign: &mut Vec<Waker>) -> bool {
        let mut is_prompt = true;
        for waiter in self.waiters.iter_mut().filter(|waiter| waiter.wanted.intersects(flags)) {
            waiter.wanted = EventFlags::empty();
            match waiter.task {
                FOREIGN => foreign.extend(self.foreign.clone()),
                task => is_prompt &= tasks::queue(task),
            }
        }
        is_prompt
    }

    /// Has `waker` woken at any of `flags`, in place of whoever waited in that direction. A task may
    /// wait for both kinds of one direction at once.
    #[inline]
    pub(super) fn wait(&mut self, flags: EventFlags, waker: &Waker, will_read: bool) {
        let is_output = flags.contains(EventFlags::OUT) || flags == BROKEN;
        let task = waker::own_task(waker);
        if task.is_none() && !self.foreign.as_ref().is_some_and(|known| known.will_wake(waker)) {
            self.foreign = Some(waker.clone());
        }
        if !is_output {
            self.has_reader = will_read && task.is_some();
        }
        let waiter = &mut self.waiters[usize::from(is_output)];
        *waiter = Waiter { wanted: waiter.wanted | flags, task: task.unwrap_or(FOREIGN) };
    }
}

/// `None` if the socket has left this loop.
pub(super) fn with<R>(token: Token, visit: impl FnOnce(&mut Source) -> R) -> Option<R> {
    SOURCES.with_borrow_mut(|sources| sources.find(token).map(visit))
}

pub(super) fn leave() {
    drop(SOURCES.with_borrow_mut(|it| (mem::take(&mut it.slots), mem::take(&mut it.ahead))));
}
