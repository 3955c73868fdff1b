//! Statements of Stillwell's between those of a client's Query.
//!
//! A Query runs as one, so this is the only way to act between its statements: to put a startup value
//! back after a reset, or to prepare a statement after the SET or ROLLBACK that it depends on.

use std::collections::{BTreeMap, BTreeSet};

use super::restore::switch;
use super::{Dispatch, WHOLE};
use crate::session::assign;
use crate::session::pending::Script;
use crate::session::statements::Origin;
use crate::sql::{self, Command, Details, Effects, Flags, Name};
use crate::wire::tag::IDLE;

impl Dispatch<'_> {
    /// The text to send instead, if anything has been put into it. `script` is told what.
    pub(super) fn splice(
        &mut self,
        text: &[u8],
        own: &Effects,
        script: &mut Script,
    ) -> Option<Vec<u8>> {
        let details = own.details();
        let statements = self.spliced_statements(text, details);
        let statements: BTreeSet<_> =
            statements.iter().map(|(name, &after)| (after, name)).collect();
        let mut statements = statements.into_iter().peekable();
        let follows_resets = !(self.must_stay_alone(own) || self.has_unsure_ends(text));
        let mut resets = details.resets.iter().filter(|_| follows_resets).peekable();
        let (mut spliced, mut copied) = (Vec::new(), 0);
        for (index, &end) in details.ends.iter().enumerate() {
            let mut insertions = Vec::new();
            while let Some(reset) = resets.next_if(|reset| reset.statement == index) {
                let sql = assign::after_reset(reset, &self.state.profile.settings);
                insertions.extend(sql.filter(|_| spliced.len() < 2 * WHOLE).map(Vec::from));
            }
            while let Some((_, name)) = statements.next_if(|&(after, _)| after == index) {
                let named = self.state.statements.get(name)?;
                insertions.extend(named.sql(name));
                script.literals.push_back((name.clone(), named.literal()));
            }
            script.insertions.push_back(insertions.len());
            for sql in insertions {
                spliced.extend(text.get(copied..end)?.iter().chain(b"\n;").chain(&sql));
                copied = end;
            }
        }
        (copied != 0).then(|| [&spliced, &text[copied..]].concat())
    }

    /// The missing statements of SQL's PREPARE that are first executed later in the text, each with
    /// the index of the statement before that.
    pub(super) fn spliced_statements(
        &mut self,
        text: &[u8],
        details: &Details,
    ) -> BTreeMap<Name, usize> {
        let (dialect, connection) = (self.connection.dialect(), &*self.connection);
        let is_missing = |name: &&Name| {
            !connection.copies.literals.contains_key(*name)
                && self.state.statements.get(name).is_some_and(|named| {
                    let then = named.shared.source.parsed_under.as_ref();
                    named.origin == Origin::Sql
                        && then
                            .is_none_or(|then| switch(then, &connection.reports, false).is_none())
                })
        };
        let mut missing: BTreeSet<_> =
            details.executes.iter().filter(is_missing).cloned().collect();
        let mut places = BTreeMap::new();
        if missing.is_empty() || !details.commands.is_empty() || self.has_unsure_ends(text) {
            return places;
        }
        let starts = [0].into_iter().chain(details.ends.iter().copied());
        for (index, (start, &end)) in starts.zip(&details.ends).enumerate() {
            let effects = sql::classify(&text[start..end], dialect, &connection.catalog);
            for name in effects.details().executes.iter().filter(|name| missing.remove(*name)) {
                places.extend(index.checked_sub(1).map(|before| (name.clone(), before)));
            }
        }
        places
    }

    fn has_unsure_ends(&self, text: &[u8]) -> bool {
        has_nested_statements(text) || self.has_stale_reports() && text.contains(&b'\\')
    }

    /// A statement on its own may be one that can't run among others. The review comes right after.
    fn must_stay_alone(&self, own: &Effects) -> bool {
        let details = own.details();
        let may_be_in_block = self.progress.has_executed && !own.flags.contains(Flags::MAY_COMMIT);
        details.ends.len() == 1
            && (self.connection.status == IDLE && !may_be_in_block
                || details.commands.contains(&Command::DeallocateAll))
    }
}

/// `BEGIN ATOMIC` and rules have semicolons that end no statement, so tags could not be counted.
fn has_nested_statements(text: &[u8]) -> bool {
    let mut words = text.split(|byte| !byte.is_ascii_alphabetic());
    words.any(|word| word.eq_ignore_ascii_case(b"atomic") || word.eq_ignore_ascii_case(b"rule"))
}
