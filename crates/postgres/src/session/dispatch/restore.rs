//! Finding a client's statement on this connection, or making it there.

use std::sync::Arc;
use std::time::Instant;

use super::{Decision, Dispatch};
use crate::session::assign;
use crate::session::connection::REPORTED;
use crate::session::outgoing::Outgoing;
use crate::session::pending::{Draft, Note, Target};
use crate::session::replies::{Request, Serial};
use crate::session::statements::{Literal, Meaning, Origin, Slot, Source};
use crate::settings::Reports;
use crate::sql::{Flags, PARSER_SETTINGS};
use crate::wire::to_server;

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// With the number of its parameters, if that can be read.
    Bind(Option<u16>),
    Describe,
}

impl Dispatch<'_> {
    /// The slot to name in place of `name`, or `None` if the name will do.
    #[inline]
    pub(super) fn locate(
        &mut self,
        name: &[u8],
        flags: Flags,
        purpose: Purpose,
    ) -> Decision<Option<Slot>> {
        if let Some((_, draft)) = self.connection.pending.latest(name) {
            return Ok(draft.and_then(|draft| draft.slot).map(|(slot, _)| slot));
        }
        if name.is_empty() {
            return self.locate_unnamed(purpose);
        }
        let Some(named) = self.state.statements.get(name) else { return Ok(None) };
        // A copy would show up in the list that such a statement asks for.
        if matches!(named.origin, Origin::Sql | Origin::Resident)
            || flags.contains(Flags::LISTS_STATEMENTS)
        {
            let shared = Arc::clone(&named.shared);
            let is_missing =
                !matches!(self.connection.copies.literals.get(name), Some(Literal::Real { .. }));
            if is_missing
                && matches!(purpose, Purpose::Bind(_))
                && self.stand_in(&shared.source, purpose)
            {
                return Ok(Some(Slot::ERRAND));
            }
            return self.require(Request::Bind, vec![name.to_vec()], &[]).map(|()| None);
        }
        // The server reads constants anew whenever it plans anew, by the settings of that moment.
        let context = self.connection.context(flags, &self.state.settings);
        if named.origin == Origin::Deferred {
            let (shared, meaning) = (Arc::clone(&named.shared), named.meaning.clone());
            return Err(
                self.make_way(|this| this.parse_deferred(name, &shared.source, meaning, context))
            );
        }
        let key = named.shared.key ^ u128::from(context);
        if let Some(slot) = self.connection.copies.find(key, named.not_before) {
            return Ok(Some(slot));
        }
        let shared = Arc::clone(&named.shared);
        if self.stand_in(&shared.source, purpose) {
            return Ok(Some(Slot::ERRAND));
        }
        self.sweep();
        Err(self.make_way(|this| {
            let slot = this.connection.copies.new_slot();
            let target = Target::Copy { key, slot, parsed_at: Instant::now() };
            this.restore(&slot.name(), &shared.source, target);
        }))
    }

    fn locate_unnamed(&mut self, purpose: Purpose) -> Decision<Option<Slot>> {
        let unnamed = self.state.statements.unnamed_mut();
        let source = unnamed.and_then(|unnamed| {
            unnamed.is_bound |= matches!(purpose, Purpose::Bind(_));
            unnamed.source.as_ref()
        });
        if self.connection.copies.has_unnamed {
            return Ok(None);
        }
        let Some(source) = source.cloned() else {
            // The server must not find another client's.
            self.ahead().close(b"");
            return Ok(None);
        };
        if self.stand_in(&source, purpose) {
            return Ok(Some(Slot::ERRAND));
        }
        Err(self.make_way(|this| this.restore(b"", &source, Target::Unnamed)))
    }

    /// Some requests are answered from a statement's types alone, even in a failed transaction, where
    /// its text could not be parsed. An empty statement with those types gets the same answer.
    fn stand_in(&mut self, source: &Source, purpose: Purpose) -> bool {
        let suffices = match purpose {
            Purpose::Bind(count) => count.is_some_and(|count| count != source.parameters()),
            Purpose::Describe => source.returns_no_rows(),
        };
        if matches!(purpose, Purpose::Describe) {
            self.progress.described_types = Some(source.types.clone());
        }
        if suffices {
            self.ahead().close(&Slot::ERRAND.name());
            self.ahead().parse(&Slot::ERRAND.name(), b"", &source.types);
        }
        suffices
    }

    fn restore(&mut self, name: &[u8], source: &Source, target: Target) {
        let serial = self.parse_and_describe(name, source);
        self.note(serial, Note::Restore(target, source.shape));
    }

    /// Once a server has described it, it is a statement like any other.
    fn parse_deferred(&mut self, name: &[u8], source: &Source, meaning: Meaning, context: u64) {
        self.sweep();
        let (slot, now) = (self.connection.copies.new_slot(), &self.connection.reports);
        let is_private = self.is_unsettled()
            || meaning.effects.flags.contains(Flags::UNSHAREABLE)
            || source.parsed_under.as_ref().is_some_and(|then| then.digest() != now.digest());
        let serial = self.parse_and_describe(&slot.name(), source);
        let (name, slot, source) = (name.to_vec(), Some((slot, Instant::now())), source.clone());
        let draft = Draft {
            name,
            slot,
            source,
            meaning,
            context,
            is_private,
            attempt: None,
            charge: None,
            served_by: None,
        };
        self.note(serial, Note::Draft(draft));
    }

    fn parse_and_describe(&mut self, name: &[u8], source: &Source) -> Serial {
        self.as_first_parsed(source, |out| {
            out.parse(name, &source.text, &source.types);
            out.describe(name)
        })
    }

    /// Makes a statement that the client has under its own name, or just takes that name.
    pub(super) fn make_literal(&mut self, name: &[u8], is_real: bool) {
        let Some(named) = self.state.statements.get(name) else { return };
        let (sql, shared, real) = (named.sql(name), Arc::clone(&named.shared), named.literal());
        let source = &shared.source;
        if self.connection.copies.literals.contains_key(name) {
            let serial = self.ahead().close(name);
            self.note(serial, Note::Literal(name.to_vec(), None));
        }
        let (serial, literal) = match sql {
            _ if !is_real => {
                (self.ahead().parse(name, b"", to_server::NO_TYPES), Literal::Placeholder)
            }
            Some(sql) => (self.as_first_parsed(source, |out| out.run(&sql)), real),
            None => {
                let parse = |out: &mut Outgoing<'_>| out.parse(name, &source.text, &source.types);
                (self.as_first_parsed(source, parse), real)
            }
        };
        self.note(serial, Note::Literal(name.to_vec(), Some(literal)));
    }

    /// Has `parse` run under the encoding, time zone and so on that the text was first read by.
    fn as_first_parsed(
        &mut self,
        source: &Source,
        parse: impl FnOnce(&mut Outgoing<'_>) -> Serial,
    ) -> Serial {
        let (now, is_swayed) = (&self.connection.reports, self.progress.is_swayed);
        let switch = source.parsed_under.as_ref().and_then(|then| switch(then, now, is_swayed));
        let mut out = self.ahead();
        let Some((there, back)) = switch else { return parse(&mut out) };
        out.run(there.as_bytes());
        let serial = parse(&mut out);
        out.run(back.as_bytes());
        serial
    }
}

/// SQL that goes to the settings of `then`, and SQL that comes back. Only the server is sure of the
/// present values, so it keeps them meanwhile.
pub(super) fn switch(then: &Reports, now: &Reports, is_swayed: bool) -> Option<(String, String)> {
    let set = |name: &str, value: &str| format!("pg_catalog.set_config({name}, {value}, true)");
    let get = |name: &str| format!("pg_catalog.current_setting({name})");
    let (mut there, mut back) = (Vec::new(), Vec::new());
    for name in &PARSER_SETTINGS[..REPORTED] {
        if let Some(value) =
            then.get(name).filter(|&value| is_swayed || now.get(name) != Some(value))
        {
            let (kept, name) = (assign::text(&[b"stillwell.", *name].concat()), assign::text(name));
            there.extend([set(&kept, &get(&name)), set(&name, &assign::text(value))]);
            back.push(set(&name, &get(&kept)));
        }
    }
    let select = |calls: Vec<String>| format!("SELECT {}", calls.join(", "));
    (!there.is_empty()).then(|| (select(there), select(back)))
}
