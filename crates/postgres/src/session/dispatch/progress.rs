//! How far the decisions of a lease have come.

use strum::VariantArray;

use super::long_text::LongText;
use super::repeated::Retake;
use crate::failure::Failure;
use crate::session::replies::Serial;
use crate::session::statements::Repeat;
use crate::sql::{Flags, Name};

/// What one decision leaves for the next, within a lease.
#[derive(Default)]
pub(in crate::session) struct Progress {
    /// No request goes out until this one has been answered.
    pub(in crate::session) barrier: Serial,
    /// The first of Stillwell's requests that make way for the one that is held.
    pub(in crate::session) way_from: Option<Serial>,
    /// One of those has failed, and the client has been given the error.
    pub(in crate::session) way_failed: bool,
    /// Or they have shown that the request must fail.
    pub(in crate::session) refusal: Option<Failure>,
    /// The types of the statement that a held Describe is about.
    pub(in crate::session) described_types: Option<Vec<u8>>,
    /// They began a transaction, which must not be the one that the request runs in: that may have
    /// to begin with its isolation level, or with VACUUM.
    pub(in crate::session) way_needs_sync: bool,
    /// Databases that idle connections must now leave. The server waits a little for that.
    pub(in crate::session) vacates: Vec<Name>,
    /// A setting that bears on parsing may have changed since the server last reported.
    pub(in crate::session) is_swayed: bool,
    /// A request of the client's has gone out since then.
    pub(in crate::session) has_sent: bool,
    /// It may have made a portal since then.
    pub(in crate::session) has_bound: bool,
    /// A transaction may have begun or ended since then.
    pub(in crate::session) has_executed: bool,
    /// The client's last request was neither a Sync nor a batch of its own.
    pub(in crate::session) is_mid_batch: bool,
    /// The last request that may end a transaction, or one just before it in its batch.
    pub(in crate::session) ends_at: Serial,
    /// The server is a standby in place of the primary.
    pub(in crate::session) is_borrowed: bool,
    /// What every statement is taken to do.
    pub(in crate::session) assumed: Flags,
    /// Reads the request that is streaming past.
    pub(in crate::session) long_text: Option<Box<LongText>>,
    pub(in crate::session) retake: Option<Retake>,
    /// The key of the repeated statement whose Bind is the next to be answered.
    pub(in crate::session) binding: Option<u128>,
    /// The last request of Stillwell's to have drawn a notice.
    pub(in crate::session) noticed: Serial,
    /// Since the owner last took these counts.
    pub(in crate::session) repeats: [u32; Repeat::VARIANTS.len()],
}

impl Progress {
    #[inline]
    pub(in crate::session) fn count(&mut self, repeat: Repeat) {
        self.repeats[repeat as usize] += 1;
    }
}
