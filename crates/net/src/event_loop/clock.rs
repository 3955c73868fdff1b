//! The time as a task sees it.

use std::cell::Cell;
use std::time::Instant;

#[derive(Clone, Copy)]
pub(super) enum Clock {
    /// No task is being polled.
    Outside,
    Unread,
    Read(Instant),
}

thread_local! {
    pub(super) static CLOCK: Cell<Clock> = const { Cell::new(Clock::Outside) };
}

/// The time, read at most once in each poll of a task. For the warm path: it can be behind
/// [`Instant::now`], but is never from before the event that woke the task.
#[inline]
pub fn now() -> Instant {
    match CLOCK.get() {
        Clock::Read(now) => now,
        Clock::Outside => Instant::now(),
        Clock::Unread => {
            let now = Instant::now();
            CLOCK.set(Clock::Read(now));
            now
        }
    }
}
