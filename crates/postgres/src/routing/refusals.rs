//! The errors of a standby that the primary would not give, and the reads that have met them.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use strum::{IntoStaticStr, VariantArray};

use crate::lock;

/// At this many, the one that would expire first makes room.
const LIMIT: usize = 1024;

/// The `reason` label of `stillwell_postgres_reruns_total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Rerun {
    /// It writes, or does something else that only a primary can.
    Write,
    /// It stood in the way of replay.
    Conflict,
    /// The standby's schema may be older than the primary's.
    Schema,
    /// The standby has gone.
    Lost,
}

impl Rerun {
    /// From the fields of an error. Messages may be in any language, so they are no guide.
    pub(crate) fn of(sqlstate: &[u8], routine: &[u8]) -> Option<Self> {
        match sqlstate {
            b"0A000" if routine == b"RevalidateCachedQuery" => Some(Self::Schema),
            b"25006" | b"0A000" | b"55000" => Some(Self::Write),
            b"40001" | b"40P01" => Some(Self::Conflict),
            b"3F000" | b"42P01" | b"42703" | b"42704" | b"42883" => Some(Self::Schema),
            _ => None,
        }
    }

    /// A conflict may have been one lock's doing, and must not keep a frequent read off standbys.
    fn memory(self) -> Option<Duration> {
        match self {
            Self::Write => Some(Duration::from_mins(10)),
            Self::Conflict => Some(Duration::from_secs(10)),
            Self::Schema | Self::Lost => None,
        }
    }
}

/// By the fingerprints of their texts.
#[derive(Default)]
pub(crate) struct Refusals {
    /// Spares reads the fingerprint and the lock.
    has_any: AtomicBool,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    until: HashMap<u64, (Instant, Rerun)>,
    last_expiry: Option<Instant>,
}

impl Refusals {
    pub(crate) fn remember(&self, fingerprint: u64, rerun: Rerun, now: Instant) {
        let Some(expiry) = rerun.memory().map(|memory| now + memory) else { return };
        let Known { until, last_expiry } = &mut *lock(&self.known);
        if until.len() >= LIMIT {
            let first = until.iter().min_by_key(|(_, (expiry, _))| expiry).map(|(&key, _)| key);
            first.and_then(|key| until.remove(&key));
        }
        until.insert(fingerprint, (expiry, rerun));
        *last_expiry = Some(expiry).max(*last_expiry);
        self.has_any.store(true, Ordering::Relaxed);
    }

    pub(crate) fn recall(&self, fingerprint: impl FnOnce() -> u64, now: Instant) -> Option<Rerun> {
        if !self.has_any.load(Ordering::Relaxed) {
            return None;
        }
        let (fingerprint, mut known) = (fingerprint(), lock(&self.known));
        if known.last_expiry <= Some(now) {
            *known = Known::default();
            self.has_any.store(false, Ordering::Relaxed);
        }
        known.until.get(&fingerprint).filter(|(expiry, _)| now < *expiry).map(|&(_, rerun)| rerun)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_remembered_for_longer_than_a_conflict_and_a_missing_table_not_at_all() {
        let (refusals, start) = (Refusals::default(), Instant::now());
        let reruns = [Rerun::Write, Rerun::Conflict, Rerun::Schema];
        reruns.into_iter().for_each(|rerun| refusals.remember(rerun as u64, rerun, start));
        let known = |seconds| {
            let now = start + Duration::from_secs(seconds);
            reruns.map(|rerun| refusals.recall(|| rerun as u64, now) == Some(rerun))
        };
        assert_eq!(
            [9, 10, 600].map(known),
            [[true, true, false], [true, false, false], [false; 3]]
        );
        assert_eq!(refusals.recall(|| unreachable!("nothing is remembered"), start), None);
    }

    #[test]
    fn the_memory_is_bounded() {
        let (refusals, start) = (Refusals::default(), Instant::now());
        for key in 0..=LIMIT as u64 {
            refusals.remember(key, Rerun::Write, start + Duration::from_micros(key));
        }
        assert_eq!([0, 1].map(|key| refusals.recall(|| key, start)), [None, Some(Rerun::Write)]);
    }
}
