//! How much a task may do before the others get their turn.

use std::cell::Cell;
use std::future::poll_fn;
use std::mem;
use std::task::{Context, Poll};

use super::waker;

/// Reads that one task may make before the others get their turn.
const READS_PER_POLL: u8 = 32;
/// So many bytes cost as much as one more read: at worst each few of them are a message.
pub(crate) const BYTES_PER_READ: usize = 4096;

thread_local! {
    static READS_LEFT: Cell<u8> = const { Cell::new(0) };
    static HAS_YIELDED: Cell<bool> = const { Cell::new(false) };
}

/// Before each poll.
#[inline]
pub(super) fn renew() {
    READS_LEFT.set(READS_PER_POLL);
}

/// Whether a task has given way since the last call.
#[inline]
pub(super) fn take_yielded() -> bool {
    HAS_YIELDED.replace(false)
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
