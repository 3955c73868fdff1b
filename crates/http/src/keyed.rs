//! What is remembered for each of many keys that strangers choose, in bounded memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Workers rarely meet at one lock, and making room in one part takes little time.
const PARTS: usize = 64;
/// Keys don't spread evenly over parts that are smaller.
const SMALLEST_PART: usize = 64;

/// Shared by all workers.
pub(crate) struct Keyed<T> {
    expire: Option<Duration>,
    keys_in_a_part: usize,
    hasher: RandomState,
    parts: Box<[Mutex<Part<T>>]>,
}

/// Each entry with the time of its last change.
type Part<T> = HashMap<Key, (T, Instant)>;

/// A secret hash, so a key takes the same room however long it is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key(u64);

pub(crate) trait Entry: Default {
    /// Whether it must not be forgotten. Something else has to bound how many are.
    fn is_in_use(&self) -> bool {
        false
    }
}

impl<T: Entry> Keyed<T> {
    pub(crate) fn new(expire: Option<Duration>, max_keys: u32) -> Self {
        Self {
            expire,
            keys_in_a_part: (max_keys as usize).div_ceil(PARTS).max(SMALLEST_PART),
            hasher: RandomState::new(),
            parts: (0..PARTS).map(|_| Mutex::default()).collect(),
        }
    }

    pub(crate) fn key(&self, value: impl Hash) -> Key {
        Key(self.hasher.hash_one(value))
    }

    pub(crate) fn read<R>(&self, key: Key, now: Instant, read: impl FnOnce(&T) -> R) -> Option<R> {
        self.part(key).get(&key).filter(|it| self.is_alive(it, now)).map(|(entry, _)| read(entry))
    }

    /// Begins the entry if there is none, and puts off its expiry.
    pub(crate) fn change<R>(&self, key: Key, now: Instant, change: impl FnOnce(&mut T) -> R) -> R {
        let mut part = self.part(key);
        if part.len() >= self.keys_in_a_part && !part.contains_key(&key) {
            make_room(&mut part);
        }
        let known = part.entry(key).or_insert_with(|| (T::default(), now));
        if !self.is_alive(known, now) {
            known.0 = T::default();
        }
        known.1 = now;
        change(&mut known.0)
    }

    fn is_alive(&self, (entry, changed): &(T, Instant), now: Instant) -> bool {
        let age = now.saturating_duration_since(*changed);
        entry.is_in_use() || self.expire.is_none_or(|expire| age < expire)
    }

    fn part(&self, key: Key) -> MutexGuard<'_, Part<T>> {
        self.parts[key.0 as usize % PARTS].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Forgets the quarter that has not changed for longest.
fn make_room<T: Entry>(part: &mut Part<T>) {
    let idle = part.values().filter(|(entry, _)| !entry.is_in_use());
    let mut times: Vec<_> = idle.map(|(_, changed)| *changed).collect();
    let quarter = times.len() / 4;
    if !times.is_empty() {
        let newest = *times.select_nth_unstable(quarter).1;
        part.retain(|_, (entry, changed)| entry.is_in_use() || *changed > newest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Entry for bool {
        fn is_in_use(&self) -> bool {
            *self
        }
    }

    #[test]
    fn neither_a_crowd_nor_time_removes_what_is_in_use() {
        let (keyed, start) = (Keyed::new(Some(Duration::from_secs(1)), 1), Instant::now());
        keyed.change(keyed.key("held"), start, |it| *it = true);
        for number in 0..20_000 {
            keyed.change(keyed.key(number), start + Duration::from_micros(number), |_| {});
        }
        assert!(keyed.parts.iter().all(|part| part.lock().unwrap().len() <= SMALLEST_PART));
        let (last, later) = (keyed.key(19_999u64), start + Duration::from_secs(2));
        assert_eq!(keyed.read(last, start, |it| *it), Some(false));
        assert_eq!(keyed.read(last, later, |it| *it), None);
        assert_eq!(keyed.read(keyed.key("held"), later, |it| *it), Some(true));
    }
}
