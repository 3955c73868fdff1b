//! The prepared statements that exist on one server connection.
//!
//! A copy has a name of Stillwell's, its slot, and serves every client whose statement has its key.
//! A literal has the name that its client gave it, which only SQL such as EXECUTE needs.

use std::collections::{HashMap, VecDeque};
use std::sync::LazyLock;
use std::time::Instant;

use super::repeats::{Likeness, Sightings};
use crate::sql::Name;

/// Random, so that Stillwell can be a client of Stillwell.
static PREFIX: LazyLock<String> =
    LazyLock::new(|| format!("stillwell_{:06x}_", rand::random_range(0..1 << 24)));
const PREFIX_LENGTH: usize = 17;
const DIGITS: usize = 12;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Slot(u64);

impl Slot {
    /// For Stillwell's own statements, each of which is closed once it has run.
    pub(crate) const ERRAND: Self = Self(0);

    #[inline]
    pub(crate) fn name(self) -> [u8; PREFIX_LENGTH + DIGITS] {
        let mut name = [0; PREFIX_LENGTH + DIGITS];
        let (prefix, digits) = name.split_at_mut(PREFIX_LENGTH);
        prefix.copy_from_slice(PREFIX.as_bytes());
        for (place, digit) in digits.iter_mut().rev().enumerate() {
            *digit = b"0123456789abcdef"[(self.0 >> (4 * place)) as usize & 15];
        }
        name
    }

    /// Whether a client must not use this name.
    #[inline]
    pub(crate) fn is_reserved(name: &[u8]) -> bool {
        name.starts_with(PREFIX.as_bytes())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Literal {
    /// An empty statement, which is enough for DEALLOCATE or for a clash of names.
    Placeholder,
    Real {
        key: u128,
        parsed_at: Instant,
    },
}

struct Copy {
    slot: Slot,
    parsed_at: Instant,
    last_use: u64,
    /// If it stands for an unnamed statement.
    likeness: Option<Box<Likeness>>,
}

#[derive(Default)]
pub(crate) struct Copies {
    /// During a lease, each is a statement of the lease's client.
    pub(crate) literals: HashMap<Name, Literal>,
    /// The server's unnamed statement is the present client's.
    pub(crate) has_unnamed: bool,
    pub(crate) sightings: Sightings,
    by_key: HashMap<u128, Copy>,
    uses: u64,
    slots: u64,
    /// Slots to close. An error makes the server skip a Close, so each stays until it is answered.
    doomed: VecDeque<Slot>,
    /// For how many of those a Close is on its way.
    closing: usize,
}

impl Copies {
    pub(crate) fn new_slot(&mut self) -> Slot {
        self.slots += 1;
        Slot(self.slots)
    }

    #[inline]
    pub(crate) fn find(&mut self, key: u128, not_before: Instant) -> Option<Slot> {
        let copy = self.by_key.get_mut(&key).filter(|copy| copy.parsed_at >= not_before)?;
        self.uses += 1;
        copy.last_use = self.uses;
        Some(copy.slot)
    }

    /// With the time that it was parsed.
    #[inline]
    pub(crate) fn find_likeness(&mut self, key: u128) -> Option<(Slot, Instant, &Likeness)> {
        let copy = self.by_key.get_mut(&key)?;
        self.uses += 1;
        copy.last_use = self.uses;
        Some((copy.slot, copy.parsed_at, copy.likeness.as_deref()?))
    }

    pub(crate) fn set_likeness(&mut self, key: u128, likeness: Likeness) {
        if let Some(copy) = self.by_key.get_mut(&key) {
            copy.likeness = Some(Box::new(likeness));
        }
    }

    pub(crate) fn doom_likenesses(&mut self, is_meant: impl Fn(u128) -> bool) {
        let all = self.by_key.extract_if(|&key, copy| copy.likeness.is_some() && is_meant(key));
        self.doomed.extend(all.map(|(_, copy)| copy.slot));
    }

    /// Replaces an older copy, or else the least recently used if there would be over `limit`.
    pub(crate) fn insert(&mut self, key: u128, slot: Slot, parsed_at: Instant, limit: usize) {
        self.uses += 1;
        let copy = Copy { slot, parsed_at, last_use: self.uses, likeness: None };
        let older = self.by_key.insert(key, copy);
        self.doomed.extend(older.map(|copy| copy.slot));
        if self.by_key.len() > limit.max(1) {
            let oldest = self.by_key.iter().min_by_key(|(_, copy)| copy.last_use);
            let oldest = oldest.map(|(&key, _)| key).and_then(|key| self.by_key.remove(&key));
            self.doomed.extend(oldest.map(|copy| copy.slot));
        }
    }

    pub(crate) fn doom(&mut self, slot: Slot) {
        self.doomed.push_back(slot);
    }

    pub(crate) fn doom_unless(&mut self, mut is_sound: impl FnMut(Slot) -> bool) {
        let unsound = self.by_key.extract_if(|_, copy| !is_sound(copy.slot));
        self.doomed.extend(unsound.map(|(_, copy)| copy.slot));
    }

    /// A slot for which the caller must now send a Close.
    #[inline]
    pub(crate) fn next_to_close(&mut self) -> Option<Slot> {
        let slot = *self.doomed.get(self.closing)?;
        self.closing += 1;
        Some(slot)
    }

    pub(crate) fn note_closed(&mut self, slot: Slot) {
        if let Some(place) = self.doomed.iter().position(|&doomed| doomed == slot) {
            self.doomed.remove(place);
            self.closing = self.closing.saturating_sub(1);
        }
    }

    pub(crate) fn note_error(&mut self) {
        self.closing = 0;
    }

    /// The server has dropped every named statement.
    pub(crate) fn clear(&mut self) {
        *self = Self { slots: self.slots, has_unnamed: self.has_unnamed, ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use std::iter;
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_least_recently_used_is_closed_and_again_if_an_error_may_have_skipped_that() {
        let (mut copies, now) = (Copies::default(), Instant::now());
        let slots = [1, 2, 3].map(|key| {
            copies.find(1, now);
            let slot = copies.new_slot();
            copies.insert(key, slot, now, 2);
            slot
        });
        assert_eq!(iter::from_fn(|| copies.next_to_close()).collect::<Vec<_>>(), [slots[1]]);
        copies.note_error();
        assert_eq!(copies.next_to_close(), Some(slots[1]));
        copies.note_closed(slots[1]);
        copies.note_error();
        assert_eq!((copies.next_to_close(), copies.find(2, now)), (None, None));
        assert_eq!(copies.find(1, now), Some(slots[0]));
        assert_eq!(copies.find(1, now + Duration::from_secs(1)), None);
    }

    #[test]
    fn slots_have_distinct_reserved_names() {
        assert!(Slot(0x1f).name().ends_with(b"_00000000001f"));
        assert!(Slot::is_reserved(&Slot::ERRAND.name()) && !Slot::is_reserved(b"stillwell_1"));
    }
}
