//! A task's waker: the numbers of its loop and of itself, and no pointer.
//!
//! Cloning and dropping one do nothing. One that outlives its task may wake the next task with that
//! number, which is harmless, as any future may be polled without cause.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::task::{RawWaker, RawWakerVTable, Waker};

use super::mailbox::{Mailbox, Message};
use super::tasks;

const _: () = assert!(usize::BITS == 64, "a waker holds two 32-bit numbers");
const NO_LOOP: u32 = u32::MAX;

static FUNCTIONS: RawWakerVTable =
    RawWakerVTable::new(|data| RawWaker::new(data, &FUNCTIONS), wake, wake, |_| ());

thread_local! {
    static LOOP: Cell<u32> = const { Cell::new(NO_LOOP) };
}

pub(super) fn enter(id: u32) {
    LOOP.set(id);
}

pub(super) fn leave() {
    LOOP.set(NO_LOOP);
}

pub(super) fn has_loop() -> bool {
    LOOP.get() != NO_LOOP
}

#[inline]
pub(super) fn is_current(id: u32) -> bool {
    LOOP.get() == id
}

#[inline]
pub(super) fn for_task(task: u32) -> Waker {
    let data = ptr::without_provenance((LOOP.get() as usize) << 32 | task as usize);
    // SAFETY: `data` is never dereferenced, and any thread may call the functions with any value.
    unsafe { Waker::new(data, &FUNCTIONS) }
}

fn wake(data: *const ()) {
    let (id, task) = numbers(data);
    if is_current(id) {
        tasks::queue(task);
    } else if let Some(mailbox) = Mailbox::find(id) {
        mailbox.post(Message::Wake(task));
    }
}

#[inline]
fn numbers(data: *const ()) -> (u32, u32) {
    ((data.addr() >> 32) as u32, data.addr() as u32)
}

/// The task that `waker` wakes, if that is one of the calling thread's loop.
#[inline]
pub(super) fn own_task(waker: &Waker) -> Option<u32> {
    let (id, task) = numbers(waker.data());
    (ptr::eq(waker.vtable(), &FUNCTIONS) && is_current(id)).then_some(task)
}

/// Whom a timer wakes. Naming a task of this loop directly spares two indirect calls.
pub(super) enum Sleeper {
    Task(u32),
    Foreign(Waker),
}

impl Sleeper {
    #[inline]
    pub(super) fn new(waker: &Waker) -> Self {
        own_task(waker).map_or_else(|| Self::Foreign(waker.clone()), Self::Task)
    }

    /// A foreign waker is left in `foreign`, for the caller to wake when it borrows nothing.
    #[inline]
    pub(super) fn wake(self, foreign: &mut Vec<Waker>) {
        match self {
            Self::Task(task) => _ = tasks::queue(task),
            Self::Foreign(waker) => foreign.push(waker),
        }
    }
}
