//! One direction of a relay: messages are found by their headers and leave as byte ranges.

use std::ops::Range;

use stillwell_runtime::net::Buffer;

use super::{Fields, Malformed};

/// A message is offered for a decision once it is whole, or this much of its body is in hand.
/// So a peer that stalls inside a small message has sent nothing, as far as the other can tell.
pub(crate) const HEAD: usize = 8 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) tag: u8,
    /// Of the body alone.
    pub(crate) length: usize,
}

impl Header {
    pub(crate) const SIZE: usize = 5;

    /// The header at the start of `bytes`, if all of it is there.
    #[inline]
    pub(crate) fn parse(bytes: &[u8]) -> Result<Option<Self>, Malformed> {
        let Ok([tag, length @ ..]) = Fields(bytes).array::<{ Self::SIZE }>() else {
            return Ok(None);
        };
        match i32::from_be_bytes(length) {
            length @ 4.. => Ok(Some(Self { tag, length: length as usize - 4 })),
            _ => Err(Malformed),
        }
    }
}

/// Bytes go into [`Self::inbox`]; each message that [`Self::next`] offers is forwarded or
/// discarded; and what may be written on shows in [`Self::output`].
///
/// Forwarding copies nothing. Discarding or inserting moves what is already cleared to a second
/// buffer, so the output is always one slice and one `send`. Memory is constant for as long as the
/// owner reads only when `output` is empty and `next` wants more.
#[derive(Debug, Default)]
pub(crate) struct Lane {
    inbox: Buffer,
    /// How many bytes at the start of `inbox` are output. They follow `edited`.
    cleared: usize,
    edited: Buffer,
    /// Bytes of the last message decided on that have not yet arrived.
    missing: usize,
    discarding: bool,
}

impl Lane {
    pub(crate) fn new(inbox: Buffer) -> Self {
        Self { inbox, ..Self::default() }
    }

    /// Only for appending and compacting.
    #[inline]
    pub(crate) fn inbox(&mut self) -> &mut Buffer {
        &mut self.inbox
    }

    /// Offers the same message until it is forwarded or discarded. `None` asks for more bytes.
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<Option<Header>, Malformed> {
        if self.missing != 0 {
            self.advance();
        }
        let waiting = self.waiting();
        let header = Header::parse(waiting)?;
        Ok(header.filter(|header| waiting.len() >= Header::SIZE + header.length.min(HEAD)))
    }

    /// The body of the message on offer, or its first [`HEAD`] bytes.
    #[inline]
    pub(crate) fn head(&self, header: Header) -> &[u8] {
        &self.waiting()[Header::SIZE..][..header.length.min(HEAD)]
    }

    /// The body of the message on offer, once all of it is there.
    #[inline]
    pub(crate) fn body(&self, header: Header) -> Option<&[u8]> {
        self.waiting()[Header::SIZE..].get(..header.length)
    }

    /// More of the last message decided on, which [`Self::next`] is about to pass, and whether it
    /// is the rest.
    pub(crate) fn arriving(&self) -> (&[u8], bool) {
        let count = self.missing.min(self.waiting().len());
        (&self.waiting()[..count], count == self.missing)
    }

    /// What has arrived and awaits a decision.
    #[inline]
    pub(crate) fn waiting(&self) -> &[u8] {
        &self.inbox[self.cleared..]
    }

    #[inline]
    pub(crate) fn forward(&mut self, header: Header) {
        (self.missing, self.discarding) = (Header::SIZE + header.length, false);
        self.advance();
    }

    /// Forwards the message with `new` in place of a part of its head.
    #[inline]
    pub(crate) fn forward_with(&mut self, header: Header, part: Range<usize>, new: &[u8]) {
        self.set_aside();
        let length = (4 + header.length - part.len() + new.len()) as u32;
        self.edited.push(header.tag);
        for bytes in [&length.to_be_bytes(), &self.inbox[Header::SIZE..][..part.start], new] {
            self.edited.extend_from_slice(bytes);
        }
        self.inbox.consume(Header::SIZE + part.end);
        (self.missing, self.discarding) = (header.length - part.end, false);
        self.advance();
    }

    pub(crate) fn discard(&mut self, header: Header) {
        self.set_aside();
        (self.missing, self.discarding) = (Header::SIZE + header.length, true);
        self.advance();
    }

    /// Where to append whole messages of our own. Requires [`Self::is_between_messages`].
    pub(crate) fn insert(&mut self) -> &mut Buffer {
        debug_assert!(self.is_between_messages());
        self.set_aside();
        &mut self.edited
    }

    /// Has whole messages offered again, before all that waits. The last one decided on must be whole.
    pub(crate) fn put_back(&mut self, mut messages: Buffer) {
        debug_assert_eq!(self.missing, 0);
        self.set_aside();
        messages.append(&mut self.inbox);
        self.inbox = messages;
    }

    /// Whether the output ends where a message does.
    #[inline]
    pub(crate) fn is_between_messages(&self) -> bool {
        self.missing == 0 || self.discarding
    }

    /// How much of a message is still to come, if all of it that has come has been written on.
    pub(crate) fn stalled_at(&self) -> Option<usize> {
        (!self.is_between_messages() && !self.has_output()).then_some(self.missing)
    }

    /// Whether all that has arrived is whole messages, and each has been decided on.
    #[inline]
    pub(crate) fn is_exhausted(&self) -> bool {
        self.missing == 0 && self.waiting().is_empty()
    }

    /// Whether the end of a message that was discarded is still to come.
    pub(crate) fn is_discarding(&self) -> bool {
        self.missing != 0 && self.discarding
    }

    #[inline]
    pub(crate) fn has_output(&self) -> bool {
        self.cleared != 0 || !self.edited.is_empty()
    }

    #[inline]
    pub(crate) fn output(&mut self) -> &[u8] {
        if self.edited.is_empty() {
            return &self.inbox[..self.cleared];
        }
        self.set_aside();
        &self.edited
    }

    /// Takes `count` bytes off what [`Self::output`] last gave.
    #[inline]
    pub(crate) fn written(&mut self, count: usize) {
        if self.edited.is_empty() {
            self.inbox.consume(count);
            self.cleared -= count;
        } else {
            self.edited.consume(count);
        }
    }

    /// Throws the output away, for a peer that is no longer there.
    pub(crate) fn drop_output(&mut self) {
        let count = self.output().len();
        self.written(count);
    }

    /// The same, along with the rest of a message that was on its way there.
    pub(crate) fn break_off(&mut self) {
        self.drop_output();
        self.discarding = true;
    }

    #[inline]
    fn advance(&mut self) {
        let arrived = self.missing.min(self.inbox.len() - self.cleared);
        self.missing -= arrived;
        if self.discarding {
            self.inbox.consume(arrived);
        } else {
            self.cleared += arrived;
        }
    }

    fn set_aside(&mut self) {
        if self.cleared != 0 {
            self.edited.extend_from_slice(&self.inbox[..self.cleared]);
            self.inbox.consume(self.cleared);
            self.cleared = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::wire::framed;

    #[test]
    fn lengths_below_four_and_negative_ones_are_malformed() {
        for length in [0, 3, i32::MAX as u32 + 1, u32::MAX] {
            let bytes = [&b"Q"[..], &length.to_be_bytes()].concat();
            assert_eq!(Header::parse(&bytes), Err(Malformed));
        }
    }

    #[test]
    fn a_small_message_is_offered_only_when_it_is_whole() {
        let message = framed(b'Q', b"select 1\0");
        let mut lane = Lane::new(Buffer::from(&message[..message.len() - 1]));
        assert_eq!(lane.next(), Ok(None));
        lane.inbox().push(0);
        assert_eq!(lane.next(), Ok(Some(Header { tag: b'Q', length: 9 })));
    }

    proptest! {
        #[test]
        fn edits_hold_however_the_bytes_are_cut(
            messages in prop::collection::vec((0..3u8, prop_oneof![0..20usize, 0..3 * HEAD]), 0..12),
            read in 1..2 * HEAD,
            write in 64..2 * HEAD,
        ) {
            const DISCARD: u8 = 0;
            const INSERT_BEFORE: u8 = 1;
            let (mut input, mut expected) = (Vec::<u8>::new(), Vec::<u8>::new());
            for (index, &(tag, length)) in messages.iter().enumerate() {
                let message = framed(tag, &vec![index as u8; length]);
                input.extend(&message);
                expected.extend(if tag == INSERT_BEFORE { &b"new"[..] } else { b"" });
                expected.extend(if tag == DISCARD { &[][..] } else { &message });
            }
            let (mut lane, mut output) = (Lane::default(), Vec::<u8>::new());
            for chunk in input.chunks(read) {
                lane.inbox().extend_from_slice(chunk);
                while let Some(header) = lane.next().unwrap() {
                    if header.tag == INSERT_BEFORE {
                        lane.insert().extend_from_slice(b"new");
                    }
                    if header.tag == DISCARD { lane.discard(header) } else { lane.forward(header) }
                }
                while lane.has_output() {
                    let count = lane.output().len().min(write);
                    output.extend(&lane.output()[..count]);
                    lane.written(count);
                }
                prop_assert!(lane.waiting().len() < Header::SIZE + HEAD);
            }
            prop_assert!(output == expected);
            prop_assert!(lane.is_between_messages() && lane.waiting().is_empty());
        }
    }
}
