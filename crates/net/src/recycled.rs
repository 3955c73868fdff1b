//! Futures boxed in memory that the thread has used before.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::ptr::{self, NonNull};
use std::task::{Context, Poll};

use crate::event_loop::note_block;
use crate::stock::Stock;

#[repr(align(64))]
struct Line {
    _bytes: [u8; 64],
}

type Block = Box<[MaybeUninit<Line>]>;

/// Class `n` holds blocks of 2ⁿ lines, so the largest future is 128 KiB.
const CLASSES: usize = 12;

thread_local! {
    static BLOCKS: RefCell<[Stock<Block>; CLASSES]> = const { RefCell::new([const { Stock::new() }; CLASSES]) };
}

/// Moves `future` out of its task, like `Box::pin`, but allocates nothing on a warm thread.
///
/// A task is as large as the largest future that it awaits. Awaiting a request's state through
/// this keeps the task of an idle client small.
#[inline]
pub fn recycled<F: Future>(future: F) -> Recycled<F> {
    const { assert!(align_of::<F>() <= align_of::<Line>() && Recycled::<F>::CLASS < CLASSES) };
    let spare = BLOCKS.with_borrow_mut(|stocks| stocks[Recycled::<F>::CLASS].take());
    let block = spare.unwrap_or_else(|| Box::new_uninit_slice(Recycled::<F>::LINES));
    let place = NonNull::from(Box::leak(block)).cast::<F>();
    // SAFETY: the block is ours alone, and its class makes it large and aligned enough for an `F`.
    unsafe { place.write(future) };
    Recycled { future: place, owns: PhantomData }
}

/// See [`recycled`].
#[must_use = "futures do nothing unless awaited"]
pub struct Recycled<F> {
    future: NonNull<F>,
    owns: PhantomData<F>,
}

impl<F> Recycled<F> {
    const LINES: usize = size_of::<F>().div_ceil(size_of::<Line>()).next_power_of_two();
    const CLASS: usize = Self::LINES.ilog2() as usize;
}

impl<F: Future> Future for Recycled<F> {
    type Output = F::Output;

    #[inline(never)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: the future is initialised, only we point to it, and it is dropped where it is.
        let outcome = unsafe { Pin::new_unchecked(self.future.as_mut()) }.poll(context);
        if outcome.is_pending() {
            note_block(self.future.as_ptr().cast());
        }
        outcome
    }
}

/// The future is pinned in its block, wherever the pointer moves.
impl<F> Unpin for Recycled<F> {}

impl<F> Drop for Recycled<F> {
    fn drop(&mut self) {
        // SAFETY: the future is initialised, and is never used again.
        unsafe { self.future.drop_in_place() };
        let lines = ptr::slice_from_raw_parts_mut(self.future.as_ptr().cast(), Self::LINES);
        // SAFETY: these are the address and length of the box that `recycled` leaked.
        let block: Block = unsafe { Box::from_raw(lines) };
        let _ = BLOCKS.try_with(|stocks| stocks.borrow_mut()[Self::CLASS].give(block));
    }
}

pub(crate) fn trim() {
    BLOCKS.with_borrow_mut(|stocks| stocks.iter_mut().for_each(Stock::trim));
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    async fn sum(bytes: [u8; 3000]) -> usize {
        crate::yield_now().await;
        bytes.iter().map(|&byte| usize::from(byte)).sum()
    }

    #[test]
    fn the_next_future_runs_in_the_memory_of_the_last() {
        let first = recycled(sum([1; 3000]));
        let memory = first.future;
        assert_eq!(crate::block_on(first).unwrap(), 3000);
        let second = recycled(sum([2; 3000]));
        assert_eq!(second.future, memory);
        assert_eq!(crate::block_on(second).unwrap(), 6000);
    }

    #[test]
    fn an_unfinished_future_drops_what_it_holds() {
        let held = Rc::new(());
        let copy = Rc::clone(&held);
        let future = recycled(async move { drop(copy) });
        assert_eq!(Rc::strong_count(&held), 2);
        drop(future);
        assert_eq!(Rc::strong_count(&held), 1);
    }
}
