//! A rate limit for each source, by the generic cell rate algorithm.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use stillwell_config::policy::RateLimit;

/// Workers rarely meet at one lock, and making room in one part takes little time.
const PARTS: usize = 64;
/// Seven eighths of a power of two, which is what a `HashMap` holds without doubling.
const SOURCES_IN_A_PART: usize = 1792;

/// Shared by all workers, so that the count is exact.
pub(super) struct Limiter {
    limit: RateLimit,
    epoch: Instant,
    hasher: RandomState,
    ledgers: Box<[Mutex<Ledger>]>,
}

impl Limiter {
    fn new(limit: RateLimit) -> Self {
        let ledgers = (0..PARTS).map(|_| Mutex::default()).collect();
        Self { limit, epoch: Instant::now(), hasher: RandomState::new(), ledgers }
    }

    /// Uses up one of `source`'s turns, or tells how long it is until there is one.
    pub(super) fn take(&self, source: Option<IpAddr>, now: Instant) -> Result<(), Duration> {
        let source = Source::of(source);
        let ledger = &self.ledgers[self.hasher.hash_one(source) as usize % PARTS];
        let mut ledger = ledger.lock().unwrap_or_else(PoisonError::into_inner);
        ledger.take(&self.limit, source, now.saturating_duration_since(self.epoch))
    }
}

/// The limiters of the rules that a reload replaces, each with its rule's condition.
pub(super) struct Legacy<'a, C>(Vec<(&'a C, &'a Arc<Limiter>)>);

impl<'a, C: PartialEq> Legacy<'a, C> {
    pub(super) fn of(rules: impl Iterator<Item = (&'a C, &'a Option<Arc<Limiter>>)>) -> Self {
        Self(rules.filter_map(|(when, limiter)| Some((when, limiter.as_ref()?))).collect())
    }

    /// One that has counted the same requests against the same limit, or else a new one.
    pub(super) fn limiter(&mut self, when: &C, limit: RateLimit) -> Arc<Limiter> {
        match self.0.iter().position(|(known, it)| *known == when && it.limit == limit) {
            Some(index) => Arc::clone(self.0.remove(index).1),
            None => Arc::new(Limiter::new(limit)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    /// All clients of a Unix socket.
    Unknown,
    V4(u32),
    /// A /64, since one subscriber has all of its addresses.
    V6(u64),
}

impl Source {
    fn of(address: Option<IpAddr>) -> Self {
        match address.map(|address| address.to_canonical()) {
            None => Self::Unknown,
            Some(IpAddr::V4(address)) => Self::V4(address.to_bits()),
            Some(IpAddr::V6(address)) => Self::V6((address.to_bits() >> 64) as u64),
        }
    }
}

/// Its unit of time is a nanosecond divided by the limit's count, so that nothing is rounded.
#[derive(Default)]
struct Ledger {
    /// When each source will have all of its turns again, and can be forgotten.
    paid_off: HashMap<Source, u128>,
    /// Workers read the clock before they get here, and may arrive in another order.
    latest: u128,
}

impl Ledger {
    fn take(&mut self, limit: &RateLimit, source: Source, now: Duration) -> Result<(), Duration> {
        let (scale, turn) = (u128::from(limit.count), limit.per.as_nanos());
        self.latest = self.latest.max(now.as_nanos() * scale);
        let known = self.paid_off.get(&source).copied();
        let paid_off = known.unwrap_or(0).max(self.latest) + turn;
        let credit = self.latest + turn * u128::from(limit.burst.unwrap_or(limit.count));
        if paid_off > credit {
            return Err(Duration::from_nanos((paid_off - credit).div_ceil(scale) as u64));
        }
        if known.is_none() && self.paid_off.len() == SOURCES_IN_A_PART {
            self.make_room();
        }
        self.paid_off.insert(source, paid_off);
        Ok(())
    }

    /// Forgets the quarter that owes least, so a crowd of newcomers can't clear a heavy user's name.
    fn make_room(&mut self) {
        let mut debts: Vec<_> = self.paid_off.drain().collect();
        let (_, _, kept) = debts.select_nth_unstable_by_key(SOURCES_IN_A_PART / 4, |debt| debt.1);
        self.paid_off.extend(kept.iter().filter(|(_, paid_off)| *paid_off > self.latest).copied());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THREE_A_SECOND: RateLimit =
        RateLimit { count: 3, per: Duration::from_secs(1), burst: None };

    fn passed(ledger: &mut Ledger, limit: &RateLimit, milliseconds: u64) -> usize {
        let now = Duration::from_millis(milliseconds);
        (0..10).filter(|_| ledger.take(limit, Source::Unknown, now).is_ok()).count()
    }

    #[test]
    fn turns_come_back_evenly_and_are_saved_up_to_the_burst() {
        let mut ledger = Ledger::default();
        let counts = [0, 333, 334, 1000, 60_000].map(|at| passed(&mut ledger, &THREE_A_SECOND, at));
        assert_eq!(counts, [3, 0, 1, 2, 3]);
        assert_eq!(passed(&mut ledger, &RateLimit { burst: Some(7), ..THREE_A_SECOND }, 90_000), 7);
    }

    #[test]
    fn the_wait_that_is_told_is_just_long_enough() {
        let mut ledger = Ledger::default();
        passed(&mut ledger, &THREE_A_SECOND, 0);
        let mut take = |at| ledger.take(&THREE_A_SECOND, Source::Unknown, at);
        let wait = take(Duration::ZERO).unwrap_err();
        assert!(take(wait - Duration::from_nanos(1)).is_err());
        assert!(take(wait).is_ok());
    }

    #[test]
    fn a_crowd_neither_fills_memory_nor_frees_a_heavy_user() {
        let mut ledger = Ledger::default();
        passed(&mut ledger, &THREE_A_SECOND, 0);
        for source in (0..20_000).map(Source::V4) {
            assert!(ledger.take(&THREE_A_SECOND, source, Duration::ZERO).is_ok());
        }
        assert!(ledger.paid_off.capacity() <= SOURCES_IN_A_PART);
        assert_eq!(passed(&mut ledger, &THREE_A_SECOND, 0), 0);
    }
}
