//! This thread's tasks, and the queue of those that can go on.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use slab::Slab;

use super::waker::{self, Sleeper};
use crate::contain;
use crate::prefetch::prefetch_bytes;

/// Reads that one task may make before the others get their turn.
const READS_PER_POLL: u8 = 32;
/// So many bytes cost as much as one more read: at worst each few of them are a message.
pub(crate) const BYTES_PER_READ: usize = 4096;
/// Tasks that wake each other may go this many rounds before sockets are looked at again.
const ROUNDS_PER_TURN: usize = 4;
/// Tasks in the background get this many polls in each turn, and one more for so many of the
/// others', so that a busy loop doesn't starve them.
const BACKGROUND_POLLS: usize = 2;
const POLLS_PER_BACKGROUND_POLL: usize = 4;

/// What an idle client's task takes. Asking a task for its size would be a miss of its own.
const USUAL_SIZE: usize = 448;

type Work = Pin<Box<dyn Future<Output = ()>>>;

struct Tasks {
    slots: Slab<Slot>,
    queue: VecDeque<u32>,
    background: VecDeque<u32>,
}

struct Slot {
    /// Taken out while it is polled.
    task: Option<Work>,
    is_queued: bool,
    is_in_background: bool,
}

thread_local! {
    static TASKS: RefCell<Tasks> = const { RefCell::new(Tasks { slots: Slab::new(), queue: VecDeque::new(), background: VecDeque::new() }) };
    static READS_LEFT: Cell<u8> = const { Cell::new(0) };
    static HAS_YIELDED: Cell<bool> = const { Cell::new(false) };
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
        let slot = Slot { task: Some(Box::pin(task)), is_queued: false, is_in_background: false };
        let number = TASKS.with_borrow_mut(|tasks| tasks.slots.insert(slot)) as u32;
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

/// Lets the other tasks run, and the loop look at its sockets.
pub async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(
        |context| {
            if mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { give_way(context) }
        },
    )
    .await;
}

/// Has the calling task wait behind those that are not in the background, until this is dropped.
/// However many do so, they delay the others by only a few polls.
pub async fn enter_background() -> Background {
    let mut entered = None;
    poll_fn(|context| match entered.take() {
        Some(background) => Poll::Ready(background),
        None => {
            let background = Background(Sleeper::new(context.waker()), PhantomData);
            background.mark(true);
            entered = Some(background);
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await
}

/// See [`enter_background`]. It belongs to the task that made it.
pub struct Background(Sleeper, PhantomData<*const ()>);

impl Background {
    fn mark(&self, is_in_background: bool) {
        let Sleeper::Task(task) = self.0 else { return };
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

/// Counts a read against the running task, which is put off if it has had its share. A loop that
/// can go round without reading a socket must call it.
#[inline]
pub fn poll_share(context: &mut Context<'_>) -> Poll<()> {
    let Some(left) = READS_LEFT.get().checked_sub(1) else { return put_off(context) };
    READS_LEFT.set(left);
    Poll::Ready(())
}

/// Counts a large transfer as that many more reads. It leaves the last, for the other direction of
/// a relay.
#[inline]
pub(crate) fn use_share(reads: usize) {
    let left = READS_LEFT.get();
    READS_LEFT.set(left.saturating_sub(reads.try_into().unwrap_or(u8::MAX)).max(left.min(1)));
}

/// A future that is polled outside a loop has no share to run out of.
#[cold]
fn put_off(context: &mut Context<'_>) -> Poll<()> {
    if waker::has_loop() { give_way(context) } else { Poll::Ready(()) }
}

#[cold]
fn give_way(context: &mut Context<'_>) -> Poll<()> {
    HAS_YIELDED.set(true);
    context.waker().wake_by_ref();
    Poll::Pending
}

#[inline]
pub(super) fn queue(task: u32) {
    TASKS.with_borrow_mut(|Tasks { slots, queue, background }| {
        if let Some(slot) = slots.get_mut(task as usize)
            && !mem::replace(&mut slot.is_queued, true)
        {
            if slot.is_in_background { background } else { queue }.push_back(task);
        }
    });
}

/// Tells whether tasks are still queued.
#[inline]
pub(super) fn run_queued() -> bool {
    let queued = || TASKS.with_borrow(|tasks| tasks.queue.len());
    let (mut count, mut polls) = (queued(), 0);
    for _ in 0..ROUNDS_PER_TURN {
        (0..count).for_each(|_| run_next(|tasks| &mut tasks.queue));
        polls += count;
        count = queued();
        if count == 0 || HAS_YIELDED.replace(false) {
            break;
        }
    }
    if TASKS.with_borrow(|tasks| tasks.background.is_empty()) {
        return count > 0;
    }
    run_background(BACKGROUND_POLLS + polls / POLLS_PER_BACKGROUND_POLL)
}

#[inline(never)]
fn run_background(polls: usize) -> bool {
    (0..polls).for_each(|_| run_next(|tasks| &mut tasks.background));
    TASKS.with_borrow(|tasks| !(tasks.queue.is_empty() && tasks.background.is_empty()))
}

#[inline]
fn run_next(queue: impl FnOnce(&mut Tasks) -> &mut VecDeque<u32>) {
    let next = TASKS.with_borrow_mut(|tasks| {
        let number = queue(tasks).pop_front()?;
        let slot = tasks.slots.get_mut(number as usize)?;
        slot.is_queued = false;
        Some((number, slot.task.take()?))
    });
    let Some((number, mut task)) = next else { return };
    prefetch_bytes((&raw const *task).cast(), USUAL_SIZE);
    READS_LEFT.set(READS_PER_POLL);
    // A panic has been reported by its hook, and ends only this task.
    let unfinished = contain(move || {
        task.as_mut()
            .poll(&mut Context::from_waker(&waker::for_task(number)))
            .is_pending()
            .then_some(task)
    });
    TASKS.with_borrow_mut(|tasks| match unfinished {
        Some(Some(task)) => tasks.slots[number as usize].task = Some(task),
        _ => drop(tasks.slots.remove(number as usize)),
    });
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
