//! One request and its response. Both ends work out every byte of them from the path.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;

use crate::invariants::{no_cut_message_looks_whole, nobody_gets_other_bytes};
use crate::run::{Run, any_size, milliseconds};

/// The response's header that repeats the path.
pub(super) const ECHO: &str = "x-path";

/// Each body is a stretch of this, from a place of its own.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; 4 << 20];
    Rng::with_seed(0).fill(&mut noise);
    noise
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    Length,
    Chunked,
    Close,
}

/// What the origin is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Conduct {
    Prompt,
    Late(Duration),
    /// Never answers.
    Mute,
    /// Cuts the connection or the stream after this many bytes of its answer.
    Cut(usize),
    /// Answers, and then ends the connection without having said so.
    Leave,
    /// Answers 413 without reading the body.
    Decline,
}

#[derive(Clone, Copy)]
pub(super) struct Order {
    /// In the ledger of POSTs.
    pub(super) id: usize,
    pub(super) seed: u64,
    pub(super) method: &'static str,
    pub(super) upload: &'static [u8],
    pub(super) upload_framing: Framing,
    pub(super) download: &'static [u8],
    pub(super) framing: Framing,
    pub(super) conduct: Conduct,
}

/// As much of a body as has come.
#[derive(Default)]
pub(super) struct Body {
    pub(super) bytes: Vec<u8>,
    pub(super) looks_whole: bool,
}

pub(super) struct Answer {
    pub(super) status: u16,
    /// An answer of the proxy's own has none.
    pub(super) echo: Option<String>,
    pub(super) ends_by_close: bool,
    pub(super) body: Body,
}

impl Order {
    pub(super) fn new(id: usize, seed: u64) -> Self {
        let chance = &mut Rng::with_seed(seed);
        let method = ["GET", "GET", "POST", "POST", "PUT"][chance.usize(..5)];
        let (has_body, upload, download) = (method != "GET", stretch(chance), stretch(chance));
        let conduct = match chance.u32(..600) {
            0 => Conduct::Mute,
            1..12 => Conduct::Late(milliseconds(chance, 600)),
            12..18 => Conduct::Cut(0),
            18..24 => Conduct::Cut(chance.usize(..100)),
            24..48 => Conduct::Cut(chance.usize(..download.len() + 30) + 70),
            48..56 => Conduct::Leave,
            56..60 => Conduct::Decline,
            _ => Conduct::Prompt,
        };
        // A close costs a connection, so it is rare unless that is to be cut anyway.
        let rarity = if matches!(conduct, Conduct::Cut(_)) { 1 } else { 4 };
        let framings = [Framing::Length, Framing::Chunked].repeat(rarity);
        Self {
            id,
            seed,
            method,
            upload: if has_body { upload } else { &[] },
            upload_framing: if has_body { framings[chance.usize(..2)] } else { Framing::Length },
            download,
            framing: framings.get(chance.usize(..=2 * rarity)).copied().unwrap_or(Framing::Close),
            conduct,
        }
    }

    pub(super) fn parse(path: &str) -> Option<Self> {
        let (id, seed) = path.strip_prefix('/')?.split_once('/')?;
        Some(Self::new(id.parse().ok()?, seed.parse().ok()?))
    }

    pub(super) fn path(&self) -> String {
        format!("/{}/{}", self.id, self.seed)
    }

    pub(super) fn is_post(&self) -> bool {
        self.method == "POST"
    }

    pub(super) fn has_body(&self) -> bool {
        self.method != "GET"
    }
}

impl fmt::Display for Order {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { upload_framing, framing, conduct, .. } = self;
        let (method, path) = (self.method, self.path());
        write!(formatter, "{method} {path} ({upload_framing:?}, {framing:?}, {conduct:?})")
    }
}

impl Body {
    pub(super) fn check(&self, run: &Run, what: impl fmt::Display, sent: &[u8]) {
        nobody_gets_other_bytes(run, &what, sent, &self.bytes);
        if self.looks_whole {
            no_cut_message_looks_whole(run, what, sent.len(), self.bytes.len());
        }
    }
}

/// Mostly small, and now and then more than sockets hold.
fn stretch(chance: &mut Rng) -> &'static [u8] {
    let length = match chance.u8(..100) {
        0 => chance.usize(..1 << 20),
        1..10 => chance.usize(..1 << 17),
        _ => any_size(chance, 14),
    };
    &NOISE[chance.usize(..3 << 20)..][..length]
}

/// Splits a body into a few chunks or frames.
pub(super) fn pieces(body: &[u8], seed: u64) -> impl Iterator<Item = &[u8]> {
    body.chunks(1 + body.len() / (1 + seed % 5) as usize)
}
