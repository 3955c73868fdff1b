//! What a connection remembers of unnamed statements under `prepare_repeated`.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use strum::{IntoStaticStr, VariantArray};

use super::Meaning;
use crate::settings::Settings;

/// Of the statements that have come only once. A connection that sees more in one lifetime begins
/// again.
const SIGHTINGS: usize = 1024;

/// The `outcome` label of `stillwell_postgres_repeats_total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Repeat {
    Prepared,
    Served,
    /// It was served, could not be bound, and has been sent again as it came.
    Retaken,
}

/// What the Parse that a copy stands for would give, while the schema stays as it is.
pub(crate) struct Likeness {
    pub(crate) types: Vec<u8>,
    pub(crate) shape: u64,
    pub(crate) meaning: Meaning,
    /// How many changes of the schema had been noted before it was parsed.
    pub(crate) schema: u64,
}

#[derive(Default)]
pub(crate) struct Sightings {
    keys: HashSet<u128>,
    since: Option<Instant>,
}

impl Sightings {
    /// Notes one, and tells whether it makes two within about `lifetime`.
    pub(crate) fn is_second(&mut self, key: u128, now: Instant, lifetime: Duration) -> bool {
        if self.keys.len() >= SIGHTINGS || self.since.is_none_or(|since| now - since > lifetime) {
            self.keys.clear();
            self.since = Some(now);
        }
        !self.keys.insert(key) && self.keys.remove(&key)
    }
}

/// Stands for the body of a Parse from a client with these settings. Nearly any of them may bear on a
/// plan, and the role decides which schemas can be named. Clients can't make two keys collide.
#[inline]
pub(crate) fn repeat_key(parse: &[u8], context: u64, settings: &Settings) -> u128 {
    static SECRET: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let mut hasher = SECRET.build_hasher();
    (parse, context).hash(&mut hasher);
    let bearing = settings.iter().filter(|(name, _)| *name != b"application_name");
    bearing.for_each(|setting| setting.hash(&mut hasher));
    let high = hasher.finish();
    hasher.write_u8(0);
    u128::from(high) << 64 | u128::from(hasher.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_second_sighting_within_the_lifetime_counts() {
        let (mut sightings, start, second) =
            (Sightings::default(), Instant::now(), Duration::from_secs(1));
        let mut see = |key, seconds| sightings.is_second(key, start + seconds * second, 5 * second);
        assert_eq!([see(1, 0), see(2, 1), see(1, 2), see(1, 3)], [false, false, true, false]);
        assert_eq!([see(2, 6), see(2, 7)], [false, true]);
    }

    #[test]
    fn statements_that_never_come_again_are_forgotten() {
        let (mut sightings, now) = (Sightings::default(), Instant::now());
        assert!(!(0..5000).any(|key| sightings.is_second(key, now, Duration::MAX)));
        assert!(sightings.keys.len() <= SIGHTINGS);
    }
}
