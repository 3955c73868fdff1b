//! The texts of a backend's prepared statements, each kept once, and the bound on them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use sha2::{Digest, Sha256};
use stillwell_config::postgres as config;
use stillwell_runtime::{Labels, Metric, Metrics};

use super::Source;
use crate::lock;

const BYTES: Metric = Metric::new(
    "stillwell_postgres_prepared_bytes",
    "Memory that clients' prepared statements take",
);

pub(crate) struct Store {
    limit: AtomicUsize,
    used: AtomicUsize,
    by_key: Mutex<HashMap<u128, Weak<Shared>>>,
    schema_changed_at: Mutex<Instant>,
    schema_changes: AtomicU64,
}

/// A statement as all clients have it that prepared it to the same effect.
pub(crate) struct Shared {
    pub(crate) key: u128,
    pub(crate) source: Source,
    charge: Charge,
}

/// Bytes that count against the bound until this is dropped.
pub(crate) struct Charge {
    store: Arc<Store>,
    bytes: usize,
}

impl Store {
    pub(crate) fn start(metrics: &Metrics, labels: &Labels, config: &config::Backend) -> Arc<Self> {
        let store = Self::new(config);
        let labels = labels.clone();
        metrics.observe(&store, move |observed, snapshot| {
            snapshot.gauge(BYTES, labels.clone(), observed.used.load(Ordering::Relaxed) as u64);
        });
        store
    }

    pub(in crate::session) fn new(config: &config::Backend) -> Arc<Self> {
        Arc::new(Self {
            limit: config.max_prepared_bytes.into(),
            used: AtomicUsize::new(0),
            by_key: Mutex::default(),
            schema_changed_at: Mutex::new(Instant::now()),
            schema_changes: AtomicU64::new(0),
        })
    }

    /// Statements that are beyond a lowered limit stay.
    pub(crate) fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Ordering::Relaxed);
    }

    pub(crate) fn has_room(&self, bytes: usize) -> bool {
        self.used.load(Ordering::Relaxed).saturating_add(bytes)
            <= self.limit.load(Ordering::Relaxed)
    }

    pub(crate) fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        self.used.fetch_add(bytes, Ordering::Relaxed);
        Charge { store: Arc::clone(self), bytes }
    }

    /// `context` stands for all else that bore on how the text was parsed.
    pub(crate) fn intern(self: &Arc<Self>, mut source: Source, context: u64) -> Arc<Shared> {
        let numbers = [context, source.shape.unwrap_or(u64::MAX), source.text.len() as u64];
        let digest = Sha256::new()
            .chain_update(numbers.map(u64::to_be_bytes).as_flattened())
            .chain_update(&source.text)
            .chain_update(&source.types)
            .finalize();
        let key = digest.iter().take(16).fold(0, |key, &byte| key << 8 | u128::from(byte));
        let mut by_key = lock(&self.by_key);
        let place = by_key.entry(key).or_default();
        place.upgrade().unwrap_or_else(|| {
            source.text.shrink_to_fit();
            source.types.shrink_to_fit();
            let shared = Arc::new(Shared { key, charge: self.charge(source.size()), source });
            *place = Arc::downgrade(&shared);
            shared
        })
    }

    pub(crate) fn note_schema_change(&self) {
        *lock(&self.schema_changed_at) = Instant::now();
        self.schema_changes.fetch_add(1, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn schema_changes(&self) -> u64 {
        self.schema_changes.load(Ordering::Relaxed)
    }

    pub(crate) fn schema_changed_at(&self) -> Instant {
        *lock(&self.schema_changed_at)
    }
}

impl Shared {
    pub(super) fn store(&self) -> &Arc<Store> {
        &self.charge.store
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let mut by_key = lock(&self.store().by_key);
        // Another may have taken the key since the last handle to this one went.
        if by_key.get(&self.key).is_some_and(|shared| shared.strong_count() == 0) {
            by_key.remove(&self.key);
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.store.used.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_charged_once_and_only_while_somebody_has_it() {
        let config = config::Backend {
            max_prepared_bytes: 20,
            ..config::Backend::new(Vec::<stillwell_config::Address>::new())
        };
        let store = Store::new(&config);
        let intern = |context| {
            store.intern(Source { text: b"select 1".into(), ..Source::default() }, context)
        };
        let held = [intern(1), intern(1), intern(2)];
        assert!(Arc::ptr_eq(&held[0], &held[1]) && held[0].key != held[2].key);
        assert!(store.has_room(4) && !store.has_room(5));
        drop(held);
        assert!(store.has_room(20) && lock(&store.by_key).is_empty());
    }
}
