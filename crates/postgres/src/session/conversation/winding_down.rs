//! Bringing a connection to rest after its client has gone.

use stillwell_config::postgres::PoolMode;

use super::{Conversation, Sides};
use crate::listen::Listening;
use crate::session::outgoing::Outgoing;
use crate::wire::to_server;

impl Conversation<'_> {
    /// Takes the next step, with whatever the client left unfinished undone. A Sync commits, so one
    /// is sent only after a failure or a rollback.
    pub(in crate::session) fn wind_down(&mut self, sides: &mut Sides<'_>) {
        (self.terms.mode, self.attempt) = (PoolMode::Session, None);
        sides.state.listening = Listening::default();
        let (is_idle, has_output) = (sides.connection.is_idle(), sides.upstream.has_output());
        let mut out =
            Outgoing { out: sides.upstream.insert(), replies: &mut sides.connection.replies };
        if out.replies.is_copying_in() {
            out.copy_fail("the client has gone");
        } else if out.replies.needs_fence() {
            out.fence();
        } else if out.replies.is_waiting() {
            if !out.replies.awaits_ready() && !has_output {
                to_server::flush(out.out);
            }
        } else if !is_idle {
            if !out.replies.is_skipping() {
                out.query("ROLLBACK");
            }
            out.sync();
        }
    }
}
