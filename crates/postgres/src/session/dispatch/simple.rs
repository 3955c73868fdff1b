//! Query and FunctionCall.

use super::needs::has_needs;
use super::{Body, Decision, Dispatch, Held, Sending};
use crate::session::assign;
use crate::session::pending::{Note, Script};
use crate::session::replies::Request;
use crate::settings::ROLE;
use crate::sql::{self, Command, Details, Effects, Flags, Reset};
use crate::wire::{Fields, to_server};

/// The ids of built-in functions, which are the same in every version.
const SET_CONFIG: u32 = 2078;
const CURRVAL: u32 = 1575;
const LASTVAL: u32 = 2559;

impl Dispatch<'_> {
    #[inline]
    pub(super) fn query(&mut self, body: Body<'_>) -> Decision {
        if !body.is_whole() {
            self.start_long_text(Request::Query)?;
            let serial = self.pass(Request::Query);
            self.drop_unnamed(serial);
            return Ok(Sending::AsItIs);
        }
        let text = body.bytes.strip_suffix(&[0]).unwrap_or(body.bytes);
        let effects = sql::classify(text, self.dialect(), &self.connection.catalog);
        if has_needs(&effects) {
            return self.query_with_needs(text, &effects);
        }
        self.trace(&effects);
        let serial = self.pass(Request::Query);
        self.drop_unnamed(serial);
        Ok(Sending::AsItIs)
    }

    #[inline(never)]
    fn query_with_needs(&mut self, text: &[u8], own: &Effects) -> Decision {
        let (details, replies) = (own.details(), &self.connection.replies);
        // Whether it starts a transaction decides how its resets are followed up.
        if !details.resets.is_empty() && replies.awaits_ready() {
            return Err(Held);
        }
        let effects = self.provide(Request::Query, own, text)?;
        self.trace(&effects);
        let mut script = Script { commands: self.commands(&effects).into(), ..Script::default() };
        let spliced = self.splice(text, own, &mut script);
        self.trace_resets(&effects, spliced.is_some());
        let serial = self.pass(Request::Query);
        self.drop_unnamed(serial);
        if spliced.is_some() || !script.commands.is_empty() {
            self.note_and_wait(serial, Note::Script(script));
        }
        let Some(text) = spliced else { return Ok(Sending::AsItIs) };
        to_server::query(self.before, text);
        Ok(Sending::Replaced)
    }

    /// Leaves to the review the resets that may not have been followed up for good. DISCARD ALL
    /// commits at once, so what follows it can be rolled back without it.
    pub(super) fn trace_resets(&mut self, effects: &Effects, are_followed: bool) {
        let Details { resets, commands, .. } = effects.details();
        let is_exact = are_followed && !commands.contains(&Command::DeallocateAll);
        let is_role = |reset: &Reset| assign::is_reset_by(ROLE, reset.name.as_deref());
        let has_role = self.state.profile.settings.get(ROLE).is_some();
        let open = resets
            .iter()
            .filter(|reset| !(is_exact && reset.certain) || is_role(reset) && !has_role);
        self.connection.traces.note_resets(open);
    }

    pub(super) fn commands(&self, effects: &Effects) -> Vec<Command> {
        if self.terms.is_session() { Vec::new() } else { effects.details().commands.clone() }
    }

    /// A function is called by its id, which tells nothing about one that isn't built in.
    #[inline(never)]
    pub(super) fn function_call(&mut self, body: Body<'_>) -> Decision {
        let flags = match Fields(body.bytes).u32() {
            Ok(SET_CONFIG) => Flags::OPAQUE | Flags::COMPUTES_NAME,
            Ok(CURRVAL | LASTVAL) => Flags::READS_SEQUENCE,
            _ => Flags::OPAQUE,
        };
        let effects =
            self.provide(Request::FunctionCall, &Effects { flags, details: None }, b"")?;
        self.trace(&effects);
        self.pass(Request::FunctionCall);
        Ok(Sending::AsItIs)
    }
}
