//! The readings of one primary's positions, against which standbys are measured.

use std::time::{Duration, Instant};

use super::Round;
use super::sight::{Lsn, Written};

/// Thinning leaves far fewer, even of a year's readings.
const LIMIT: usize = 2048;
/// Readings are kept this many times closer together than they are old.
const PRECISION: u32 = 32;

/// Oldest first. Positions never fall from one reading to the next.
#[derive(Default)]
pub(super) struct History(Vec<Reading>);

#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    /// The last that found these positions.
    pub(super) round: Round,
    /// When that round began.
    pub(super) asked: Instant,
    /// When the first such round was answered.
    pub(super) since: Instant,
    pub(super) written: Written,
}

/// How far a standby is behind what its primary has flushed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Lag {
    pub(super) time: Duration,
    pub(super) bytes: u64,
}

impl History {
    pub(super) fn record(&mut self, mut reading: Reading) {
        // A primary that has crashed writes again where its unflushed WAL was.
        let Written { inserted, flushed } = &mut reading.written;
        self.0.truncate(self.0.partition_point(|old| old.written.inserted <= *inserted));
        *flushed = self.latest().map_or(0, |last| last.written.flushed).max(*flushed);
        match self.0.last_mut() {
            Some(last) if last.written == reading.written => {
                *last = Reading { since: last.since, ..reading };
            }
            _ => self.0.push(reading),
        }
        if self.0.len() > LIMIT {
            self.thin(reading.since);
        }
    }

    /// Without a reading, a standby is credited with its round only a little later.
    fn thin(&mut self, now: Instant) {
        let fresh = self.0.split_off(self.0.len() - LIMIT / 8);
        self.0.dedup_by(|next, kept| {
            next.since.duration_since(kept.since) <= now.duration_since(next.since) / PRECISION
        });
        self.0.extend(fresh);
    }

    pub(super) fn latest(&self) -> Option<&Reading> {
        self.0.last()
    }

    /// The last round that a standby has replayed, or 0.
    pub(super) fn round_at(&self, replayed: Lsn) -> Round {
        let passed = self.0.partition_point(|it| it.written.inserted <= replayed);
        self.0[..passed].last().map_or(0, |reading| reading.round)
    }

    /// Of a standby that had `replayed` so much when it was `asked`.
    pub(super) fn lag(&self, replayed: Lsn, asked: Instant) -> Lag {
        let known = &self.0[..self.0.partition_point(|it| it.since <= asked)];
        let missing = &known[known.partition_point(|it| it.written.flushed <= replayed)..];
        Lag {
            time: missing.first().map_or(Duration::ZERO, |first| asked.duration_since(first.since)),
            bytes: missing.last().map_or(0, |last| last.written.flushed - replayed),
        }
    }

    /// Like the time of [`Self::lag`], but for all that is inserted, which is what clients wait for.
    pub(super) fn delay(&self, replayed: Lsn, asked: Instant) -> Duration {
        let missing = self.0.get(self.0.partition_point(|it| it.written.inserted <= replayed));
        missing.map_or(Duration::ZERO, |first| asked.duration_since(first.since))
    }

    /// Whether a standby has replayed what was flushed at some reading `after` that time.
    pub(super) fn has_caught_up(&self, replayed: Lsn, after: Instant) -> bool {
        let first = self.0.get(self.0.partition_point(|it| it.asked < after));
        first.is_some_and(|reading| reading.written.flushed <= replayed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(start: Instant, round: Round, position: Lsn) -> Reading {
        let at = start + Duration::from_millis(10 * round);
        let written = Written { inserted: position, flushed: position };
        Reading { round, asked: at, since: at, written }
    }

    #[test]
    fn hours_of_readings_stay_few_and_still_tell_the_lag() {
        let (start, mut history) = (Instant::now(), History::default());
        (1..=1_000_000).for_each(|round| history.record(reading(start, round, round * 8)));
        assert!(history.0.len() <= LIMIT);
        let now = history.latest().unwrap().since;
        for behind in [10, 3000, 500_000] {
            let round = 1_000_000 - behind;
            let lag = history.lag(round * 8, now);
            let share = lag.time.as_secs_f64() / (behind as f64 / 100.0);
            assert!((0.85..=1.0).contains(&share), "{behind}: {share}");
            assert_eq!(lag.bytes, behind * 8);
            assert!((round - behind / 8..=round).contains(&history.round_at(round * 8)));
        }
    }

    #[test]
    fn what_a_crash_has_lost_is_not_waited_for() {
        let (start, mut history) = (Instant::now(), History::default());
        for (round, position) in [(1, 100), (2, 300), (3, 200)] {
            history.record(reading(start, round, position));
        }
        assert_eq!([99, 199, 200].map(|replayed| history.round_at(replayed)), [0, 1, 3]);
    }
}
