//! Counts for each key, and the connections and requests that are tracked in them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;
use stillwell_config::policy::{self, Counted, Tallying};

use super::render::Scope;
use crate::keyed::{Entry, Key, Keyed};

pub(super) struct Tally {
    pub(super) config: policy::Tally,
    counts: Keyed<Count>,
}

/// A rate is the count of this period, and the share of the last that a sliding period still covers.
#[derive(Clone, Copy, Default)]
struct Count {
    now: u32,
    before: u32,
    /// `None` for a total.
    period_start: Option<Instant>,
    /// The connections and requests that are tracked under its key.
    open: u32,
}

impl Entry for Count {
    fn is_in_use(&self) -> bool {
        self.open > 0
    }
}

impl Tally {
    pub(super) fn new(config: policy::Tally) -> Self {
        Self { config, counts: Keyed::new(config.expire, config.max_keys) }
    }

    pub(super) fn read(&self, key: &[u8], now: Instant) -> u32 {
        let count = self.counts.read(self.counts.key(key), now, |count| *count);
        count.map_or(0, |count| self.value(count, now))
    }

    /// Gives what it then has for `key`.
    pub(super) fn mark(&self, key: &[u8], now: Instant) -> u32 {
        self.value(self.add(self.counts.key(key), now), now)
    }

    /// Gives what it had for `key`.
    pub(super) fn unmark(&self, key: &[u8], now: Instant) -> u32 {
        let clear = |count: &mut Count| {
            std::mem::replace(count, Count { open: count.open, ..Count::default() })
        };
        self.value(self.counts.change(self.counts.key(key), now, clear), now)
    }

    fn add(&self, key: Key, now: Instant) -> Count {
        self.counts.change(key, now, |count| {
            if let Some(period) = self.config.per {
                count.advance(period, now);
            }
            count.now = count.now.saturating_add(1);
            *count
        })
    }

    fn value(&self, mut count: Count, now: Instant) -> u32 {
        match self.config.per {
            _ if self.config.of == Counted::Open => count.open,
            None => count.now,
            Some(period) => {
                let left = period.saturating_sub(count.advance(period, now));
                let share = u128::from(count.before) * left.as_nanos() / period.as_nanos().max(1);
                count.now.saturating_add(share as u32)
            }
        }
    }
}

impl Count {
    /// Moves to the period that `now` is in, and tells how much of that has passed.
    fn advance(&mut self, period: Duration, now: Instant) -> Duration {
        let start = self.period_start.get_or_insert(now);
        let passed = now.saturating_duration_since(*start);
        if passed >= period * 2 {
            (*start, self.before, self.now) = (now, 0, 0);
        } else if passed >= period {
            (*start, self.before, self.now) = (*start + period, self.now, 0);
        }
        now.saturating_duration_since(*start)
    }
}

/// Where one connection or request is tracked, until this is dropped.
#[derive(Default)]
pub(super) struct Tracks(SmallVec<[(Arc<Tally>, Key); 3]>);

impl Tracks {
    /// A key that is not known is not counted.
    pub(super) fn follow(&mut self, tallying: &Tallying, scope: &Scope<'_>) {
        let commons = &scope.facts.visitor.venue.commons;
        let find = |(name, key): &(String, _)| {
            let tally = commons.tally(name)?;
            let key = tally.counts.key(&scope.last(key)?[..]);
            Some((tally, key))
        };
        for (tally, key) in tallying.track.iter().filter_map(find) {
            let now = Instant::now();
            if self.0.iter().any(|it| Arc::ptr_eq(&it.0, &tally) && it.1 == key) {
                continue;
            }
            tally.counts.change(key, now, |count| count.open += 1);
            let is_request = scope.facts.request.is_some();
            if tally.config.of == Counted::Arrivals
                || tally.config.of == Counted::Requests && is_request
            {
                tally.add(key, now);
            }
            self.0.push((tally, key));
        }
        for (tally, key) in tallying.mark.iter().filter_map(find) {
            tally.add(key, Instant::now());
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn count(&self, what: Counted) {
        for (tally, key) in self.0.iter().filter(|(tally, _)| tally.config.of == what) {
            tally.add(*key, Instant::now());
        }
    }
}

impl Drop for Tracks {
    fn drop(&mut self) {
        for (tally, key) in &self.0 {
            tally.counts.change(*key, Instant::now(), |it| it.open = it.open.saturating_sub(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_fades_over_the_period_after_its_own() {
        let per = Some(Duration::from_secs(10));
        let (tally, start) = (Tally::new(policy::Tally { per, ..<_>::default() }), Instant::now());
        assert_eq!((0..10).map(|_| tally.mark(b"a", start)).max(), Some(10));
        let rates = [9, 10, 13, 19, 20].map(|it| tally.read(b"a", start + Duration::from_secs(it)));
        assert_eq!(rates, [10, 10, 7, 1, 0]);
        assert_eq!(tally.read(b"b", start), 0);
    }
}
