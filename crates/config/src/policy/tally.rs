//! Counts for each client, or for any other key, that rules keep and ask about.

use std::time::Duration;

use strum::{Display, EnumString, VariantNames};

use super::Template;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tally {
    pub of: Counted,
    /// It is a rate over this period. Otherwise it is a total.
    pub per: Option<Duration>,
    /// A key that no rule has tracked or marked for this long is forgotten.
    pub expire: Option<Duration>,
    pub max_keys: u32,
}

impl Default for Tally {
    fn default() -> Self {
        Self { of: Counted::default(), per: None, expire: None, max_keys: 100_000 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Counted {
    /// The connections or requests that are tracked.
    #[default]
    Arrivals,
    /// Those of them that have not ended.
    Open,
    Requests,
    ClientErrors,
    ServerErrors,
    Marks,
}

/// What a rule tells tallies. Each is named with the key to count under.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tallying {
    pub track: Vec<(String, Template)>,
    pub mark: Vec<(String, Template)>,
}

impl Tallying {
    pub fn is_empty(&self) -> bool {
        self.track.is_empty() && self.mark.is_empty()
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &(String, Template)> {
        self.track.iter().chain(&self.mark)
    }
}
