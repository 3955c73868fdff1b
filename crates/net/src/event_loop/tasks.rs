//! This thread's tasks, and the queue of those that can go on.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::pin::Pin;
use std::ptr;
use std::task::{Context, Poll};
use std::time::Instant;

use slab::Slab;

use super::clock::{CLOCK, Clock};
use super::pace::Waits;
use super::{outbox, share, waker};
use crate::contain;
use crate::prefetch::prefetch_bytes;

/// Tasks that wake each other may go this many rounds before sockets are looked at again.
const ROUNDS_PER_TURN: usize = 4;
/// A longer run of tasks would get no warmer, and their peers would be kept waiting.
const POLLS_PER_FLUSH: usize = 64;
/// Tasks in the background get this many polls in each turn, and one more for so many of the
/// others', so that a busy loop doesn't starve them.
const BACKGROUND_POLLS: usize = 2;
const POLLS_PER_BACKGROUND_POLL: usize = 4;

/// What an idle client's task takes. Asking a task for its size would be a miss of its own.
const USUAL_SIZE: usize = 448;
/// And what a request's state takes, without the part for its rare paths.
const USUAL_BLOCK_SIZE: usize = 1536;

type Work = Pin<Box<dyn Future<Output = ()>>>;

struct Tasks {
    slots: Slab<Slot>,
    queue: VecDeque<u32>,
    background: VecDeque<u32>,
    /// When the present turn began, in microseconds since `epoch`. It wraps.
    turn: u32,
    epoch: Option<Instant>,
    waits: Waits,
}

struct Slot {
    /// Taken out while it is polled.
    task: Option<Work>,
    /// The [recycled](crate::recycled) future that it last waited in, or null. Only ever prefetched.
    block: *const u8,
    last_turn: u32,
    is_queued: bool,
    is_in_background: bool,
}

thread_local! {
    static TASKS: RefCell<Tasks> = const {
        RefCell::new(Tasks {
            slots: Slab::new(),
            queue: VecDeque::new(),
            background: VecDeque::new(),
            turn: 0,
            epoch: None,
            waits: Waits::NONE,
        })
    };
    static BLOCK: Cell<*const u8> = const { Cell::new(ptr::null()) };
}

/// Adds a task to the calling thread's loop.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    Task::spawn(task);
}

/// A task of this thread's loop. Once it has ended, its number passes to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task(u32, PhantomData<*const ()>);

impl Task {
    /// Stands for one that is yet to be made. Nothing can be done to it.
    pub const NONE: Self = Self(u32::MAX, PhantomData);

    pub fn spawn(task: impl Future<Output = ()> + 'static) -> Self {
        let task: Work = Box::pin(task);
        let number = TASKS.with_borrow_mut(|tasks| {
            tasks.slots.insert(Slot {
                task: Some(task),
                block: ptr::null(),
                last_turn: tasks.turn,
                is_queued: false,
                is_in_background: false,
            })
        }) as u32;
        queue(number);
        Self(number, PhantomData)
    }

    pub fn wake(self) {
        queue(self.0);
    }

    /// Drops its future, unless it is the calling task.
    pub fn abort(self) {
        let work = TASKS.with_borrow_mut(|tasks| {
            let work = tasks.slots.get_mut(self.0 as usize)?.task.as_mut()?;
            Some(mem::replace(work, Box::pin(async {})))
        });
        self.wake();
        contain(|| drop(work));
    }
}

/// Has the memory at `block` fetched before the running task's next poll.
#[inline]
pub(crate) fn note_block(block: *const u8) {
    BLOCK.set(block);
}

/// Has the calling task wait behind those that are not in the background, until this is dropped.
/// However many do so, they delay the others by only a few polls.
pub async fn enter_background() -> Background {
    let mut entered = None;
    poll_fn(|context| match entered.take() {
        Some(background) => Poll::Ready(background),
        None => {
            let background = Background(waker::own_task(context.waker()), PhantomData);
            background.mark(true);
            entered = Some(background);
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await
}

/// See [`enter_background`]. It belongs to the task that made it.
pub struct Background(Option<u32>, PhantomData<*const ()>);

impl Background {
    fn mark(&self, is_in_background: bool) {
        let Some(task) = self.0 else { return };
        TASKS.with_borrow_mut(|tasks| {
            if let Some(slot) = tasks.slots.get_mut(task as usize) {
                slot.is_in_background = is_in_background;
            }
        });
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.mark(false);
    }
}

/// Tells whether it will run in this turn, which one in the background may not.
#[inline]
pub(super) fn queue(task: u32) -> bool {
    TASKS.with_borrow_mut(|Tasks { slots, queue, background, .. }| {
        let Some(slot) = slots.get_mut(task as usize) else { return false };
        if !mem::replace(&mut slot.is_queued, true) {
            if slot.is_in_background { background } else { queue }.push_back(task);
        }
        !slot.is_in_background
    })
}

pub(super) fn take_waits() -> Waits {
    TASKS.with_borrow_mut(|tasks| mem::replace(&mut tasks.waits, Waits::NONE))
}

/// Runs the turn that `began` then, sends what it posts, and tells whether tasks are still queued.
#[inline]
pub(super) fn run_queued(began: Instant) -> bool {
    TASKS.with_borrow_mut(|tasks| {
        tasks.turn = (began - *tasks.epoch.get_or_insert(began)).as_micros() as u32;
        tasks.prefetch_next();
    });
    CLOCK.set(Clock::Read(began));
    run_rounds();
    CLOCK.set(Clock::Outside);
    outbox::flush();
    TASKS.with_borrow(|tasks| !(tasks.queue.is_empty() && tasks.background.is_empty()))
}

#[inline]
fn run_rounds() {
    let queued = || TASKS.with_borrow(|tasks| tasks.queue.len());
    let (mut count, mut polls) = (queued(), 0);
    for _ in 0..ROUNDS_PER_TURN {
        for _ in 0..count {
            run_next(|tasks| &mut tasks.queue);
            polls += 1;
            if polls % POLLS_PER_FLUSH == 0 {
                outbox::flush();
            }
        }
        count = queued();
        if count == 0 || share::take_yielded() {
            break;
        }
    }
    if TASKS.with_borrow(|tasks| !tasks.background.is_empty()) {
        run_background(BACKGROUND_POLLS + polls / POLLS_PER_BACKGROUND_POLL);
    }
}

#[inline(never)]
fn run_background(polls: usize) {
    // The others' writes don't wait behind these either.
    outbox::flush();
    (0..polls).for_each(|_| run_next(|tasks| &mut tasks.background));
}

#[inline]
fn run_next(queue: impl FnOnce(&mut Tasks) -> &mut VecDeque<u32>) {
    let next = TASKS.with_borrow_mut(|tasks| {
        let number = queue(tasks).pop_front()?;
        tasks.prefetch_next();
        let slot = tasks.slots.get_mut(number as usize)?;
        slot.is_queued = false;
        tasks.waits.note(tasks.turn.wrapping_sub(mem::replace(&mut slot.last_turn, tasks.turn)));
        Some((number, slot.task.take()?))
    });
    let Some((number, mut task)) = next else { return };
    share::renew();
    // A panic has been reported by its hook, and ends only this task.
    let unfinished = contain(move || {
        let waker = ManuallyDrop::new(waker::for_task(number));
        task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending().then_some(task)
    });
    CLOCK.set(Clock::Unread);
    let block = BLOCK.replace(ptr::null());
    TASKS.with_borrow_mut(|tasks| match unfinished {
        Some(Some(task)) => {
            let slot = &mut tasks.slots[number as usize];
            (slot.task, slot.block) = (Some(task), block);
        }
        _ => drop(tasks.slots.remove(number as usize)),
    });
}

impl Tasks {
    /// With thousands of clients a task's memory is far away, and can come while another task runs.
    #[inline(never)]
    fn prefetch_next(&self) {
        let next = self.queue.front().and_then(|&number| self.slots.get(number as usize));
        if let Some(Slot { task: Some(task), block, .. }) = next {
            prefetch_bytes((&raw const **task).cast(), USUAL_SIZE);
            if !block.is_null() {
                prefetch_bytes(*block, USUAL_BLOCK_SIZE);
            }
        }
    }
}

/// Dropping a task may spawn others, which are dropped in their turn without having run.
pub(super) fn drop_all() {
    loop {
        let slots = TASKS.with_borrow_mut(|tasks| mem::take(&mut tasks.slots));
        if slots.is_empty() {
            return TASKS.with_borrow_mut(|tasks| {
                tasks.queue.clear();
                tasks.background.clear();
            });
        }
    }
}
