//! The replies that bear on the copies of repeated statements.

use super::{Conversation, Sides};
use crate::session::replies::Serial;
use crate::session::statements::Repeat;
use crate::sql::Flags;
use crate::wire::tag::server;
use crate::wire::{Header, error_field, to_client};

/// The classes of errors that no change of the schema causes: conflicts, shortages, locks that can't
/// be had, cancels, and failures of the system.
const PASSING: [&[u8]; 5] = [b"40", b"53", b"55", b"57", b"58"];
/// Whatever has dropped one copy has dropped all.
const NO_SUCH_STATEMENT: &[u8] = b"26000";

impl Conversation<'_> {
    /// Nothing may follow a batch that may yet be taken again.
    #[inline]
    pub(super) fn awaits_bind(&self, next: Serial) -> bool {
        self.progress.retake.as_ref().is_some_and(|retake| next > retake.sync)
    }

    /// The batch stands as it has gone out, so its client gets the ParseComplete that was kept back.
    #[inline]
    pub(super) fn let_stand(&mut self) {
        if self.progress.retake.take().is_some() {
            to_client::bare(self.downstream.insert(), server::PARSE_COMPLETE);
        }
    }

    /// The review tells of DDL too, but a transaction may follow at once and put that off.
    #[inline]
    pub(super) fn note_commit(&self, tag: &[u8], flags: Flags) {
        let (site, has_ddl) = (self.terms.site, flags.contains(Flags::CHANGES_CATALOG));
        match tag {
            b"COMMIT\0" if has_ddl => site.note_schema_change(self.terms.store),
            b"PREPARE TRANSACTION\0" if has_ddl => site.note_prepared_ddl(),
            b"COMMIT PREPARED\0" if site.has_prepared_ddl() => {
                site.note_schema_change(self.terms.store);
            }
            _ => {}
        }
    }

    /// For the error of a Bind. Tells whether its batch has been put back, which hides the error.
    #[cold]
    pub(super) fn retake(&mut self, error: Header, sides: &mut Sides<'_>) -> bool {
        let sqlstate = error_field(self.downstream.head(error), b'C').unwrap_or_default();
        if let Some(failed) = self.progress.binding.take()
            && !PASSING.iter().any(|class| sqlstate.starts_with(class))
        {
            let connection = &mut *sides.connection;
            connection.copies.doom_likenesses(|key| key == failed || sqlstate == NO_SUCH_STATEMENT);
            let next = connection.replies.next_serial();
            if let Some(retake) = self.progress.retake.take_if(|it| next == it.sync + 1) {
                connection.replies.swallow_last();
                sides.upstream.put_back(retake.batch);
                self.progress.count(Repeat::Retaken);
                return true;
            }
        }
        self.let_stand();
        false
    }
}
