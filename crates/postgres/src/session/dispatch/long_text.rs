//! A Query or a Parse that is too long to hold, and is read as it streams past.

use std::sync::Arc;

use super::{Decision, Dispatch};
use crate::session::pending::Note;
use crate::session::replies::Request;
use crate::sql::{Flags, Tail};

pub(in crate::session) struct LongText {
    request: Request,
    tail: Tail,
    /// How many NULs are still to come, up to the one that ends the text.
    ends_left: u8,
}

impl Dispatch<'_> {
    /// What such a text needs is known too late, so it gets beforehand what can be given blindly.
    #[inline(never)]
    pub(super) fn start_long_text(&mut self, request: Request) -> Decision<()> {
        if !self.terms.is_session() {
            self.clear_sequences(request)?;
        }
        let (tail, ends_left) =
            (Tail::new(self.dialect()), if request == Request::Parse { 2 } else { 1 });
        self.progress.long_text = Some(Box::new(LongText { request, tail, ends_left }));
        Ok(())
    }

    /// Takes the next bytes of the body, before they are sent. So the server can't have answered
    /// by the time that the text is known.
    #[inline(never)]
    pub(in crate::session) fn read_long_text(&mut self, mut bytes: &[u8], is_last: bool) {
        let Some(text) = &mut self.progress.long_text else { return };
        while text.ends_left != 0 && !bytes.is_empty() {
            let end = memchr::memchr(0, bytes);
            if text.ends_left == 1 {
                text.tail.feed(&bytes[..end.unwrap_or(bytes.len())], &self.connection.catalog);
            }
            text.ends_left -= u8::from(end.is_some());
            bytes = end.map_or(&[], |end| &bytes[end + 1..]);
        }
        if let Some(text) = self.progress.long_text.take_if(|_| is_last) {
            self.finish_long_text(*text);
        }
    }

    fn finish_long_text(&mut self, text: LongText) {
        let mut effects = text.tail.finish(&self.connection.catalog);
        if let Some(details) = effects.details.as_mut().map(Arc::make_mut)
            && !(details.commands.is_empty() && details.executes.is_empty())
        {
            // The review finds out what they did.
            details.commands.clear();
            effects.flags |= Flags::OPAQUE;
        }
        if text.request == Request::Query {
            self.trace(&effects);
            self.trace_resets(&effects, false);
        } else if let Some(Note::Resident(_, meaning, _)) = self.connection.pending.last_mut() {
            meaning.effects = effects;
        }
    }
}
