//! Telling a queue what became of a client that it kept waiting.

use std::ops::Range;
use std::time::{Duration, Instant};

use stillwell_pool::{Overload, Turn};

use super::{Backend, Driver, Key};

/// A client that leaves sooner had not waited for its server, and one that leaves later is more
/// likely to be at the end of a stream.
const PATIENCE: Range<Duration> = Duration::from_millis(20)..Duration::from_mins(1);

/// The long wait before a [lease](super::Lease::take_wait). Dropping it says that the wait did no harm.
pub struct Waited<'a, D: Driver> {
    pub(super) backend: &'a Backend<D>,
    pub(super) key: &'a Key<D>,
    /// Empty once its queue has been told. That of a desk is marked.
    pub(super) turn: Option<Turn>,
    pub(super) served_since: Instant,
}

impl<D: Driver> Waited<'_, D> {
    /// Its client has given up without its answer.
    #[cold]
    pub fn note_given_up(mut self) {
        let (backend, now) = (self.backend, Instant::now());
        let served_for = now.saturating_duration_since(self.served_since);
        if self.turn.take_if(|turn| turn.is_unqueued()).is_some() {
            let is_wasted = PATIENCE.contains(&served_for);
            return backend.stats.overload.add(Overload::WastedUnqueued, is_wasted.into());
        }
        let Some(turn) = self.turn.take_if(|turn| turn.is_wasted_after(served_for)) else { return };
        backend.stats.overload.count(Overload::Wasted);
        match backend.roster().filter(|_| turn.is_marked()) {
            Some(roster) => roster.at_desk(|desk, _| desk.note_wasted(turn, served_for)),
            None => backend.pool.note_wasted(now, self.key, turn, served_for),
        }
    }
}

impl<D: Driver> Drop for Waited<'_, D> {
    #[inline(never)]
    fn drop(&mut self) {
        let Some(turn) = self.turn.filter(|turn| turn.is_trial()) else { return };
        match self.backend.roster().filter(|_| turn.is_marked()) {
            Some(roster) => roster.at_desk(|desk, _| desk.note_unwasted(turn)),
            None => self.backend.pool.note_unwasted(self.key, turn),
        }
    }
}
