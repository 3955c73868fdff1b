//! Pairs replies with requests as the protocol does, without any of the relay's code.

use std::collections::VecDeque;

use memchr::memmem;

pub(crate) type Frame<'a> = (u8, &'a [u8]);

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Audit {
    /// Every reply was in turn. These are the tags of the requests that are still unanswered.
    Owed(Vec<u8>),
    /// So they were up to a COPY or a fatal error, after which nothing is checked.
    Unknown,
    OutOfTurn {
        request: Option<char>,
        reply: char,
    },
}

/// The whole messages at the start of `bytes`, and what is left.
pub(crate) fn split(mut bytes: &[u8]) -> (Vec<Frame<'_>>, &[u8]) {
    let mut frames = Vec::new();
    while let Some((&[tag, ref length @ ..], rest)) = bytes.split_first_chunk::<5>()
        && let Some(length) = (u32::from_be_bytes(*length) as usize).checked_sub(4)
        && let Some((body, rest)) = rest.split_at_checked(length)
    {
        frames.push((tag, body));
        bytes = rest;
    }
    (frames, bytes)
}

/// A request may be answered with an error before all of it has been sent.
pub(crate) fn audit(requests: &[u8], replies: &[u8]) -> Audit {
    let (requests, partial) = split(requests);
    let tags = requests.iter().map(|&(tag, _)| tag).chain(partial.first().copied());
    let mut owed: VecDeque<u8> =
        tags.take_while(|&tag| tag != b'X').filter(|tag| !b"Hdcf".contains(tag)).collect();
    for (reply, body) in split(replies).0 {
        let has = |word: &[u8]| memmem::find(body, word).is_some();
        match (owed.front(), reply) {
            (_, b'N' | b'A' | b'S') => {}
            (_, b'E') if has(b"FATAL") || has(b"PANIC") => return Audit::Unknown,
            (Some(b'Q' | b'E'), b'G') => return Audit::Unknown,
            (Some(b'Q' | b'E'), b'D' | b'H' | b'd' | b'c')
            | (Some(b'Q'), b'T' | b'C' | b'I')
            | (Some(b'Q' | b'F' | b'S'), b'E')
            | (Some(b'D'), b't')
            | (Some(b'F'), b'V') => {}
            (Some(_), b'E') => while owed.pop_front_if(|tag| *tag != b'S').is_some() {},
            (Some(b'Q' | b'F' | b'S'), b'Z')
            | (Some(b'P'), b'1')
            | (Some(b'B'), b'2')
            | (Some(b'C'), b'3')
            | (Some(b'D'), b'T' | b'n')
            | (Some(b'E'), b'C' | b'I' | b's') => drop(owed.pop_front()),
            (request, reply) => {
                let request = request.copied().map(char::from);
                return Audit::OutOfTurn { request, reply: reply.into() };
            }
        }
    }
    Audit::Owed(owed.into())
}
