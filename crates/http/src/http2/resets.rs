//! How many streams one client may reset.
//!
//! A reset frees its stream's place at once, so `max_streams` alone would let a client start work on
//! the servers as fast as it can send (CVE-2023-44487).

use std::time::{Duration, Instant};

pub(super) const BURST: u32 = 1000;
const ONE_MORE_EVERY: Duration = Duration::from_millis(10);
/// A stream that has been queued for this long when it is reset doesn't count. It has cost no server
/// anything, and `max_streams` bounds how many such there can be in a second.
pub(super) const QUEUED_LONG: Duration = Duration::from_millis(20);

pub(super) struct Resets {
    allowed: u32,
    counted_until: Instant,
}

impl Resets {
    pub(super) fn new(now: Instant) -> Self {
        Self { allowed: BURST, counted_until: now }
    }

    /// A client that lets streams finish is doing real work, and may cancel as many.
    pub(super) fn note_answer(&mut self) {
        self.allowed = BURST.min(self.allowed + 1);
    }

    /// Tells whether the reset was within bounds.
    pub(super) fn note_reset(&mut self, now: Instant) -> bool {
        let waited = now.saturating_duration_since(self.counted_until);
        let earned = waited.div_duration_f64(ONE_MORE_EVERY).min(BURST.into()) as u32;
        if earned > 0 {
            (self.allowed, self.counted_until) = (BURST.min(self.allowed + earned), now);
        }
        self.allowed.checked_sub(1).map(|left| self.allowed = left).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spend(resets: &mut Resets, now: Instant) -> usize {
        std::iter::repeat(()).take_while(|()| resets.note_reset(now)).count()
    }

    #[test]
    fn resets_are_earned_by_time_and_by_answers_up_to_the_burst() {
        let start = Instant::now();
        let mut resets = Resets::new(start);
        assert_eq!(spend(&mut resets, start), 1000);
        assert_eq!(spend(&mut resets, start + Duration::from_secs(1)), 100);
        (0..7).for_each(|_| resets.note_answer());
        assert_eq!(spend(&mut resets, start + Duration::from_secs(1)), 7);
        assert_eq!(spend(&mut resets, start + Duration::from_hours(24 * 900)), 1000);
    }
}
