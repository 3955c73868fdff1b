//! Seats at a backend's members, and the requests that wait for one.
//!
//! A request holds a seat from the choice of its member to the end of its lease. It is given a
//! member only when that has a seat for it, so nobody waits for a slow one while another has room.
//! Between calls, no waiter could be seated.

mod lines;
mod overload;
mod oversight;

use std::task::Waker;
use std::time::Instant;

pub use oversight::{Backlog, Limits};
use slab::Slab;
use smallvec::SmallVec;

use self::lines::{Line, Lines};
use self::overload::Clock;
use super::seats::Seats;
use super::{Choice, Picker, View, Wish};
use crate::triage::{Pick, Triage};
use crate::{Reach, Turn, Wait};

/// One call on a desk. The caller wakes [`Self::woken`] afterwards, when no lock is held.
pub struct Visit<'a> {
    pub reach: &'a dyn Fn(usize) -> Reach,
    pub woken: SmallVec<[Waker; 2]>,
}

#[derive(Debug)]
pub enum Entered {
    Seated(usize),
    /// With what stands in the way.
    Waiting(Place, Wait),
    /// No member is left for it.
    Refused,
}

/// A place in the queue, to be given back to [`Desk::poll`] or [`Desk::leave`].
#[must_use]
#[derive(Debug)]
pub struct Place(usize);

pub struct Desk {
    picker: Picker,
    seats: Seats,
    waiters: Slab<Waiter>,
    lines: Lines,
    arrivals: u64,
    triage: Triage,
    clock: Option<Clock>,
}

struct Waiter {
    wish: Wish,
    arrival: u64,
    since: Option<Instant>,
    waker: Waker,
    state: State,
    turn: Option<Turn>,
}

#[derive(Clone)]
enum State {
    Standing(Line, Wait),
    Seated(usize),
    Refused,
}

impl View for (&Seats, &Visit<'_>) {
    fn reach(&self, slot: usize) -> Reach {
        (self.1.reach)(slot)
    }

    fn load(&self, slot: usize) -> u32 {
        self.0.of(slot).taken
    }

    fn has_room(&self, slot: usize) -> bool {
        self.0.of(slot).obstacle().is_none()
    }

    fn is_full(&self) -> bool {
        self.0.backend.obstacle().is_some()
    }
}

impl Desk {
    /// It has no limits yet. Each seat that is given must come back through [`Self::vacate`].
    pub fn new(picker: Picker) -> Self {
        Self {
            picker,
            seats: Seats::default(),
            waiters: Slab::new(),
            lines: Lines::default(),
            arrivals: 0,
            triage: Triage::default(),
            clock: None,
        }
    }

    pub fn enter(&mut self, visit: &Visit<'_>, wish: &Wish, waker: &Waker) -> Entered {
        // Behind others who wait for any member, there is no need to look at each.
        let ahead = self.lines.first_in(&Line::Any(SmallVec::new())).filter(|_| wish.is_plain());
        let choice = match ahead {
            Some((_, first)) => self.waiters[first].state.clone(),
            None => Self::decide(&mut self.picker, &mut self.seats, visit, wish),
        };
        match choice {
            State::Seated(slot) => Entered::Seated(slot),
            State::Refused => Entered::Refused,
            State::Standing(line, wait) => {
                self.arrivals += 1;
                let (wish, waker, arrival) = (wish.clone(), waker.clone(), self.arrivals);
                let state = State::Refused;
                let waiter = Waiter { wish, arrival, since: None, waker, state, turn: None };
                let index = self.waiters.insert(waiter);
                self.stand(index, line, wait);
                Entered::Waiting(Place(index), wait)
            }
        }
    }

    pub fn poll(&mut self, place: Place, waker: &Waker) -> Entered {
        let waiter = &mut self.waiters[place.0];
        if let State::Standing(_, wait) = waiter.state {
            waiter.waker.clone_from(waker);
            return Entered::Waiting(place, wait);
        }
        match self.waiters.remove(place.0).state {
            State::Seated(slot) => Entered::Seated(slot),
            _ => Entered::Refused,
        }
    }

    /// A seat that it was given meanwhile goes to the next.
    pub fn leave(&mut self, visit: &mut Visit<'_>, place: Place) {
        self.note_leaving(place.0);
        self.step_out(place.0);
        if let State::Seated(slot) = self.waiters.remove(place.0).state {
            self.vacate(visit, slot);
        }
    }

    pub fn vacate(&mut self, visit: &mut Visit<'_>, slot: usize) {
        let was_full = self.seats.backend.obstacle().is_some();
        self.seats.count(slot, -1);
        if self.lines.waiting() == 0 || !was_full && self.pass_on(visit, slot) {
            return;
        }
        self.lines.hope_for(slot);
        self.settle(visit);
    }

    /// When every member is full, the one free seat is known, and nobody has to search for it.
    fn pass_on(&mut self, visit: &mut Visit<'_>, slot: usize) -> bool {
        let (view, line) = ((&self.seats, &*visit), Line::Any(SmallVec::new()));
        let is_open = view.reach(slot) == Reach::Good && view.has_room(slot);
        let is_simple =
            is_open && self.lines.all().len() == 1 && self.picker.plan().is_in_front(slot);
        let Some((_, first)) = self.lines.first_in(&line).filter(|_| is_simple) else {
            return false;
        };
        self.seats.count(slot, 1);
        let (next, pick) = self.next_in(&line, first);
        self.move_to(visit, next, State::Seated(slot), pick);
        true
    }

    /// Decides anew for every waiter, as is due after a member's [`Reach`] has changed.
    pub fn review(&mut self, visit: &mut Visit<'_>) {
        let mut waiting: Vec<_> =
            self.lines.all().values().flatten().map(|(&at, &it)| (at, it)).collect();
        waiting.sort_unstable();
        waiting.into_iter().for_each(|(_, index)| self.reconsider(visit, index, Pick::InOrder));
    }

    /// Serves the hopeful lines, always that of the longest waiting first.
    fn settle(&mut self, visit: &mut Visit<'_>) {
        while self.seats.backend.obstacle().is_none()
            && let Some((line, first)) = self.lines.most_hopeful()
        {
            let (next, pick) = self.next_in(&line, first);
            self.reconsider(visit, next, pick);
            if matches!(&self.waiters[next].state, State::Standing(own, _) if *own == line) {
                self.lines.despair(&line);
            }
        }
    }

    fn reconsider(&mut self, visit: &mut Visit<'_>, index: usize, pick: Pick) {
        let wish = &self.waiters[index].wish;
        let state = Self::decide(&mut self.picker, &mut self.seats, visit, wish);
        self.move_to(visit, index, state, pick);
    }

    fn decide(picker: &mut Picker, seats: &mut Seats, visit: &Visit<'_>, wish: &Wish) -> State {
        let obstacle = |slot| {
            let limit = seats.of(slot).obstacle().or(seats.backend.obstacle());
            limit.map_or(Wait::ServerLeaseLimit, |capacity| capacity.limit)
        };
        match picker.choose(wish, &(&*seats, visit)) {
            Choice::Take(slot) => {
                seats.count(slot, 1);
                State::Seated(slot)
            }
            Choice::WaitFor(slot) => State::Standing(Line::Member(slot), obstacle(slot)),
            Choice::WaitForAny(slot) => {
                State::Standing(Line::Any(wish.tried.clone()), obstacle(slot))
            }
            Choice::WaitForPlan => State::Standing(Line::Plan, picker.plan().awaited),
            Choice::Nothing => State::Refused,
        }
    }

    fn move_to(&mut self, visit: &mut Visit<'_>, index: usize, state: State, pick: Pick) {
        self.step_out(index);
        if let State::Standing(line, wait) = state {
            return self.stand(index, line, wait);
        }
        let turn = if let State::Seated(_) = state { self.grant(index, pick) } else { None };
        let waiter = &mut self.waiters[index];
        (waiter.state, waiter.turn) = (state, turn);
        visit.woken.push(std::mem::replace(&mut waiter.waker, Waker::noop().clone()));
    }

    fn stand(&mut self, index: usize, line: Line, wait: Wait) {
        let is_hopeful = line != Line::Plan && self.seats.backend.obstacle().is_some();
        let waiter = &mut self.waiters[index];
        self.lines.join(&line, waiter.arrival, index, is_hopeful);
        waiter.state = State::Standing(line, wait);
    }

    fn step_out(&mut self, index: usize) {
        if let Waiter { state: State::Standing(line, _), arrival, .. } = &self.waiters[index] {
            self.lines.leave(line, *arrival);
        }
    }
}
