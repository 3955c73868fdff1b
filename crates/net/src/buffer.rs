//! A byte queue that holds memory only while it holds bytes.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::os::fd::OwnedFd;
use std::task::{Poll, ready};
use std::{fmt, mem};

use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags};

use crate::stock::Stock;

/// Enough for a typical head or query.
const SMALL: usize = 1024;
const LARGE: usize = Buffer::BLOCK;
/// A read is offered at least this much room, so that bulk data never trickles.
const LEAST_READ: usize = 4096;

thread_local! {
    /// The small ones, and the large.
    static BLOCKS: RefCell<[Stock<Vec<u8>>; 2]> = const { RefCell::new([Stock::new(), Stock::new()]) };
}

/// Bytes on their way from one socket to another.
///
/// Memory is borrowed from a per-thread stock when the first byte arrives, and goes back when the
/// last is consumed. A buffer grows as far as it is filled: bounding it is its owner's job.
#[derive(Default)]
pub struct Buffer {
    block: Vec<u8>,
    start: usize,
}

impl Buffer {
    /// What one read of an empty buffer takes at most. Holding more than this allocates.
    pub const BLOCK: usize = 32 * 1024;

    pub const fn new() -> Self {
        Self { block: Vec::new(), start: 0 }
    }

    #[inline]
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        if self.room() < bytes.len() {
            self.make_room(bytes.len());
        }
        self.block.extend_from_slice(bytes);
    }

    #[inline]
    pub fn push(&mut self, byte: u8) {
        self.extend_from_slice(&[byte]);
    }

    /// Moves all of `other` to the end of this buffer, without a copy if this one is empty.
    #[inline]
    pub fn append(&mut self, other: &mut Self) {
        if self.block.capacity() == 0 {
            mem::swap(self, other);
        } else {
            self.extend_from_slice(other);
        }
        other.clear();
    }

    /// Drops the first `count` bytes, or all if there are fewer.
    #[inline]
    pub fn consume(&mut self, count: usize) {
        if count < self.len() {
            self.start += count;
        } else {
            self.clear();
        }
    }

    /// Consumes what `write` takes; ready once nothing is left.
    #[inline]
    pub fn poll_drain<E>(
        &mut self,
        mut write: impl FnMut(&[u8]) -> Poll<Result<usize, E>>,
    ) -> Poll<Result<(), E>> {
        while !self.is_empty() {
            let written = ready!(write(self))?;
            self.consume(written);
        }
        Poll::Ready(Ok(()))
    }

    /// Keeps only the first `length` bytes.
    pub fn truncate(&mut self, length: usize) {
        if length == 0 {
            self.clear();
        } else {
            self.block.truncate(self.start.saturating_add(length));
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        if self.block.capacity() != 0 {
            self.start = 0;
            give_back(mem::take(&mut self.block));
        }
    }

    /// Moves a few bytes out of a large block. Worth calling before a wait that may be long.
    pub fn compact(&mut self) {
        if self.len() <= SMALL && self.block.capacity() > SMALL {
            let mut small = Self::new();
            small.extend_from_slice(self);
            *self = small;
        }
    }

    /// Appends what one `recv` gives. Tells how much that was, and whether there was room for more.
    #[inline]
    pub(crate) fn receive(&mut self, socket: &OwnedFd) -> Result<(usize, bool), Errno> {
        self.fill(|block| {
            let room = block.capacity() - block.len();
            let (count, _) = net::recv(socket, spare_capacity(block), RecvFlags::empty())?;
            Ok((count, count < room))
        })
    }

    /// Lets `read` append to the block, which has spare capacity.
    #[inline]
    fn fill<T>(&mut self, read: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        if self.room() < LEAST_READ {
            self.make_room(LEAST_READ);
        }
        let result = read(&mut self.block);
        if self.is_empty() {
            self.clear();
        }
        result
    }

    #[inline]
    fn room(&self) -> usize {
        self.block.capacity() - self.block.len()
    }

    #[inline(never)]
    fn make_room(&mut self, extra: usize) {
        if self.block.capacity() == 0 { self.block = borrow(extra) } else { self.grow(extra) }
    }

    #[inline(never)]
    fn grow(&mut self, extra: usize) {
        let needed = self.len() + extra;
        // Sliding down only when that frees as much as it copies keeps appends amortised.
        let worth_sliding = self.block.capacity() <= LARGE || self.start >= self.len();
        if needed <= self.block.capacity() && worth_sliding {
            self.block.drain(..self.start);
        } else {
            let mut block =
                borrow(if needed > LARGE { needed.max(2 * self.len()) } else { needed });
            block.extend_from_slice(self);
            give_back(mem::replace(&mut self.block, block));
        }
        self.start = 0;
    }
}

#[inline(always)]
fn borrow(size: usize) -> Vec<u8> {
    if size > LARGE {
        return Vec::with_capacity(size);
    }
    let is_large = size > SMALL;
    let spare = BLOCKS.try_with(|stocks| stocks.borrow_mut()[usize::from(is_large)].take());
    spare.ok().flatten().unwrap_or_else(|| Vec::with_capacity(if is_large { LARGE } else { SMALL }))
}

fn give_back(mut block: Vec<u8>) {
    if let size @ (SMALL | LARGE) = block.capacity() {
        block.clear();
        // A thread that is ending has no stock, and the block is simply freed.
        let _ = BLOCKS.try_with(|it| it.borrow_mut()[usize::from(size == LARGE)].give(block));
    }
}

pub(crate) fn trim() {
    BLOCKS.with_borrow_mut(|stocks| stocks.iter_mut().for_each(Stock::trim));
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.block[self.start..]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.block[self.start..]
    }
}

impl From<&[u8]> for Buffer {
    fn from(bytes: &[u8]) -> Self {
        let mut buffer = Self::new();
        buffer.extend_from_slice(bytes);
        buffer
    }
}

impl fmt::Write for Buffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

/// Shows only the length: the bytes may hold a password.
impl fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Buffer({} bytes)", self.len())
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        self.clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_emptied_buffer_hands_its_memory_to_the_next() {
        let mut first = Buffer::from(&b"hello"[..]);
        let memory = first.as_ptr();
        first.consume(5);
        assert_eq!(first.block.capacity(), 0);
        assert_eq!(Buffer::from(&b"again"[..]).as_ptr(), memory);
    }

    #[test]
    fn a_read_that_brings_nothing_keeps_no_memory() {
        let mut buffer = Buffer::new();
        buffer.fill(|block| assert_eq!(block.capacity(), LARGE));
        assert_eq!(buffer.block.capacity(), 0);
    }

    #[test]
    fn streaming_through_a_buffer_that_is_never_empty_does_not_grow_it() {
        let mut buffer = Buffer::from(&[0; 100][..]);
        for _ in 0..1000 {
            buffer.fill(|block| block.resize(block.capacity(), 0));
            buffer.consume(buffer.len() - 100);
        }
        assert_eq!(buffer.block.capacity(), LARGE);
    }

    proptest! {
        #[test]
        fn behaves_like_a_vector(steps in prop::collection::vec((0..5u8, 0..17u32, any::<u16>()), 0..40)) {
            let (mut buffer, mut model) = (Buffer::new(), Vec::new());
            for (step, scale, size) in steps {
                let size = usize::from(size) >> scale;
                let bytes: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
                match step {
                    0 => (buffer.extend_from_slice(&bytes), model.extend(bytes)),
                    1 => (buffer.append(&mut Buffer::from(&bytes[..])), model.extend(bytes)),
                    2 => (buffer.consume(size), drop(model.drain(..size.min(model.len())))),
                    3 => (buffer.truncate(size), model.truncate(size)),
                    _ => (buffer.compact(), ()),
                };
                prop_assert!(*buffer == *model);
                prop_assert_eq!(buffer.block.capacity() == 0, model.is_empty());
            }
        }
    }
}
