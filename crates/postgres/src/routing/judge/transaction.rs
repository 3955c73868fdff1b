//! Whether the transaction that a batch is in is one that a standby can run.

use super::Judge;
use crate::sql::{Modes, is_on};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Transaction {
    /// There is none, or one that may write.
    Other,
    /// Begun in this batch, and SET TRANSACTION may yet follow.
    Opening {
        is_read_only: bool,
        is_serializable: bool,
    },
    ReadOnly,
}

impl Judge<'_> {
    pub(super) fn begin(&mut self, modes: Modes) {
        if self.transaction == Transaction::Other {
            self.transaction = Transaction::Opening {
                is_read_only: self.is_read_only_by_default(),
                is_serializable: self.is_serializable_by_default(),
            };
        }
        self.set_modes(modes);
    }

    pub(super) fn set_modes(&mut self, modes: Modes) {
        if modes.is_read_only == Some(false) {
            self.write();
            self.transaction = Transaction::Other;
        }
        self.doubt_if(
            modes.is_odd
                || modes.is_serializable == Some(true)
                || self.transaction == Transaction::Other,
        );
        if let Transaction::Opening { is_read_only, is_serializable } = &mut self.transaction {
            *is_read_only = modes.is_read_only.unwrap_or(*is_read_only);
            *is_serializable = modes.is_serializable.unwrap_or(*is_serializable);
        }
    }

    /// The transaction that has been begun keeps the modes that it has now.
    pub(super) fn settle(&mut self) {
        if let Transaction::Opening { is_read_only, is_serializable } = self.transaction {
            self.transaction = Transaction::ReadOnly;
            if !is_read_only {
                self.write();
                self.transaction = Transaction::Other;
            }
            self.doubt_if(is_serializable);
        }
    }

    /// Servers report it from version 14 on.
    fn is_read_only_by_default(&self) -> bool {
        const NAME: &[u8] = b"default_transaction_read_only";
        let value = self.asker.settings.get(NAME).or_else(|| self.asker.told.get(NAME));
        !self.has_changed_session && value.is_some_and(is_on)
    }

    pub(super) fn is_serializable_by_default(&self) -> bool {
        match self.asker.settings.get(b"default_transaction_isolation") {
            Some(level) => level.eq_ignore_ascii_case(b"serializable"),
            None => self.catalog.facts().is_some_and(|it| it.is_serializable_for(self.asker.user)),
        }
    }
}
