//! Which standbys are fresh enough for a client, and whether one is worth waiting for.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::{Route, Spread};
use crate::cluster::{Round, Standby, Term, View};

/// A client that never pauses is tied to its standby, since no other is known to be as far. After
/// this many reads it may wait a moment for the one whose turn it is.
const STINT: u32 = 8;
const MOVE_WAIT: Duration = Duration::from_millis(10);
/// A client waits to get off the primary for one part of its time in this many, at most.
const TIME_SHARE: u32 = 10;
/// No reading of the servers comes sooner.
const SHORTEST_WAIT: Duration = Duration::from_millis(2);

/// What one client has written and seen.
#[derive(Default)]
pub(crate) struct Floor {
    /// This round covers all of it.
    needs: Round,
    /// So does the standby that it last read from, whatever is known of that.
    last: Option<Term>,
    stint: u32,
    /// Its last write, or its last wait to get off the primary.
    rested_since: Option<Instant>,
    /// How long that wait was, if it was in vain. The next must be worth twice as much.
    wasted: Duration,
    has_written: bool,
}

/// The round that covers all the writes of a pool's clients.
#[derive(Default)]
pub(crate) struct SharedFloor(AtomicU64);

/// What bears on one read, besides its client's floor.
#[derive(Clone, Copy)]
pub(crate) struct Outlook<'a> {
    pub(crate) spread: &'a Spread,
    /// That of a [`SharedFloor`], or 0.
    pub(crate) shared: Round,
    /// The servers that have failed this read.
    pub(crate) tried: &'a [usize],
    /// The one standby that it is meant for.
    pub(crate) only: Option<usize>,
    pub(crate) longest_wait: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Choice {
    Standby(Standby),
    /// For this long, until [`Floor::fresh`] finds that server or, if none is named, any.
    Wait(Duration, Option<usize>),
    Primary(Route),
}

impl Floor {
    pub(crate) fn choose(&mut self, view: &View, outlook: Outlook<'_>, now: Instant) -> Choice {
        let longest = outlook.longest_wait;
        if self.stint >= STINT && self.last.is_some() {
            self.stint = 0;
            let is_tied = outlook.untried(view).any(|standby| !self.admits(standby, outlook));
            if is_tied
                && outlook.spread.allows_move(now)
                && let Some(next) = outlook.spread.pick(outlook.untried(view))
            {
                let patience = MOVE_WAIT.min(longest);
                if self.admits(next, outlook) {
                    return Choice::Standby(*next);
                } else if next.delay < patience {
                    return Choice::Wait(patience, Some(next.server));
                }
            }
        }
        if let Some(standby) = self.fresh(view, outlook, None) {
            return Choice::Standby(standby);
        }
        let Some(delay) = outlook.untried(view).map(|standby| standby.delay).min() else {
            return Choice::Primary(Route::NoStandby);
        };
        // Each read on the primary raises the floor again, so a busy client gets off it only by waiting.
        let earned = self.rested_since.map_or(longest, |since| (now - since) / TIME_SHARE);
        let worthwhile = SHORTEST_WAIT.max(self.wasted * 2).min(longest).max(delay);
        if longest.is_zero() || earned.min(longest) < worthwhile {
            return Choice::Primary(Route::Behind);
        }
        (self.rested_since, self.wasted) = (Some(now), earned.min(longest));
        Choice::Wait(self.wasted, None)
    }

    /// A standby that has all that the client needs: `wanted` if it has, or else any.
    pub(crate) fn fresh(
        &self,
        view: &View,
        outlook: Outlook<'_>,
        wanted: Option<usize>,
    ) -> Option<Standby> {
        let fit = outlook.untried(view).filter(|standby| self.admits(standby, outlook));
        let found = fit.clone().find(|standby| Some(standby.server) == wanted);
        found.or_else(|| outlook.spread.pick(fit)).copied()
    }

    /// Whether a [`Choice::Wait`] for `wanted` is over.
    pub(crate) fn is_met(&self, view: &View, outlook: Outlook<'_>, wanted: Option<usize>) -> bool {
        let is_wanted = |standby: &&Standby| wanted.is_none_or(|server| server == standby.server);
        outlook.untried(view).filter(is_wanted).any(|standby| self.admits(standby, outlook))
    }

    /// The client has seen data, on that standby or else elsewhere, before the round `mark` began.
    pub(crate) fn note_read(&mut self, mark: Round, standby: Option<Term>) {
        self.stint = if self.last == standby { self.stint.saturating_add(1) } else { 1 };
        (self.needs, self.last) = (mark, standby);
        if standby.is_some() {
            self.wasted = Duration::ZERO;
        }
    }

    pub(crate) fn note_write(&mut self, mark: Round, now: Instant) {
        *self = Self { needs: mark, rested_since: Some(now), has_written: true, ..Self::default() };
    }

    pub(crate) fn has_written(&self) -> bool {
        self.has_written
    }

    fn admits(&self, standby: &Standby, outlook: Outlook<'_>) -> bool {
        standby.has_replayed >= outlook.shared
            && (standby.has_replayed >= self.needs || self.last == Some(standby.term))
    }
}

impl<'a> Outlook<'a> {
    fn untried(self, view: &'a View) -> impl Iterator<Item = &'a Standby> + Clone {
        view.standbys.iter().filter(move |standby| {
            self.only.map_or(standby.weight > 0, |only| only == standby.server)
                && !self.tried.contains(&standby.server)
        })
    }
}

impl SharedFloor {
    pub(crate) fn get(&self) -> Round {
        self.0.load(Ordering::SeqCst)
    }

    /// Before the writer is told of its commit. Most writes find it raised already.
    pub(crate) fn raise(&self, mark: Round) {
        if self.get() < mark {
            self.0.fetch_max(mark, Ordering::SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::spread::tests::standby;
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    struct Bench {
        floor: Floor,
        view: View,
        spread: Spread,
        shared: Round,
        now: Instant,
    }

    impl Bench {
        /// Two standbys, which have replayed these rounds.
        fn new([first, second]: [Round; 2]) -> Self {
            let standbys = vec![standby(0, 1, first), standby(1, 1, second)];
            let view = View { standbys, ..View::default() };
            let (spread, now) = (Spread::new(), Instant::now());
            Self { floor: Floor::default(), view, spread, shared: 0, now }
        }

        fn choose_after(&mut self, milliseconds: u32) -> String {
            self.now += MILLISECOND * milliseconds;
            let (spread, shared, longest_wait) = (&self.spread, self.shared, MILLISECOND * 500);
            let outlook = Outlook { spread, shared, tried: &[], only: None, longest_wait };
            match self.floor.choose(&self.view, outlook, self.now) {
                Choice::Standby(standby) => standby.server.to_string(),
                Choice::Wait(length, server) => format!("{length:?} for {server:?}"),
                Choice::Primary(route) => format!("{route:?}"),
            }
        }
    }

    #[test]
    fn a_writer_reads_only_from_a_standby_that_has_its_commit() {
        let mut bench = Bench::new([4, 4]);
        bench.floor.note_write(5, bench.now);
        assert_eq!(bench.choose_after(1), "Behind");
        bench.view.standbys[1].has_replayed = 5;
        assert_eq!([0; 3].map(|_| bench.choose_after(0)), ["1"; 3]);
    }

    #[test]
    fn a_reader_stays_with_its_standby_until_that_restarts() {
        let mut bench = Bench::new([4, 4]);
        bench.floor.note_read(5, Some(Term(1)));
        assert_eq!([0; 3].map(|_| bench.choose_after(0)), ["1"; 3]);
        bench.view.standbys[1].term = Term(7);
        assert_eq!(bench.choose_after(0), "500ms for None");
    }

    #[test]
    fn the_pools_floor_holds_even_on_a_readers_own_standby() {
        let mut bench = Bench::new([6, 4]);
        bench.floor.note_read(5, Some(Term(1)));
        bench.shared = 6;
        assert_eq!(bench.choose_after(0), "0");
    }

    #[test]
    fn a_busy_reader_gets_a_turn_at_another_standby_unless_that_lags() {
        for (delay, expected) in [(1, "10ms for Some(0)"), (20, "1")] {
            let mut bench = Bench::new([4, 4]);
            bench.view.standbys[0].delay = MILLISECOND * delay;
            (0..STINT).for_each(|_| bench.floor.note_read(5, Some(Term(1))));
            assert_eq!([0; 2].map(|_| bench.choose_after(0)), [expected, "1"]);
        }
    }

    #[test]
    fn waits_to_get_off_the_primary_take_a_tenth_of_the_time_and_double_when_in_vain() {
        let mut bench = Bench::new([4, 4]);
        bench.floor.note_write(5, bench.now);
        let choices = [19, 1, 39, 1, 60_000].map(|rest| bench.choose_after(rest));
        assert_eq!(choices, ["Behind", "2ms for None", "Behind", "4ms for None", "500ms for None"]);
    }

    #[test]
    fn nobody_waits_for_standbys_that_are_known_to_be_further_behind() {
        let mut bench = Bench::new([4, 4]);
        bench.floor.note_read(5, None);
        bench.view.standbys.iter_mut().for_each(|standby| standby.delay = MILLISECOND * 501);
        assert_eq!(bench.choose_after(60_000), "Behind");
        bench.view.standbys.clear();
        assert_eq!(bench.choose_after(0), "NoStandby");
    }
}
