//! Whether what a server has sent can be a message at all.

use super::Break;
use crate::failure::Failure;
use crate::session::replies::Replies;
use crate::wire::tag::server;
use crate::wire::{Header, Malformed};

#[inline]
pub(super) fn vet(Header { tag, length }: Header) -> Result<(), Break> {
    match server::longest(tag) {
        Some(longest) if length <= longest => Ok(()),
        Some(_) => Err(malformed(Malformed)),
        None => Err(unexpected(tag)),
    }
}

/// The rest of a message that is wrong from its first bytes may never come.
#[inline(never)]
pub(super) fn vet_beginning(bytes: &[u8], replies: &Replies) -> Result<(), Break> {
    let &[tag, ..] = bytes else { return Ok(()) };
    if !(replies.is_waiting() || server::is_asynchronous(tag) || tag == server::ERROR) {
        return Err(unexpected(tag));
    }
    vet(Header::parse(bytes).map_err(malformed)?.unwrap_or(Header { tag, length: 0 }))
}

pub(super) fn malformed(error: Malformed) -> Break {
    Break::ServerFault(Failure::server_protocol(error))
}

pub(super) fn unexpected(tag: u8) -> Break {
    Break::ServerFault(Failure::server_protocol(format_args!(
        "unexpected message {:?}",
        tag as char
    )))
}
