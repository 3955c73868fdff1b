//! Compressing a response's body on its way to the client.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::mem;
use std::sync::Arc;

use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use stillwell_config::policy::{Compression, Encoding};
use stillwell_runtime::net::Buffer;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::failure::Failure;
use crate::wire::{Body, Final, Text};

/// An encoder takes some 300 KiB for as long as its client cares to read.
static ROOM: Semaphore = Semaphore::const_new(1024);

/// Fields that vouch for the very bytes of a body.
const DIGESTS: [&str; 4] = ["content-digest", "content-md5", "digest", "repr-digest"];

#[derive(Debug)]
pub(crate) struct Compressor {
    config: Arc<Compression>,
    encoding: Encoding,
    /// Of the copies that the client has, without their `W/`.
    weak_tags: Vec<Box<[u8]>>,
    /// `None` unless a response is being compressed.
    encoder: Option<(Encoder, SemaphorePermit<'static>)>,
}

#[derive(Debug)]
enum Encoder {
    Gzip(GzEncoder<Vec<u8>>),
    Zlib(ZlibEncoder<Vec<u8>>),
    Raw(DeflateEncoder<Vec<u8>>),
}

impl Compressor {
    /// `None` if the client takes none of the encodings, or wants the server's own bytes.
    pub(crate) fn for_request(config: &Arc<Compression>, request: &Text) -> Option<Box<Self>> {
        if forbids_change(request) {
            return None;
        }
        let offers = || request.elements("accept-encoding").map(offer);
        let is_named =
            |it: &Encoding| offers().any(|(word, _)| word.eq_ignore_ascii_case(name(*it)));
        // A `*` stands for those that are not named.
        let other = config.encodings.iter().find(|it| !is_named(it));
        let usable = offers().filter(|(_, liking)| *liking > 0.0).filter_map(|(wanted, liking)| {
            let named = config.encodings.iter().find(|it| wanted.eq_ignore_ascii_case(name(**it)));
            Some((*named.or(other.filter(|_| wanted == b"*"))?, liking))
        });
        let (encoding, best) =
            usable.reduce(|best, next| if next.1 > best.1 { next } else { best })?;
        if offers().any(|(word, liking)| word.eq_ignore_ascii_case(b"identity") && liking > best) {
            return None;
        }
        let tags = request.elements("if-none-match");
        let weak_tags = tags.filter_map(|tag| tag.strip_prefix(b"W/").map(Box::from)).collect();
        Some(Box::new(Self { config: Arc::clone(config), encoding, weak_tags, encoder: None }))
    }

    /// Decides whether this response is compressed, and if so makes its head say that.
    pub(super) fn begin(&mut self, head: &mut Text, response: &mut Final) {
        self.encoder = None;
        if response.status == 304 {
            return self.revalidate(head);
        }
        if !(200..=203).contains(&response.status)
            || response.body.is_complete()
            || response.is_stream
            || response.body.bytes_left().is_some_and(|size| size < self.config.min_size as u64)
            || !self.suits(head)
        {
            return;
        }
        let Ok(room) = ROOM.try_acquire() else { return };
        weaken_tag(head);
        vary_by_encoding(head);
        // Trailers are not passed on, and a range would be one of other bytes.
        ["content-length", "trailer", "accept-ranges"].iter().for_each(|name| head.remove(name));
        head.set("Transfer-Encoding", b"chunked");
        head.add("Content-Encoding", name(self.encoding));
        response.body.unframe();
        let level = flate2::Compression::fast();
        let encoder = match self.encoding {
            Encoding::Gzip => Encoder::Gzip(GzEncoder::new(Vec::new(), level)),
            Encoding::Deflate => Encoder::Zlib(ZlibEncoder::new(Vec::new(), level)),
            Encoding::RawDeflate => Encoder::Raw(DeflateEncoder::new(Vec::new(), level)),
        };
        self.encoder = Some((encoder, room));
    }

    /// A cache copies the fields of a 304 over those that it has stored, so they must not undo what
    /// compression has changed (RFC 9110, section 15.4.5).
    fn revalidate(&self, head: &mut Text) {
        if head.value("etag").is_some_and(|tag| self.weak_tags.iter().any(|held| **held == *tag)) {
            weaken_tag(head);
            head.remove("accept-ranges");
        }
        // Without one, the stored Vary stays, and that may name more than we know of.
        if head.value("vary").is_some() {
            vary_by_encoding(head);
        }
        head.remove("content-length");
    }

    fn suits(&self, head: &Text) -> bool {
        let kind = head.value("content-type").unwrap_or_default();
        let is_of = |start: &str| {
            kind.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
        };
        let is_sound_tag =
            |tag: &[u8]| matches!(tag.strip_prefix(b"W/").unwrap_or(tag), [b'"', .., b'"']);
        (self.config.types.is_empty() || self.config.types.iter().any(|start| is_of(start)))
            && !is_of("multipart")
            && head.value("content-encoding").is_none()
            && !forbids_change(head)
            && !head.fields().any(|field| DIGESTS.iter().any(|name| field.is(name)))
            && head.values("etag").enumerate().all(|(index, tag)| index == 0 && is_sound_tag(tag))
    }

    /// Has `step` move some of `body`, and puts that in `output`. Nothing is held back, so a
    /// response that comes slowly still reaches the client piece by piece.
    #[inline(never)]
    pub(super) fn pass(
        &mut self,
        body: &mut Body,
        output: &mut Buffer,
        step: impl FnOnce(&mut Body, &mut Buffer) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let Some((encoder, _)) = &mut self.encoder else { return step(body, output) };
        let mut plain = Buffer::new();
        step(body, &mut plain)?;
        let is_last = body.is_complete();
        if plain.is_empty() && !is_last {
            return Ok(());
        }
        let packed = encoder.pack(&plain, is_last).map_err(|_| Failure::BadResponse)?;
        if !packed.is_empty() {
            // A buffer takes any text.
            let _ = write!(output, "{:x}\r\n", packed.len());
            output.extend_from_slice(&packed);
            output.extend_from_slice(b"\r\n");
        }
        if is_last {
            output.extend_from_slice(b"0\r\n\r\n");
            self.encoder = None;
        }
        Ok(())
    }
}

impl Encoder {
    fn pack(&mut self, plain: &[u8], is_last: bool) -> io::Result<Vec<u8>> {
        macro_rules! pack {
            ($encoder:ident) => {{
                $encoder.write_all(plain)?;
                if is_last { $encoder.try_finish() } else { $encoder.flush() }?;
                Ok(mem::take($encoder.get_mut()))
            }};
        }
        match self {
            Self::Gzip(encoder) => pack!(encoder),
            Self::Zlib(encoder) => pack!(encoder),
            Self::Raw(encoder) => pack!(encoder),
        }
    }
}

fn weaken_tag(head: &mut Text) {
    if let Some(tag) = head.value("etag").filter(|tag| tag.starts_with(b"\"")) {
        head.set("ETag", &[b"W/", tag].concat());
    }
}

fn vary_by_encoding(head: &mut Text) {
    if !head.elements("vary").any(|name| name.eq_ignore_ascii_case(b"accept-encoding")) {
        head.add("Vary", b"Accept-Encoding");
    }
}

fn forbids_change(head: &Text) -> bool {
    head.elements("cache-control").any(|it| it.eq_ignore_ascii_case(b"no-transform"))
}

/// An element of `Accept-Encoding`, and how much the client likes it.
fn offer(element: &[u8]) -> (&[u8], f32) {
    let mut parts = element.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
    let wanted = parts.next().unwrap_or_default();
    let number = parts.find_map(|part| part.strip_prefix(b"q=").or(part.strip_prefix(b"Q=")));
    (wanted, number.map_or(Some(1.0), |it| str::from_utf8(it).ok()?.parse().ok()).unwrap_or(0.0))
}

fn name(encoding: Encoding) -> &'static [u8] {
    if encoding == Encoding::Gzip { b"gzip" } else { b"deflate" }
}
