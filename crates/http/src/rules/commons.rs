//! What the rules of all listeners share.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use stillwell_config::policy;
use stillwell_runtime::balanced::Roster;

use super::tally::Tally;

#[derive(Default)]
pub(crate) struct Commons {
    tallies: ArcSwap<BTreeMap<String, Arc<Tally>>>,
    /// Of the backends whose servers some rule counts.
    rosters: ArcSwap<BTreeMap<String, Arc<Roster>>>,
}

/// Where rules run.
#[derive(Clone, Default)]
pub(crate) struct Venue {
    pub(crate) listener: String,
    pub(crate) commons: Arc<Commons>,
}

impl Commons {
    /// A tally keeps its counts unless its settings have changed.
    pub(crate) fn keep_tallies(&self, configs: &BTreeMap<String, policy::Tally>) {
        let before = self.tallies.load();
        let tallies = configs.iter().map(|(name, config)| {
            let same = before.get(name).filter(|it| it.config == *config).cloned();
            (name.clone(), same.unwrap_or_else(|| Arc::new(Tally::new(*config))))
        });
        self.tallies.store(Arc::new(tallies.collect()));
    }

    pub(crate) fn watch<'a>(&self, rosters: impl Iterator<Item = &'a Arc<Roster>>) {
        let rosters = rosters.map(|roster| (roster.name().to_owned(), Arc::clone(roster)));
        self.rosters.store(Arc::new(rosters.collect()));
    }

    pub(super) fn tally(&self, name: &str) -> Option<Arc<Tally>> {
        self.tallies.load().get(name).cloned()
    }

    /// How many are in service of `BACKEND` or of `BACKEND/SERVER`.
    pub(super) fn servers(&self, name: &str) -> Option<usize> {
        let rosters = self.rosters.load();
        Some(match name.split_once('/') {
            Some((backend, server)) => rosters.get(backend)?.usable_of(server).len(),
            None => rosters.get(name)?.usable(),
        })
    }
}
