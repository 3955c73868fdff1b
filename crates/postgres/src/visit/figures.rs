//! What is counted for each client, and summed for each database.

use std::array;
use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::{Arc, Mutex};

use strum::EnumCount;

use crate::lock;

/// Beyond this many databases, those that have no client are forgotten.
const DATABASE_LIMIT: usize = 1000;

/// Times are in microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount)]
pub(crate) enum Figure {
    Transactions,
    /// Simple queries, and batches that end in a Sync.
    Queries,
    Received,
    Sent,
    Leases,
    ActiveTime,
    IdleInTransactionTime,
    WaitTime,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Figures(pub(super) [u64; Figure::COUNT]);

impl Figures {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self(array::from_fn(|index| self.0[index].wrapping_add(other.0[index])))
    }

    pub(crate) fn since(self, earlier: Self) -> Self {
        Self(array::from_fn(|index| self.0[index].saturating_sub(earlier.0[index])))
    }
}

impl Index<Figure> for Figures {
    type Output = u64;

    fn index(&self, figure: Figure) -> &u64 {
        &self.0[figure as usize]
    }
}

/// The sums of one database's clients.
pub(super) type Sums = Arc<Mutex<Figures>>;

/// By the names that clients ask for. Only a client that has logged in adds one.
#[derive(Default)]
pub(crate) struct Statistics(Mutex<Books>);

#[derive(Default)]
struct Books {
    databases: BTreeMap<String, Sums>,
    forgotten: Figures,
}

impl Statistics {
    pub(super) fn of(&self, database: &str) -> Sums {
        let Books { databases, forgotten } = &mut *lock(&self.0);
        if let Some(sums) = databases.get(database) {
            return Arc::clone(sums);
        }
        // Not for each newcomer, since all that are there may have clients.
        if databases.len().is_multiple_of(DATABASE_LIMIT) {
            for (_, sums) in databases.extract_if(.., |_, sums| Arc::strong_count(sums) == 1) {
                *forgotten = forgotten.plus(*lock(&sums));
            }
        }
        Arc::clone(databases.entry(database.to_owned()).or_default())
    }

    /// Those of each database, and of all that there have been. A client's figures are in them as
    /// of the last time that clients were listed.
    pub(crate) fn read(&self) -> (BTreeMap<String, Figures>, Figures) {
        let Books { databases, forgotten } = &*lock(&self.0);
        let each: BTreeMap<_, _> =
            databases.iter().map(|(name, sums)| (name.clone(), *lock(sums))).collect();
        let all = each.values().copied().fold(*forgotten, Figures::plus);
        (each, all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn databases_without_clients_make_room_and_stay_in_the_total() {
        let (statistics, one) = (Statistics::default(), Figures([1; Figure::COUNT]));
        let _client = statistics.of("kept");
        (0..3 * DATABASE_LIMIT).for_each(|name| *lock(&statistics.of(&name.to_string())) = one);
        let (each, all) = statistics.read();
        assert!(each.len() <= DATABASE_LIMIT && each.contains_key("kept"));
        assert_eq!(all[Figure::Queries], 3 * DATABASE_LIMIT as u64);
    }
}
