//! The answers to a database's `connect_query`.

use super::prelude;
use crate::fuzzing::{Input, Peer, at_once, split};
use crate::session;
use crate::settings::Reports;

/// Each setting comes from a row of its own.
pub(crate) fn connect_query(input: Input<'_>) {
    let messages = input.messages();
    let count = split(&messages.concat()).0.len();
    let (server, reports) = (&mut Peer::new(messages, input.cuts), &mut Reports::default());
    if let Ok(settings) = at_once(prelude::run(server, "set a.b = 1", reports)) {
        assert!(settings.iter().count() + 2 <= count);
        session::fuzzing::check_replay(&settings);
    }
}
