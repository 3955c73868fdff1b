//! No budget is exceeded, as the server counts it.

use std::collections::BTreeMap;

use super::Invariant;
use crate::run::Run;

/// A count is no snapshot, and a server needs a moment to see a close. So only what is there in this
/// many counts in a row is held against a budget.
const COUNTS: u32 = 5;

pub(crate) struct Budget {
    name: String,
    limit: usize,
    /// For each holder, in how many counts in a row it has been.
    streaks: BTreeMap<u64, u32>,
}

impl Budget {
    pub(crate) fn new(name: String, limit: usize) -> Self {
        Self { name, limit, streaks: BTreeMap::new() }
    }

    /// `holders` are the ids of what the server has now.
    pub(crate) fn is_not_exceeded(&mut self, run: &Run, holders: impl IntoIterator<Item = u64>) {
        let streak = |id| (id, self.streaks.get(&id).map_or(1, |streak| streak + 1));
        self.streaks = holders.into_iter().map(streak).collect();
        let lasting = self.streaks.values().filter(|&&streak| streak >= COUNTS).count();
        if lasting > self.limit {
            let Self { name, limit, streaks } = self;
            run.breach(Invariant::Budget, format!("{name}: {lasting} of {limit}, {streaks:?}"));
            streaks.clear();
        }
    }
}
