//! Requests in flight, counted against the limits of each member and of the backend.

use crate::Wait;

/// How many seats there are, and the name of the limit that says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    pub seats: u32,
    pub limit: Wait,
    /// That limit as it is configured, which may be in connections, or shared with another process.
    pub size: u32,
}

impl Capacity {
    pub fn new(limit: Wait, size: u32) -> Self {
        Self { seats: size, limit, size }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Count {
    pub(super) taken: u32,
    pub(super) capacity: Option<Capacity>,
}

impl Count {
    pub(super) fn obstacle(&self) -> Option<Capacity> {
        self.capacity.filter(|capacity| self.taken >= capacity.seats)
    }
}

#[derive(Default)]
pub(super) struct Seats {
    pub(super) backend: Count,
    pub(super) members: Vec<Count>,
}

impl Seats {
    pub(super) fn of(&self, slot: usize) -> Count {
        self.members.get(slot).copied().unwrap_or_default()
    }

    pub(super) fn of_mut(&mut self, slot: usize) -> &mut Count {
        self.members.resize(self.members.len().max(slot + 1), Count::default());
        &mut self.members[slot]
    }

    pub(super) fn count(&mut self, slot: usize, change: i32) {
        self.backend.taken = self.backend.taken.strict_add_signed(change);
        self.of_mut(slot).taken = self.of(slot).taken.strict_add_signed(change);
    }
}
