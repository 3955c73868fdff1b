//! What the sessions of one pool have learned for each other.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::connection::hash;
use crate::lock;
use crate::routing::{Refusals, SharedFloor};
use crate::settings::Settings;

/// At this many accepted statements, all are forgotten.
const LIMIT: usize = 4096;

#[derive(Default)]
pub(crate) struct Lore {
    reads_sequences: AtomicBool,
    /// When a server last accepted each named Parse.
    accepted: Box<Mutex<HashMap<Attempt, Instant>>>,
    pub(super) refusals: Box<Refusals>,
    pub(super) floor: Box<SharedFloor>,
}

/// Stands for the text and types of a Parse, and the settings of its client.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Attempt(u64);

impl Attempt {
    pub(super) fn new(text: &[u8], types: &[u8], settings: &Settings) -> Self {
        Self(hash((text, types, settings)))
    }
}

impl Lore {
    /// Whether some client has asked for `currval` or `lastval`.
    #[inline]
    pub(super) fn reads_sequences(&self) -> bool {
        self.reads_sequences.load(Ordering::Relaxed)
    }

    /// Every worker reads the flag's cache line, so it is written only once.
    pub(super) fn note_sequence_read(&self) {
        if !self.reads_sequences() {
            self.reads_sequences.store(true, Ordering::Relaxed);
        }
    }

    pub(super) fn note_accepted(&self, attempt: Attempt, now: Instant) {
        let mut accepted = lock(&self.accepted);
        if accepted.len() >= LIMIT {
            accepted.clear();
        }
        accepted.insert(attempt, now);
    }

    pub(super) fn was_accepted(&self, attempt: Attempt, since: Instant) -> bool {
        lock(&self.accepted).get(&attempt).is_some_and(|&at| at >= since)
    }
}
