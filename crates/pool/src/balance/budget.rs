//! How many retries a backend may make, so that an outage is not amplified.

use std::collections::VecDeque;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    /// Of the requests in the window.
    pub percent: u32,
    /// Allowed in any window, however few its requests.
    pub minimum: u32,
}

/// Requests cost it nothing: it is shown the count of attempts that the backend keeps anyway.
pub struct RetryBudget {
    allowance: Allowance,
    now: Totals,
    /// As of each of the latest ticks, the oldest first.
    marks: VecDeque<Totals>,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    attempts: u64,
    /// Attempts that were not their request's first, and so earn nothing.
    repeats: u64,
    spent: u64,
}

impl RetryBudget {
    pub const TICK: Duration = Duration::from_secs(1);
    /// The window, in ticks.
    pub(super) const WINDOW: usize = 10;

    pub fn new(allowance: Allowance) -> Self {
        Self { allowance, now: Totals::default(), marks: [Totals::default()].into() }
    }

    /// What has been earned and spent in the window still counts.
    pub fn set_allowance(&mut self, allowance: Allowance) {
        self.allowance = allowance;
    }

    /// Call every [`Self::TICK`], with the number of attempts that have ever reached a server.
    pub fn tick(&mut self, attempts: u64) {
        self.now.attempts = attempts;
        self.marks.push_back(self.now);
        if self.marks.len() > Self::WINDOW {
            self.marks.pop_front();
        }
    }

    /// A request that has reached a server is going to another, or to the same again.
    pub fn note_repeat(&mut self) {
        self.now.repeats += 1;
    }

    /// Takes one retry, if one is left.
    pub fn spend(&mut self, attempts: u64) -> bool {
        let (now, then) = (&mut self.now, self.marks.front().copied().unwrap_or_default());
        let requests = attempts.saturating_sub(then.attempts + (now.repeats - then.repeats));
        let share = requests * u64::from(self.allowance.percent) / 100;
        let is_left = now.spent - then.spent < share.max(self.allowance.minimum.into());
        now.spent += u64::from(is_left);
        is_left
    }
}
