//! Changing a desk that is in use, and telling how things stand at it.

use std::sync::Arc;
use std::time::Instant;

use super::{Desk, Line, Place, Visit};
use crate::Wait;
use crate::balance::{Capacity, Plan};

#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub backend: Option<Capacity>,
    /// By slot.
    pub members: Vec<Option<Capacity>>,
}

/// Those who wait at a desk. All but their number is said of the one who came first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backlog {
    pub waiting: usize,
    pub since: Option<Instant>,
    pub waiting_for: Wait,
    /// The size of that limit, if it is one.
    pub limit: Option<u32>,
}

impl Desk {
    /// Decides anew for every waiter. Everything changes in one step, so a limit that takes over
    /// from another lets nobody through in between. Seats over a lowered limit stay taken.
    pub fn follow(&mut self, visit: &mut Visit<'_>, plan: Arc<Plan>, limits: &Limits) {
        self.picker.follow(plan);
        self.set_limits(visit, limits);
    }

    /// Like [`Self::follow`], under the same plan.
    pub fn set_limits(&mut self, visit: &mut Visit<'_>, limits: &Limits) {
        self.seats.backend.capacity = limits.backend;
        for (slot, &capacity) in limits.members.iter().enumerate() {
            self.seats.of_mut(slot).capacity = capacity;
        }
        self.review(visit);
    }

    pub fn set_capacity(&mut self, visit: &mut Visit<'_>, slot: usize, capacity: Option<Capacity>) {
        if std::mem::replace(&mut self.seats.of_mut(slot).capacity, capacity) != capacity {
            self.review(visit);
        }
    }

    /// Begins or ceases to count requests that are in flight. It heeds no limit and seats nobody, so
    /// under a limit it may only take a seat that is free.
    pub fn adjust_load(&mut self, slot: usize, change: i32) {
        self.seats.count(slot, change);
    }

    /// Notes when a wait began, so that those who don't wait need no clock.
    pub fn stamp(&mut self, place: &Place, now: Instant) {
        self.waiters[place.0].since = Some(now);
    }

    /// The seats that are taken at a member.
    pub fn load(&self, slot: usize) -> u32 {
        self.seats.of(slot).taken
    }

    pub fn waiting(&self) -> usize {
        self.lines.waiting()
    }

    /// The waiters who could use a seat at the member in `slot`, or else at any.
    pub fn demand(&self, slot: Option<usize>) -> u32 {
        let could_use = |line: &Line| match line {
            Line::Any(tried) => slot.is_none_or(|slot| !tried.contains(&(slot as u32))),
            Line::Member(own) => slot.is_none_or(|slot| slot == *own),
            Line::Plan => false,
        };
        self.lines
            .all()
            .iter()
            .filter(|(line, _)| could_use(line))
            .map(|(_, it)| it.len() as u32)
            .sum()
    }

    /// `None` if nobody waits.
    pub fn backlog(&self) -> Option<Backlog> {
        let heads =
            self.lines.all().keys().filter_map(|line| Some((self.lines.first_in(line)?, line)));
        let ((_, first), line) = heads.min()?;
        let (plan, waiter) = (self.picker.plan(), &self.waiters[first]);
        let of_member = |slot| self.seats.of(slot).obstacle();
        let obstacle = match line {
            Line::Plan => None,
            Line::Member(slot) => of_member(*slot).or(self.seats.backend.obstacle()),
            Line::Any(_) => self.seats.backend.obstacle().or_else(|| {
                let slots = plan.tiers.iter().flat_map(|tier| tier.ready()).map(|it| it.slot);
                slots.filter(|&slot| !waiter.wish.has_tried(slot)).find_map(of_member)
            }),
        };
        Some(Backlog {
            waiting: self.waiting(),
            since: waiter.since,
            waiting_for: obstacle.map_or(plan.awaited, |capacity| capacity.limit),
            limit: obstacle.map(|capacity| capacity.size),
        })
    }
}
