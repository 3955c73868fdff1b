//! Sharing reads among standbys, by weight and by load.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::cluster::Standby;
use crate::server::BySlot;

/// 2³² over the golden ratio. Its multiples fill a range evenly, however few of them are taken.
const GOLDEN: u32 = 0x9e37_79b9;

/// A move costs a reading of every server, so a backend's clients share a ration of them.
const MOVE_EVERY: Duration = Duration::from_millis(10);
const MOVES_AT_ONCE: u32 = 256;

pub(crate) struct Spread {
    draws: AtomicU32,
    /// Apart from `draws`, which would otherwise be uneven for the reads that a lot leaves over.
    lots: AtomicU32,
    /// For each server, the requests that it is running or that wait for it.
    loads: BySlot<AtomicU32>,
    began: Instant,
    /// When the ration will be whole again, in microseconds from `began`.
    whole_at: AtomicU64,
}

/// Counts one request against a server, until it is dropped.
pub(crate) struct Load<'a>(&'a AtomicU32);

impl Spread {
    pub(super) fn new() -> Self {
        Self {
            draws: AtomicU32::new(0),
            lots: AtomicU32::new(0),
            loads: BySlot::default(),
            began: Instant::now(),
            whole_at: AtomicU64::new(0),
        }
    }

    /// Draws by weight, and then takes another if that would still be no busier for its weight.
    pub(super) fn pick<'s>(
        &self,
        standbys: impl Iterator<Item = &'s Standby> + Clone,
    ) -> Option<&'s Standby> {
        if standbys.clone().nth(1).is_none() {
            return standbys.last();
        }
        let total: u64 = standbys.clone().map(|standby| u64::from(standby.weight)).sum();
        let draw = self.draws.fetch_add(GOLDEN, Ordering::Relaxed);
        let (point, mut passed) = ((u64::from(draw) * total) >> 32, 0);
        let drawn = standbys.clone().find(|standby| {
            passed += u64::from(standby.weight);
            point < passed
        })?;
        let busyness = |standby: &Standby, more: u32| {
            let load = self.loads.get(standby.server).load(Ordering::Relaxed) + more;
            f64::from(load) / f64::from(standby.weight)
        };
        let idlest = standbys.min_by(|a, b| busyness(a, 1).total_cmp(&busyness(b, 1)))?;
        Some(if busyness(idlest, 1) <= busyness(drawn, 0) { idlest } else { drawn })
    }

    /// For a [`super::Lot`]: always the same for one `client`, and else a new one.
    pub(crate) fn draw_lot(&self, client: Option<u64>) -> u32 {
        match client {
            Some(id) => (id as u32).wrapping_mul(GOLDEN),
            None => self.lots.fetch_add(GOLDEN, Ordering::Relaxed),
        }
    }

    pub(crate) fn load(&self, server: usize) -> Load<'_> {
        let load = self.loads.get(server);
        load.fetch_add(1, Ordering::Relaxed);
        Load(load)
    }

    /// Takes one move from the ration, if it has any left.
    pub(super) fn allows_move(&self, now: Instant) -> bool {
        let micros = |length: Duration| length.as_micros() as u64;
        let now = micros(now.saturating_duration_since(self.began));
        let spend = |whole_at: u64| {
            let later = whole_at.max(now) + micros(MOVE_EVERY);
            (later <= now + micros(MOVE_EVERY * MOVES_AT_ONCE)).then_some(later)
        };
        self.whole_at.fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend).is_ok()
    }
}

impl Drop for Load<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::cluster::Term;

    pub(in crate::routing) fn standby(server: usize, weight: u32, has_replayed: u64) -> Standby {
        Standby { server, term: Term(server as u64), weight, has_replayed, delay: Duration::ZERO }
    }

    /// In tenths of a hundred picks, to the nearest.
    fn shares(spread: &Spread, standbys: &[Standby]) -> [usize; 2] {
        let mut picks = [0; 2];
        (0..100).for_each(|_| picks[spread.pick(standbys.iter()).unwrap().server] += 1);
        picks.map(|count| (count + 5) / 10)
    }

    #[test]
    fn idle_standbys_get_reads_by_weight() {
        let standbys = [standby(0, 4, 0), standby(1, 1, 0)];
        assert_eq!(shares(&Spread::new(), &standbys), [8, 2]);
    }

    #[test]
    fn a_standby_that_is_busy_for_its_weight_is_passed_over() {
        let (spread, standbys) = (Spread::new(), [standby(0, 4, 0), standby(1, 1, 0)]);
        let mut loads = Vec::from([0; 4].map(|server| spread.load(server)));
        assert_eq!(shares(&spread, &standbys), [0, 10]);
        loads.pop();
        assert_eq!(shares(&spread, &standbys), [8, 2]);
    }

    #[test]
    fn moves_come_in_a_burst_and_then_at_a_steady_rate() {
        let spread = Spread::new();
        let moves = |at| (0..1000).filter(|_| spread.allows_move(spread.began + at)).count();
        assert_eq!(moves(Duration::ZERO), MOVES_AT_ONCE as usize);
        assert_eq!(moves(MOVE_EVERY * 3), 3);
    }
}
