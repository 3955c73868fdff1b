//! Keeping a panic from reaching what the work at fault has no part in.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;

/// `None` if `work` has panicked, which the panic hook has reported.
#[inline]
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// [`contain`] for a future, on any executor.
pub async fn survive<F: Future>(future: F) -> Option<F::Output> {
    let mut future = pin!(future);
    poll_fn(|context| {
        contain(|| future.as_mut().poll(context).map(Some)).unwrap_or(Poll::Ready(None))
    })
    .await
}
