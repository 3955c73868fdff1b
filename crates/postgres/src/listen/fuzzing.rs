//! Notifications on a shared connection, and the command tags that a listener is followed by.

use std::sync::Arc;

use stillwell_runtime::net::Buffer;

use super::board::Board;
use super::inbox::Inbox;
use super::unlistens::Unlistens;
use super::{Notification, encoding};
use crate::fuzzing::{Input, split};
use crate::wire::tag::server;

/// A listener gets exactly the notifications on its channel from its marker on, each in a valid
/// message. It loses the channel only after an UNLISTEN.
pub(crate) fn notifications(input: Input<'_>) {
    let (mut board, inbox) = (Board::default(), Arc::new(Inbox::new(usize::MAX)));
    let member = board.join(&inbox).expect("an open board");
    drop(board.subscribe(member, vec![b"a".to_vec()], b"marker"));
    let (mut unlistens, mut has_unlistened) = (Unlistens::default(), false);
    let (bytes, mut expected, mut is_marked) = (input.messages().concat(), Vec::new(), false);
    for (tag, body) in split(&bytes).0 {
        match (tag, Notification::parse(body)) {
            (server::NOTIFICATION, Some(Notification { channel: b"marks", payload, .. })) => {
                board.hear_marker(payload);
                is_marked |= payload == b"marker";
            }
            (server::NOTIFICATION, Some(notification)) => {
                board.hear_notification(&notification, body);
                expected.extend((is_marked && notification.channel == b"a").then(|| body.to_vec()));
                check_form(&notification, body);
            }
            (server::COMMAND_COMPLETE, _) if body == b"UNLISTEN" => {
                unlistens.note_unlisten(None);
                has_unlistened = true;
            }
            (server::COMMAND_COMPLETE, _) => {
                unlistens.note_tag(body);
                has_unlistened |= body == b"DISCARD ALL";
            }
            (server::ERROR, _) => unlistens.note_error(),
            (server::READY, _) => unlistens.note_idle(),
            _ => {}
        }
    }
    let mut delivered = Vec::new();
    let drained = inbox.drain(usize::MAX, |body| {
        delivered.push(body.to_vec());
        Ok(())
    });
    assert!(drained.is_ok() && delivered == expected);
    let outcome = unlistens.take();
    assert!(has_unlistened || !(outcome.surely.has(b"a") || outcome.perhaps.has(b"a")));
}

fn check_form(notification: &Notification<'_>, body: &[u8]) {
    let mut out = Buffer::new();
    notification.write(&mut out);
    assert!(matches!(split(&out), (frames, []) if body.starts_with(frames[0].1)));
    for [from, to] in [[&b"UTF8"[..], b"LATIN1"], [b"LATIN1", b"UTF8"]] {
        if let Some(converted) = encoding::convert(notification.payload, from, to) {
            let back = encoding::convert(&converted, to, from);
            assert_eq!(back.as_deref(), Some(notification.payload));
        }
    }
}
