//! What is particular to a lease of a server that a monitor watches. No I/O.

use super::replies::Serial;
use crate::routing::{Rerun, Touch};
use crate::wire::error_field;

/// The replies that are held back, at most, so that a read can still be run elsewhere.
pub(super) const HOLD_LIMIT: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Attempt {
    /// The server is a standby in place of the primary.
    pub(super) is_borrowed: bool,
    /// The server was chosen for one batch and the transaction which that opens. So batches take
    /// turns, and none follows the end of the transaction.
    pub(super) is_single: bool,
    /// The first batch only prepares, and ends with a Flush, for which a Sync of ours stands in.
    pub(super) syncs_at_flush: bool,
    /// The client has been sent nothing, and is sent nothing for now.
    pub(super) is_held: bool,
    /// Why what is held is not to be sent at all.
    pub(super) rerun: Option<Rerun>,
    /// What the batches so far may have done.
    pub(super) touch: Touch,
    /// The first batch leaves a read-only transaction open.
    pub(super) is_read_only: bool,
    /// Writes raise the floor of the whole pool.
    pub(super) shares_writes: bool,
    /// How many batches have been answered.
    pub(super) batches: u32,
    /// The first request after those.
    pub(super) answered_before: Serial,
    /// The command tag of the first batch, if that is a Query which only begins a transaction.
    pub(super) lone_begin: Option<&'static str>,
    pub(super) has_failed: bool,
    /// A transaction has ended.
    pub(super) is_spent: bool,
}

impl Attempt {
    /// The client gets this server's answer, whatever it is.
    pub(super) fn settle(&mut self) {
        (self.is_held, self.rerun) = (false, None);
    }

    pub(super) fn note_error(&mut self, sqlstate: &[u8], routine: &[u8]) {
        self.has_failed = true;
        if self.is_held && self.is_borrowed {
            self.rerun = Rerun::of(sqlstate, routine);
        }
    }

    /// The server is answering a batch. Only the first has been judged.
    pub(super) fn note_replies(&mut self) {
        if self.batches > 0 {
            let only_reads = self.is_read_only && !self.is_spent;
            self.touch = self.touch.max(if only_reads { Touch::Reads } else { Touch::Writes });
        }
    }

    pub(super) fn note_batch(&mut self, is_idle: bool) {
        self.settle();
        self.note_replies();
        self.batches = self.batches.saturating_add(1);
        self.is_spent |= is_idle;
    }
}

/// Whether the last words of a server are of a shutdown, a crash or a conflict with replay.
/// Any others are about this client's session, and end it as they would directly.
pub(super) fn is_about_server(body: &[u8]) -> bool {
    matches!(error_field(body, b'C'), Some(b"57P01" | b"57P02" | b"40001" | b"40P01"))
        || error_field(body, b'V') == Some(b"PANIC")
}
