//! Clearing away, at the start of a lease, what the last client left that a replay doesn't.

use super::{Conversation, Sides};
use crate::catalog;
use crate::session::Terms;
use crate::session::attempt::Attempt;
use crate::session::connection::{Connection, Sequences};
use crate::session::dispatch::Progress;
use crate::session::outgoing::Outgoing;
use crate::session::pending::Note;
use crate::session::pins::Cause;
use crate::session::statements::Literal;
use crate::settings::Digest;
use crate::sql::Flags;
use crate::wire::Lane;
use crate::wire::tag::IDLE;

impl<'a> Conversation<'a> {
    /// The connection must owe nothing, and have the client's settings and transaction status.
    /// Unless `is_stranger`, the last lease of each was with the other.
    #[inline]
    pub(in crate::session) fn open(
        terms: Terms<'a>,
        attempt: Option<&'a mut Attempt>,
        is_stranger: bool,
        sides: &mut Sides<'_>,
    ) -> Self {
        let is_borrowed = attempt.as_ref().is_some_and(|attempt| attempt.is_borrowed);
        let mut conversation = Self {
            downstream: Lane::default(),
            transactions: 0,
            queries: 0,
            has_reported: false,
            failures: Vec::new(),
            on_cancel: None,
            attempt,
            terms,
            progress: Progress { is_borrowed, ..Progress::default() },
            reviewed: Flags::empty(),
            is_withholding: false,
            expected: Digest::default(),
            flushed_before: 0,
            farewell: false,
            yielding: 0,
        };
        conversation.expect(sides);
        let Connection { copies, sequences, last_turn, .. } = sides.connection;
        if is_stranger && last_turn.is_some() {
            copies.has_unnamed = false;
            let strangers_wrote = sequences.strangers_wrote || sequences.client_wrote;
            *sequences = Sequences { has_strangers: true, strangers_wrote, client_wrote: false };
            if !copies.literals.is_empty() {
                close_literals(sides);
            }
            conversation.discard_sequences(sides);
        }
        conversation
    }

    /// Takes the session as it is now for granted.
    #[inline]
    pub(super) fn expect(&mut self, sides: &Sides<'_>) {
        self.expected = sides.connection.reports.digest();
        if self.terms.is_session() {
            self.reviewed = Terms::IN_SESSION;
            return;
        }
        self.reviewed = Terms::IN_TRANSACTION;
        // A server sends the notifications that are committed before it says that it is ready.
        for flags in [&mut self.reviewed, &mut self.progress.assumed] {
            flags.set(Flags::NOTIFIES, sides.state.listening.is_active());
        }
        let is_wary = self.terms.probes_always || sides.connection.pins.has(Cause::ProbeFailed);
        self.progress.assumed.set(Flags::OPAQUE, is_wary);
    }

    /// Later on, the client's own values would go with the others. But it costs a statement, and the
    /// numbers that a sequence has cached, so it is done only where the values are likely to matter.
    #[inline]
    fn discard_sequences(&mut self, sides: &mut Sides<'_>) {
        let Connection { sequences, catalog, replies, pending, status, .. } = sides.connection;
        let is_cheap =
            sequences.strangers_wrote && catalog.sequences == catalog::Sequences::Uncached;
        if (is_cheap || self.terms.lore.reads_sequences()) && *status == IDLE {
            let serial =
                Outgoing { out: sides.upstream.insert(), replies }.query("DISCARD SEQUENCES");
            pending.push(serial, Note::Vital);
            *sequences = Sequences::default();
        }
    }
}

/// Nothing comes before these, so no error can have them skipped.
#[cold]
fn close_literals(sides: &mut Sides<'_>) {
    let Connection { copies, replies, .. } = sides.connection;
    let mut out = Outgoing { out: sides.upstream.insert(), replies };
    copies.literals.retain(|name, literal| {
        let is_own = sides.state.statements.get(name).is_some_and(|own| match *literal {
            Literal::Placeholder => true,
            Literal::Real { key, parsed_at } => {
                key == own.shared.key && parsed_at >= own.not_before
            }
        });
        if !is_own {
            out.close(name);
        }
        is_own
    });
}
