//! Parse, Bind, Describe, Execute and Close.

use std::sync::Arc;
use std::time::Instant;

use super::needs::has_needs;
use super::restore::Purpose;
use super::{Body, Decision, Dispatch, Held, Sending};
use crate::failure::{Failure, Reason};
use crate::session::assign;
use crate::session::lore::Attempt;
use crate::session::pending::{Draft, Note, Script};
use crate::session::pins::Cause;
use crate::session::replies::Request;
use crate::session::statements::{Literal, Meaning, Named};
use crate::sql::{Effects, Flags, Reset};
use crate::wire::tag::object;
use crate::wire::{Fields, Malformed, cut_name, to_server};

/// An unnamed statement of up to this size doesn't count against `max_prepared_bytes`, whose
/// counter all workers share.
pub(super) const UNCOUNTED: usize = 4096;
/// Of those in one transaction whose Execute needs looking after.
const PORTAL_LIMIT: usize = 1024;

impl Dispatch<'_> {
    /// The server parses the client's text at once, so errors come when they would directly.
    #[inline(never)]
    pub(super) fn parse(&mut self, body: Body<'_>) -> Decision {
        let mut fields = Fields(body.bytes);
        let Ok(given) = fields.text() else { return self.malformed(Request::Parse, body) };
        let name = self.vet(given)?;
        if !name.is_empty() && self.effects_of(name)?.is_some() {
            return Ok(self.clash(name));
        }
        let text = if body.is_whole() { fields.text().unwrap_or(fields.rest()) } else { b"" };
        let lifetime = self.terms.repeated_lifetime.filter(|_| given.is_empty());
        let candidate = lifetime.and_then(|lifetime| self.candidate(body, lifetime));
        if candidate.is_some_and(|candidate| self.serve_repeat(candidate, text, body.length)) {
            return Ok(Sending::Replaced);
        }
        let meaning = Meaning::of(text, self.dialect(), &self.connection.catalog);
        let (size, flags) = (body.length, meaning.effects.flags);
        if !meaning.effects.details().executes.is_empty() {
            self.provide(Request::Parse, &meaning.effects, text)?;
        }
        if !name.is_empty() {
            self.check_room(Named::cost(size))?;
            self.sweep();
        }
        let is_counted = name.is_empty() && size > UNCOUNTED;
        if !body.is_whole() || is_counted && !self.terms.store.has_room(size) {
            return self.parse_resident(name, meaning, body);
        }

        let candidate = candidate.filter(|&it| self.wants_copy(it, text, &meaning.effects));
        let (is_unsettled, has_literal) = (self.is_unsettled(), flags.contains(Flags::HAS_LITERAL));
        let mut source = self.connection.pending.source();
        source.text.extend_from_slice(text);
        source.types.extend_from_slice(fields.rest());
        source.parsed_under =
            (has_literal && !self.progress.is_swayed).then(|| self.connection.reports.clone());
        let slot = (!name.is_empty()).then(|| self.connection.copies.new_slot());
        let draft = Draft {
            name: name.to_vec(),
            slot: slot.map(|slot| (slot, Instant::now())),
            source,
            meaning,
            context: slot.map_or(0, |_| self.connection.context(flags, &self.state.settings)),
            is_private: is_unsettled || flags.contains(Flags::UNSHAREABLE),
            attempt: (slot.is_some() && !is_unsettled)
                .then(|| Attempt::new(text, fields.rest(), &self.state.settings)),
            charge: is_counted.then(|| self.terms.store.charge(size)),
            served_by: None,
        };
        let parse = self.pass(Request::Parse);
        let describe = match slot {
            Some(slot) => self.behind().describe(&slot.name()),
            None => {
                self.drop_unnamed(parse);
                self.behind().describe(b"")
            }
        };
        self.note(describe, Note::Draft(draft));
        if let Some(candidate) = candidate {
            self.make_copy(candidate, text, fields.rest());
        }
        Ok(slot.map_or(Sending::AsItIs, |slot| Sending::Renamed(0..given.len(), slot)))
    }

    fn parse_resident(&mut self, name: &[u8], meaning: Meaning, body: Body<'_>) -> Decision {
        if !body.is_whole() {
            self.start_long_text(Request::Parse)?;
        }
        let serial = self.pass(Request::Parse);
        self.note(serial, Note::Drop(name.to_vec()));
        self.note_and_wait(serial, Note::Resident(name.to_vec(), meaning, body.length));
        Ok(Sending::AsItIs)
    }

    /// Lets the server refuse a name that is taken, unless it finds fault with the text first.
    fn clash(&mut self, name: &[u8]) -> Sending {
        let has_literal = self.connection.copies.literals.contains_key(name);
        if !has_literal || self.connection.pending.latest(name).is_some() {
            let serial = self.ahead().parse(name, b"", to_server::NO_TYPES);
            self.note_and_wait(serial, Note::Literal(name.to_vec(), Some(Literal::Placeholder)));
        }
        self.pass(Request::Parse);
        Sending::AsItIs
    }

    #[inline(never)]
    pub(super) fn bind(&mut self, body: Body<'_>) -> Decision {
        let mut fields = Fields(body.bytes);
        let (Ok(portal), Ok(given)) = (fields.text(), fields.text()) else {
            return self.malformed(Request::Bind, body);
        };
        let name = self.vet(given)?;
        let effects = self.effects_of(name)?.unwrap_or_default();
        if has_needs(&effects) {
            let executed = self.provide(Request::Bind, &effects, &self.text_of(name))?;
            self.trace(&executed);
        }
        let count = skip_formats(&mut fields).and_then(|()| fields.u16()).ok();
        let slot = self.locate(name, effects.flags, Purpose::Bind(count))?;
        self.pass_bind(portal, effects, fields, count.unwrap_or(0))?;
        let start = portal.len() + 1;
        Ok(slot.map_or(Sending::AsItIs, |slot| Sending::Renamed(start..start + given.len(), slot)))
    }

    /// `values` is at the first of `count` parameters.
    #[inline]
    pub(super) fn pass_bind(
        &mut self,
        portal: &[u8],
        mut effects: Effects,
        values: Fields<'_>,
        count: u16,
    ) -> Decision<()> {
        if effects.flags.intersects(Flags::SETS | Flags::OPAQUE | Flags::COMPUTES_NAME) {
            self.read_parameters(&mut effects, values, count);
        }
        let details = effects.details();
        let needs_care = !(details.commands.is_empty()
            && details.executes.is_empty()
            && details.resets.is_empty());
        if needs_care && self.connection.portals.len() >= PORTAL_LIMIT {
            let message = format!("over {PORTAL_LIMIT} portals that change the session are open");
            return Err(self.refuse(Failure::new(Reason::PreparedLimit, message)));
        }
        self.trace(&effects);
        self.progress.has_bound = true;
        let (serial, portals) = (self.pass(Request::Bind), &self.connection.portals);
        if needs_care || !portals.is_empty() && portals.contains_key(cut_name(portal)) {
            let note = Note::Portal(cut_name(portal).to_vec(), needs_care.then_some(effects));
            self.note_and_wait(serial, note);
        }
        Ok(())
    }

    /// Any of them may be the name of a setting, and `set_config` takes NULL for a reset.
    fn read_parameters(&mut self, effects: &mut Effects, mut values: Fields<'_>, count: u16) {
        let (mut has_null, traces) = (false, &mut self.connection.traces);
        for value in (0..count).map_while(|_| values.value().ok()) {
            match value {
                Some(value) if effects.flags.intersects(Flags::OPAQUE | Flags::COMPUTES_NAME) => {
                    traces.note_parameter(value);
                }
                Some(_) => {}
                None => has_null = true,
            }
        }
        if has_null && effects.flags.intersects(Flags::SETS | Flags::COMPUTES_NAME) {
            let details = Arc::make_mut(effects.details.get_or_insert_default());
            let names = details.settings.iter().chain(&traces.candidates);
            let names = names.filter(|name| self.state.profile.settings.get(name).is_some());
            for name in names.cloned().map(Some) {
                details.resets.push(Reset { statement: 0, name, local: false, certain: false });
            }
            effects.flags |= Flags::RESETS;
        }
    }

    #[inline(never)]
    pub(super) fn describe(&mut self, body: Body<'_>) -> Decision {
        let mut slot = None;
        if let Some(given) = statement_in(body) {
            let name = self.vet(given)?;
            let effects = self.effects_of(name)?.unwrap_or_default();
            if !effects.details().executes.is_empty() {
                self.provide(Request::Describe, &effects, b"")?;
            }
            slot = self.locate(name, effects.flags, Purpose::Describe)?.zip(Some(given.len()));
        }
        self.pass(Request::Describe);
        Ok(slot.map_or(Sending::AsItIs, |(slot, length)| Sending::Renamed(1..1 + length, slot)))
    }

    #[inline(never)]
    pub(super) fn execute(&mut self, body: Body<'_>) -> Decision {
        self.progress.has_executed = true;
        let portals = &self.connection.portals;
        let portal = || cut_name(Fields(body.bytes).text().unwrap_or_default());
        let Some(effects) = (!portals.is_empty()).then(|| portals.get(portal())).flatten() else {
            self.pass(Request::Execute);
            return Ok(Sending::AsItIs);
        };
        let effects = self.provide(Request::Execute, &effects.clone(), b"")?;
        self.trace(&effects);
        self.trace_resets(&effects, true);
        let (serial, commands) = (self.pass(Request::Execute), self.commands(&effects));
        if !commands.is_empty() {
            self.note_and_wait(
                serial,
                Note::Script(Script { commands: commands.into(), ..Script::default() }),
            );
        }
        let startup = Arc::clone(&self.state.profile.settings);
        for reset in &effects.details().resets {
            for sql in assign::after_reset(reset, &startup) {
                self.behind().run(sql.as_bytes());
            }
        }
        Ok(Sending::AsItIs)
    }

    /// It goes out under the client's name, and closes a literal if there is one. A copy stays.
    #[inline(never)]
    pub(super) fn close(&mut self, body: Body<'_>) -> Decision {
        let name = statement_in(body).map(|given| self.vet(given)).transpose()?;
        let serial = self.pass(Request::Close);
        if let Some(name) = name {
            self.note(serial, Note::Drop(name.to_vec()));
        } else if self.connection.pins.has(Cause::Cursor) {
            self.connection.traces.flags |= Flags::HOLDS;
        }
        Ok(Sending::AsItIs)
    }

    /// `None` if the client has no such statement. If a request of this batch makes or drops it, that
    /// is counted on: should it fail, the server skips the rest.
    #[inline]
    fn effects_of(&mut self, name: &[u8]) -> Decision<Option<Effects>> {
        let (connection, statements) = (&*self.connection, &mut self.state.statements);
        if let Some((serial, draft)) = connection.pending.latest(name) {
            if !connection.replies.is_in_open_batch(serial) {
                return Err(Held);
            }
            return Ok(draft.map(|draft| draft.meaning.effects.clone()));
        }
        let catalog = &connection.catalog;
        Ok(if name.is_empty() {
            statements.unnamed_mut().map(|unnamed| {
                let text = unnamed.source.as_ref().map_or(&[][..], |source| &source.text);
                unnamed.meaning.update(text, catalog).clone()
            })
        } else {
            let named = statements.get_mut(name);
            named.map(|named| named.meaning.update(&named.shared.source.text, catalog).clone())
        })
    }

    fn text_of(&self, name: &[u8]) -> Vec<u8> {
        let statements = &self.state.statements;
        let source = match self.connection.pending.latest(name) {
            Some((_, draft)) => draft.map(|draft| &draft.source),
            None if name.is_empty() => statements.unnamed().and_then(|it| it.source.as_ref()),
            None => statements.get(name).map(|named| &named.shared.source),
        };
        source.map(|source| source.text.clone()).unwrap_or_default()
    }

    /// The server says what is wrong with it, unless its names are just too long to be seen here.
    fn malformed(&mut self, request: Request, body: Body<'_>) -> Decision {
        if !body.is_whole() {
            let message = "the name of a portal or a prepared statement is too long";
            return Err(self.refuse(Failure::client_protocol(message)));
        }
        self.pass(request);
        Ok(Sending::AsItIs)
    }
}

/// The name in a Describe or a Close, if that is of a statement and the server will take it.
#[inline]
fn statement_in(body: Body<'_>) -> Option<&[u8]> {
    let mut fields = Fields(body.bytes.strip_prefix(&[object::STATEMENT])?);
    fields.text().ok().filter(|_| fields.rest().is_empty())
}

#[inline]
pub(super) fn skip_formats(fields: &mut Fields<'_>) -> Result<(), Malformed> {
    let count = fields.u16()?;
    fields.bytes(2 * usize::from(count)).map(drop)
}
