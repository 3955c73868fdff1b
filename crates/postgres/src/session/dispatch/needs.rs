//! What must be in place before a statement can run as it would on a connection of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Decision, Dispatch, Held};
use crate::failure::{Failure, Reason};
use crate::session::connection::Sequences;
use crate::session::pending::Note;
use crate::session::replies::Request;
use crate::session::statements::{Literal, Named, Origin};
use crate::sql::{self, Command, Effects, Flags, Name, Reset};
use crate::wire::tag::{FAILED, IDLE};

const NEEDY: Flags =
    Flags::OPAQUE.union(Flags::LISTS_STATEMENTS).union(Flags::READS_SEQUENCE).union(Flags::LOCKS);

#[inline]
pub(super) fn has_needs(effects: &Effects) -> bool {
    effects.details.is_some() || effects.flags.intersects(NEEDY)
}

impl Dispatch<'_> {
    /// Gives `effects` with those of the statements that it executes. Only a request that runs
    /// the statement gets more than those statements.
    #[inline(never)]
    pub(super) fn provide(
        &mut self,
        request: Request,
        own: &Effects,
        text: &[u8],
    ) -> Decision<Effects> {
        let mut effects = own.clone();
        if self.terms.is_session() {
            return Ok(effects);
        }
        let details = own.details();
        let names_statements = own.flags.intersects(Flags::OPAQUE | Flags::LISTS_STATEMENTS)
            || !(details.executes.is_empty() && details.commands.is_empty());
        if names_statements && self.connection.pending.changes_names() {
            return Err(Held);
        }
        let mut executed = self.add_executed(&mut effects, text);
        if self.progress.is_borrowed && effects.flags.contains(Flags::LOCKS) {
            return Err(self.refuse(lock_on_standby()));
        }
        if request == Request::Query {
            let spliced = self.spliced_statements(text, details);
            executed.retain(|name| !spliced.contains_key(name));
        }
        let runs = request.ends_batch() || request == Request::Execute;
        self.require(request, executed, if runs { &effects.details().commands } else { &[] })?;
        if effects.flags.contains(Flags::LISTS_STATEMENTS) {
            self.connection.copies.doom_unless(|_| false);
            self.sweep();
        }
        if effects.flags.contains(Flags::READS_SEQUENCE) {
            self.terms.lore.note_sequence_read();
            self.clear_sequences(request)?;
        }
        Ok(effects)
    }

    /// Gives the names of the client's statements that may be executed.
    fn add_executed(&mut self, effects: &mut Effects, text: &[u8]) -> Vec<Name> {
        let mut names = effects.details().executes.clone();
        if effects.flags.contains(Flags::OPAQUE) && self.connection.status != FAILED {
            // Dynamic SQL may execute whatever it mentions.
            let is_by_sql = |name: &Name| {
                self.state.statements.get(name).is_some_and(|named| named.origin == Origin::Sql)
            };
            let words = text
                .split(|&byte| !(byte.is_ascii_alphanumeric() || matches!(byte, b'_' | 0x80..)));
            let spellings = words.flat_map(|word| [word.to_vec(), word.to_ascii_lowercase()]);
            if self.state.statements.bytes() != 0 {
                names.extend(spellings.filter(is_by_sql));
            }
        }
        let (own, mut seen) = (effects.clone(), BTreeSet::new());
        let (dialect, catalog) = (self.connection.dialect(), &self.connection.catalog);
        if !names.is_empty() {
            for command in &own.details().commands {
                if let Command::Prepare { definition, .. } = command {
                    merge(effects, &sql::classify(definition, dialect, catalog));
                }
            }
        }
        while let Some(name) = names.pop() {
            if seen.insert(name.clone())
                && let Some(named) = self.state.statements.get_mut(&name)
            {
                let executed = named.meaning.update(&named.shared.source.text, catalog);
                names.extend(executed.details().executes.iter().cloned());
                merge(effects, executed);
            }
        }
        if effects.flags.contains(Flags::LISTS_STATEMENTS) {
            seen.extend(self.state.statements.iter().map(|(name, _)| name.clone()));
        }
        seen.into_iter().collect()
    }

    /// Has the server know, by the client's names, the statements that SQL is about to name.
    pub(super) fn require(
        &mut self,
        request: Request,
        executed: Vec<Name>,
        commands: &[Command],
    ) -> Decision<()> {
        let (mut wanted, mut cost) = (BTreeMap::new(), 0);
        for command in commands {
            match command {
                Command::Prepare { name, definition } => {
                    cost += Named::cost(definition.len());
                    wanted.insert(name.clone(), false)
                }
                Command::Deallocate(name) => wanted.insert(name.clone(), false),
                Command::DeallocateAll | Command::Unlisten(_) => None,
            };
        }
        wanted.extend(executed.into_iter().map(|name| (name, true)));
        for name in wanted.keys() {
            self.vet(name)?;
        }
        if cost != 0 {
            self.check_room(cost)?;
        }
        wanted.retain(|name, &mut is_real| match self.connection.copies.literals.get(name) {
            Some(literal) => is_real && *literal == Literal::Placeholder,
            None => self.state.statements.get(name).is_some(),
        });
        if wanted.is_empty() {
            return Ok(());
        }
        Err(self.make_way_for(request, |this| {
            wanted.iter().for_each(|(name, &is_real)| this.make_literal(name, is_real));
        }))
    }

    /// Drops the values of `currval` and `lastval` if they may be another client's. The client's own
    /// go with them, so they are spared if nobody else is known to have written.
    pub(super) fn clear_sequences(&mut self, request: Request) -> Decision<()> {
        let Sequences { has_strangers, strangers_wrote, client_wrote } = self.connection.sequences;
        if !has_strangers || client_wrote && !strangers_wrote {
            return Ok(());
        }
        Err(self.make_way_for(request, |this| {
            let serial = this.ahead().run(b"DISCARD SEQUENCES");
            this.note(serial, Note::SequencesDiscarded);
        }))
    }

    /// For a Query, it must be known whether a transaction is open.
    fn make_way_for(&mut self, request: Request, make: impl FnOnce(&mut Self)) -> Held {
        if request.ends_batch() && self.connection.replies.awaits_ready() {
            return Held;
        }
        // From release 18, a Query that follows an Execute with no Sync between is not committed.
        let has_nothing_open = self.connection.status == IDLE
            && !(self.progress.has_bound || self.progress.has_executed);
        self.progress.way_needs_sync |= request.ends_batch() && has_nothing_open;
        self.make_way(make)
    }
}

/// A standby would grant it, and keep out nobody on the other servers.
fn lock_on_standby() -> Failure {
    Failure::new(Reason::Unsupported, "cannot use advisory locks in a transaction on a standby")
        .with_hint("Take the lock in the transaction's first statement, or leave out READ ONLY.")
}

fn merge(effects: &mut Effects, executed: &Effects) {
    effects.flags |= executed.flags;
    let Some(more) = &executed.details else { return };
    let details = Arc::make_mut(effects.details.get_or_insert_default());
    details.settings.extend_from_slice(&more.settings);
    details.candidates.extend_from_slice(&more.candidates);
    details.commands.extend_from_slice(&more.commands);
    details.vacates.extend_from_slice(&more.vacates);
    details
        .resets
        .extend(more.resets.iter().map(|reset| Reset { certain: false, ..reset.clone() }));
}
