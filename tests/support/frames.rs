//! HTTP/2 frame by frame, for a peer that does what no library would.

use std::io::{Read, Write};

use super::wire::Wire;

pub(crate) const PREFACE: &str = "PRI * HTTP/2.0||SM||";

pub(crate) const DATA: u8 = 0;
pub(crate) const HEADERS: u8 = 1;
pub(crate) const PRIORITY: u8 = 2;
pub(crate) const RESET: u8 = 3;
pub(crate) const SETTINGS: u8 = 4;
pub(crate) const PING: u8 = 6;
pub(crate) const GOAWAY: u8 = 7;
pub(crate) const CONTINUATION: u8 = 9;

pub(crate) const END_STREAM: u8 = 1;
pub(crate) const END_HEADERS: u8 = 4;
pub(crate) const WHOLE: u8 = END_STREAM | END_HEADERS;
const ACK: u8 = 1;

pub(crate) const GET: [(&str, &str); 4] =
    [(":method", "GET"), (":scheme", "http"), (":authority", "a"), (":path", "/")];

pub(crate) struct Frames(pub(crate) Wire);

#[derive(Debug)]
pub(crate) struct Frame {
    pub(crate) kind: u8,
    pub(crate) flags: u8,
    pub(crate) stream: u32,
    pub(crate) payload: Vec<u8>,
}

impl Frame {
    /// Of a reset or a GOAWAY.
    pub(crate) fn reason(&self) -> h2::Reason {
        let code = &self.payload[if self.kind == GOAWAY { 4 } else { 0 }..];
        u32::from_be_bytes(code[..4].try_into().unwrap()).into()
    }
}

pub(crate) fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// As literals, of less than 127 bytes each.
pub(crate) fn block(fields: &[(&str, &str)]) -> Vec<u8> {
    let literal = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
    fields
        .iter()
        .flat_map(|(name, value)| [vec![0], literal(name), literal(value)].concat())
        .collect()
}

impl Frames {
    pub(crate) fn as_client(mut wire: Wire) -> Self {
        wire.send(PREFACE);
        let mut frames = Self(wire);
        frames.send(SETTINGS, 0, 0, &[]);
        frames
    }

    pub(crate) fn as_server(mut wire: Wire, max_streams: u32) -> Self {
        wire.expect(PREFACE);
        let mut frames = Self(wire);
        frames.send(SETTINGS, 0, 0, &[&[0, 3], &max_streams.to_be_bytes()[..]].concat());
        frames
    }

    /// The peer may have closed, which is for a read to show.
    pub(crate) fn send(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) -> &mut Self {
        let _ = self.0.socket().write_all(&frame(kind, flags, stream, payload));
        self
    }

    pub(crate) fn respond(&mut self, stream: u32, body: &str) -> &mut Self {
        self.send(HEADERS, END_HEADERS, stream, &block(&[(":status", "200")]));
        self.send(DATA, END_STREAM, stream, body.as_bytes())
    }

    pub(crate) fn reset(&mut self, stream: u32, reason: h2::Reason) -> &mut Self {
        self.send(RESET, 0, stream, &u32::from(reason).to_be_bytes())
    }

    pub(crate) fn go_away(&mut self, last_stream: u32) -> &mut Self {
        self.send(GOAWAY, 0, 0, &[last_stream.to_be_bytes(), [0; 4]].concat())
    }

    /// The next frame of one of these kinds.
    #[track_caller]
    pub(crate) fn expect(&mut self, kinds: &[u8]) -> Frame {
        let found = std::iter::from_fn(|| self.next()).find(|frame| kinds.contains(&frame.kind));
        found.expect("the connection ended first")
    }

    /// Acknowledges what must be. `None` at the end of the connection.
    pub(crate) fn next(&mut self) -> Option<Frame> {
        let mut head = [0; 9];
        match self.0.0.read_exact(&mut head) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => panic!("no frame came"),
            read => read.ok()?,
        }
        let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        self.0.0.read_exact(&mut payload).ok()?;
        let (kind, flags) = (head[3], head[4]);
        match kind {
            SETTINGS if flags == 0 => _ = self.send(SETTINGS, ACK, 0, &[]),
            PING if flags == 0 => _ = self.send(PING, ACK, 0, &payload),
            _ => {}
        }
        Some(Frame {
            kind,
            flags,
            stream: u32::from_be_bytes(head[5..].try_into().unwrap()),
            payload,
        })
    }

    pub(crate) fn expect_close(&mut self) {
        while self.next().is_some() {}
    }
}
