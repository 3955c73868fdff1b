//! Asking for memory before it is needed.
//!
//! A worker that has slept finds little in its caches, and each field of a request's state is then a
//! miss that waits for the one before. Asked for together, the lines cost about as much as one.
#![allow(unsafe_code)]

const LINE: usize = 64;
/// Beyond this, a value's lines are those of its rare paths.
const MOST: usize = 16 * LINE;

/// Starts loading `value` into the cache. Does nothing on processors other than x86-64.
#[inline(always)]
pub fn prefetch<T: ?Sized>(value: &T) {
    prefetch_bytes(std::ptr::from_ref(value).cast(), size_of_val(value).min(MOST));
}

#[inline(always)]
pub(crate) fn prefetch_bytes(start: *const u8, length: usize) {
    // One more, since the value may begin in the middle of a line.
    for line in 0..length / LINE + 1 {
        prefetch_line(start.wrapping_add(line * LINE));
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn prefetch_line(address: *const u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: a prefetch reads nothing and never faults, whatever the address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch_line(_: *const u8) {}
