//! What each client was told of its write or POST, beside what the server did with it.

use std::sync::Mutex;

use crate::invariants;
use crate::run::Run;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    /// The client has not sent what would commit it.
    Withheld,
    Unknown,
    Acknowledged,
    /// The client was told that it is safe to send it again.
    Refused,
}

/// Three bytes, so an hour's worth are a few megabytes.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) claim: Claim,
    pub(crate) applied: u8,
    is_open: bool,
}

pub(crate) struct Ledger {
    kind: &'static str,
    /// By id, with the first id that no audit has covered.
    entries: Mutex<(Vec<Entry>, usize)>,
}

/// An entry that its client is still busy with, which audits leave alone.
pub(crate) struct Ticket<'a> {
    pub(crate) id: usize,
    ledger: &'a Ledger,
    run: &'a Run,
}

impl Ledger {
    pub(crate) fn new(kind: &'static str) -> Self {
        Self { kind, entries: Mutex::default() }
    }

    pub(crate) fn open<'a>(&'a self, run: &'a Run, claim: Claim) -> Ticket<'a> {
        let (entries, _) = &mut *self.entries.lock().unwrap();
        entries.push(Entry { claim, applied: 0, is_open: true });
        Ticket { id: entries.len() - 1, ledger: self, run }
    }

    pub(crate) fn apply(&self, run: &Run, id: usize, times: u8) {
        self.change(run, id, |entry| entry.applied = entry.applied.saturating_add(times));
    }

    pub(crate) fn first_open(&self) -> usize {
        let (entries, audited) = &*self.entries.lock().unwrap();
        (*audited..entries.len()).find(|&id| entries[id].is_open).unwrap_or(entries.len())
    }

    /// All that the server has of the ids before `end` must have been applied here.
    pub(crate) fn audit(&self, run: &Run, end: usize) {
        let (entries, audited) = &mut *self.entries.lock().unwrap();
        let first = std::mem::replace(audited, end);
        for (id, &entry) in (first..).zip(&entries[first..end]) {
            invariants::no_acknowledged_write_is_lost(run, self.kind, id, entry);
        }
    }

    fn change(&self, run: &Run, id: usize, change: impl FnOnce(&mut Entry)) {
        let entry = &mut self.entries.lock().unwrap().0[id];
        change(entry);
        invariants::nothing_is_applied_twice(run, self.kind, id, *entry);
        invariants::no_unfinished_write_is_applied(run, self.kind, id, *entry);
    }
}

impl Ticket<'_> {
    pub(crate) fn claim(&self, claim: Claim) {
        self.ledger.change(self.run, self.id, |entry| entry.claim = claim);
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.ledger.entries.lock().unwrap().0[self.id].is_open = false;
    }
}
