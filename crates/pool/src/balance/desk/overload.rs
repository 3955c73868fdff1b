//! What a desk does when its clients give up.

use std::time::{Duration, Instant};

use super::lines::ASIDE;
use super::{Desk, Line, Place, State};
use crate::Turn;
use crate::triage::Pick;

/// Most of those who stand aside have left, and each keeps a socket until it is served.
const MOST_ASIDE: usize = 256;

pub(super) type Clock = Box<dyn Fn() -> Instant + Send>;

impl Desk {
    /// Without a clock it keeps the order of arrival whatever happens. It looks at the clock only
    /// for those who wait, each of whom needs a [stamp](Self::stamp).
    pub fn with_clock(self, clock: impl Fn() -> Instant + Send + 'static) -> Self {
        Self { clock: Some(Box::new(clock)), ..self }
    }

    /// That of a waiter who has been seated after a long wait. Ask before [`Self::poll`].
    pub fn turn(&self, place: &Place) -> Option<Turn> {
        self.waiters[place.0].turn
    }

    /// The client of `turn` did not give up, or not because of its wait.
    pub fn note_unwasted(&mut self, turn: Turn) {
        self.triage.note_unwasted(turn);
    }

    /// It did, after being served for that long. See [`Turn::is_wasted_after`].
    pub fn note_wasted(&mut self, turn: Turn, served_for: Duration) {
        self.now().inspect(|&now| self.triage.note_wasted(now, turn, served_for));
    }

    /// Whether it has left the order of arrival because its clients give up.
    pub fn is_overloaded(&self) -> bool {
        self.now().is_some_and(|now| self.triage.is_on(now))
    }

    pub fn has_room_aside(&self) -> bool {
        self.lines.aside() < MOST_ASIDE
    }

    /// From now on this waiter gets only a seat that no other in its line wants.
    pub fn set_aside(&mut self, place: &Place) {
        if let State::Standing(line, wait) = self.waiters[place.0].state.clone() {
            self.step_out(place.0);
            self.waiters[place.0].arrival |= ASIDE;
            self.stand(place.0, line, wait);
        }
    }

    /// Whom to serve from `line`, whose oldest is `first`.
    pub(super) fn next_in(&self, line: &Line, first: usize) -> (usize, Pick) {
        let weigh = || {
            let newest = self.lines.newest_in(line)?;
            let (earliest, latest) = (self.waiters[first].since?, self.waiters[newest].since?);
            let pick = self.triage.pick(self.now()?, earliest, latest);
            Some((if pick == Pick::Newest { newest } else { first }, pick))
        };
        weigh().unwrap_or((first, Pick::InOrder))
    }

    /// For a waiter who has just been taken out of its line and seated.
    pub(super) fn grant(&mut self, index: usize, pick: Pick) -> Option<Turn> {
        let waiter = &self.waiters[index];
        let since = waiter.since.filter(|_| waiter.arrival < ASIDE)?;
        let is_last = self.lines.waiting() == self.lines.aside();
        self.triage.grant(self.now()?, pick, since, is_last)
    }

    /// For a waiter who is about to leave.
    pub(super) fn note_leaving(&mut self, index: usize) {
        let waiter = &self.waiters[index];
        if let Some(turn) = waiter.turn {
            self.triage.note_unwasted(turn);
        }
        if waiter.arrival < ASIDE {
            self.now().inspect(|&now| self.triage.note_departure(now));
        }
    }

    fn now(&self) -> Option<Instant> {
        self.clock.as_ref().map(|clock| clock())
    }
}
