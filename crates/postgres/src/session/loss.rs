//! What a client is owed when its server connection has ended under it. No I/O.

use super::conversation::{Conversation, Sides};
use crate::failure::{Failure, Reason};
use crate::sql::Flags;
use crate::wire::tag::{FAILED, IDLE};

/// What has become of the client's transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// It had none.
    None,
    RolledBack,
    /// The server was sent something that may commit.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Loss {
    pub(super) fate: Fate,
    /// The whole batches that have had no ReadyForQuery.
    pub(super) unanswered: usize,
    /// Part of a further one has gone out.
    pub(super) is_mid_batch: bool,
    /// What the client is to take its transaction's status for.
    pub(super) status: u8,
    /// Another connection can take this one's place.
    pub(super) can_go_on: bool,
}

impl Loss {
    pub(super) fn of(conversation: &Conversation<'_>, sides: &Sides<'_>) -> Self {
        let Sides { upstream, state, connection } = sides;
        let (flags, attempt) = (connection.traces.flags, conversation.attempt.as_deref());
        let (unanswered, is_mid_batch) = conversation.owed(connection);
        let batches = unanswered + usize::from(is_mid_batch);
        let is_open = connection.status != IDLE;
        // In session pooling, prepared statements are not read.
        let may_end = batches > 0 && (flags.contains(Flags::ENDS) || conversation.is_session());
        let only_begins = flags.contains(Flags::BEGINS)
            && !flags.intersects(Flags::MAY_COMMIT | Flags::CHANGES_CATALOG)
            && batches == 1
            && attempt.is_some_and(|attempt| attempt.batches == 0);
        // A standby may have been promoted since, so it is not enough that the server was one.
        let only_reads = attempt.is_some_and(|attempt| attempt.is_single)
            && connection.tether.as_ref().is_some_and(|tether| tether.is_standby);
        let fate = match only_reads {
            _ if batches == 0 && !is_open => Fate::None,
            false if may_end || !(is_open || only_begins) => Fate::Unknown,
            _ => Fate::RolledBack,
        };
        // A BEGIN that fails opens nothing. But what was sent behind it must not run outside it.
        let counts_on_begin = batches > 1
            || !upstream.waiting().is_empty()
            || attempt.is_some_and(|attempt| attempt.is_borrowed);
        // Until the connection is idle, the flags also tell of earlier transactions.
        let is_in_block = match may_end {
            true => is_open && !conversation.is_ending(),
            false => is_open || batches > 0 && flags.contains(Flags::BEGINS) && counts_on_begin,
        };
        let is_pinned = conversation.is_session()
            || !connection.pins.is_empty()
            || state.statements.has_resident()
            || flags.contains(Flags::HOLDS | Flags::LOCKS);
        let is_unclear = may_end && batches > 1 || connection.replies.is_in_doubt();
        Self {
            fate,
            unanswered,
            is_mid_batch,
            status: if is_in_block { FAILED } else { IDLE },
            can_go_on: !is_pinned && !is_unclear && conversation.downstream.is_between_messages(),
        }
    }

    /// For a session that goes on. Applications know these two codes, and retry only on the first.
    pub(super) fn error(self, cause: &Failure) -> Failure {
        let sqlstate = if self.fate == Fate::Unknown { "08007" } else { "40001" };
        self.explain(cause).with_sqlstate(sqlstate)
    }

    /// `cause` with the fate of the transaction.
    pub(super) fn explain(self, cause: &Failure) -> Failure {
        let (fate, hint) = match self.fate {
            Fate::None => ("no transaction was open", "Connect again."),
            Fate::RolledBack => ("the transaction was rolled back", "It is safe to run it again."),
            Fate::Unknown => (
                "the outcome of the transaction is unknown",
                "It may have committed. Check that before you run it again.",
            ),
        };
        Failure::new(Reason::ServerLost, format!("{}; {fate}", cause.message()))
            .with_sqlstate(cause.sqlstate())
            .with_hint(hint)
    }
}
