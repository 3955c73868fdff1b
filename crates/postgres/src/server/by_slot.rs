//! A table that grows with a backend's servers, and is read without a lock.

use std::sync::OnceLock;

const CHUNK: usize = 4;

/// Has a value for every slot, which is the default until it is changed.
#[derive(Default)]
#[repr(C)]
pub(crate) struct BySlot<T> {
    first: [T; CHUNK],
    rest: OnceLock<Box<Self>>,
}

impl<T: Default> BySlot<T> {
    #[inline]
    pub(crate) fn get(&self, slot: usize) -> &T {
        self.first.get(slot).unwrap_or_else(|| self.beyond(slot))
    }

    #[inline(never)]
    fn beyond(&self, slot: usize) -> &T {
        let chunk = (0..slot / CHUNK).fold(self, |chunk, _| chunk.rest.get_or_init(Box::default));
        &chunk.first[slot % CHUNK]
    }

    /// In the order of the slots, at least as far as any has been asked for.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        let chunks = std::iter::successors(Some(self), |chunk| chunk.rest.get().map(|it| &**it));
        chunks.flat_map(|chunk| &chunk.first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_in_its_slot_as_the_table_grows() {
        let table = BySlot::<OnceLock<usize>>::default();
        for slot in [3, 13, 4, 0] {
            assert_eq!(table.get(slot).set(slot), Ok(()));
        }
        let set: Vec<_> =
            table.iter().enumerate().filter_map(|(at, it)| Some((at, *it.get()?))).collect();
        assert_eq!(set, [(0, 0), (3, 3), (4, 4), (13, 13)]);
    }
}
