//! The answers to `auth_query`.

use super::query;
use crate::fuzzing::{Input, Peer, at_once, split};
use crate::wire::Fields;
use crate::wire::tag::server;

/// A secret is taken only from a row that is the user's, and that is the first.
pub(crate) fn user_lookup(input: Input<'_>) {
    let messages = input.messages();
    let bytes = messages.concat();
    let server = &mut Peer::new(messages, input.cuts);
    let Ok(found) = at_once(query::run(server, query::DEFAULT, b"user")) else { return };
    assert!(found.is_listed || !found.is_real());
    if found.is_listed {
        let row = split(&bytes).0.into_iter().find(|&(tag, _)| tag == server::DATA_ROW);
        let mut fields = Fields(row.expect("a row").1);
        assert_eq!((fields.u16(), fields.value()), (Ok(2), Ok(Some(&b"user"[..]))));
    }
}
