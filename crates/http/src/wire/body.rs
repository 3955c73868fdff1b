//! A body on its way from one peer's framing to the other's.

use stillwell_runtime::net::Buffer;

use super::Version;
use super::chunks::{Chunks, Piece};
use super::fields::Nominated;
use super::syntax::write_number_line;
use crate::failure::Failure;

#[derive(Debug)]
pub(crate) struct Body {
    source: Source,
    /// The receiver gets chunks. If not, and the length is unknown, only a close can end the body.
    in_chunks: bool,
}

#[derive(Debug)]
enum Source {
    /// Nothing left is also how the other two end.
    Sized {
        left: u64,
    },
    Chunked(Chunks),
    UntilClose,
}

impl Body {
    #[inline]
    pub(super) fn sized(length: u64) -> Self {
        Self { source: Source::Sized { left: length }, in_chunks: false }
    }

    pub(super) fn chunked(nominated: Nominated, receiver: Version) -> Self {
        Self {
            source: Source::Chunked(Chunks::new(nominated)),
            in_chunks: receiver == Version::Http11,
        }
    }

    pub(super) fn until_close(receiver: Version) -> Self {
        Self { source: Source::UntilClose, in_chunks: receiver == Version::Http11 }
    }

    #[inline]
    pub(crate) fn is_complete(&self) -> bool {
        self.bytes_left() == Some(0)
    }

    /// How much is still to come, if that is known.
    #[inline]
    pub(crate) fn bytes_left(&self) -> Option<u64> {
        match self.source {
            Source::Sized { left } => Some(left),
            _ => None,
        }
    }

    /// Counts bytes of a body of known length that have passed some other way than [`Self::relay`].
    pub(crate) fn skip(&mut self, count: usize) {
        if let Source::Sized { left } = &mut self.source {
            *left = left.saturating_sub(count as u64);
        }
    }

    /// Drops a trailer of this name, as if Connection had named it.
    pub(crate) fn withhold_trailer(&mut self, name: &str) {
        if let Source::Chunked(chunks) = &mut self.source {
            chunks.nominated.add(name.as_bytes());
        }
    }

    /// From here on it gives only its content, for whoever frames that anew.
    pub(crate) fn unframe(&mut self) {
        self.in_chunks = false;
    }

    /// Whether the receiver would take an orderly close, now, for the end of the body.
    pub(crate) fn would_look_whole(&self) -> bool {
        !self.in_chunks && self.bytes_left().is_none()
    }

    /// Moves all it can of the body from `input` to `output`. Whatever follows the body stays.
    ///
    /// After a failure, `output` is still a correct beginning of the body, without an end.
    #[inline]
    pub(crate) fn relay(&mut self, input: &mut Buffer, output: &mut Buffer) -> Result<(), Failure> {
        match &mut self.source {
            Source::Sized { left: 0 } => {}
            Source::Sized { left } => {
                let count =
                    usize::try_from(*left).map_or(input.len(), |left| left.min(input.len()));
                *left -= count as u64;
                transfer(count, input, output);
            }
            Source::Chunked(chunks) => {
                if relay_chunks(chunks, self.in_chunks, input, output)? {
                    self.source = Source::Sized { left: 0 };
                }
            }
            Source::UntilClose if self.in_chunks && !input.is_empty() => {
                write_number_line::<16>(input.len() as u64, output);
                output.append(input);
                output.extend_from_slice(b"\r\n");
            }
            Source::UntilClose => output.append(input),
        }
        Ok(())
    }

    /// The sender has closed in good order, which completes a body that has no other framing.
    pub(crate) fn end_of_input(&mut self, output: &mut Buffer) {
        if let Source::UntilClose = self.source {
            self.source = Source::Sized { left: 0 };
            if self.in_chunks {
                output.extend_from_slice(b"0\r\n\r\n");
            }
        }
    }
}

/// Tells whether the body has ended.
fn relay_chunks(
    chunks: &mut Chunks,
    framed: bool,
    input: &mut Buffer,
    output: &mut Buffer,
) -> Result<bool, Failure> {
    while let Some(piece) = chunks.next(input)? {
        match piece {
            Piece::Data(count) => transfer(count, input, output),
            Piece::Start(size) if framed => write_number_line::<16>(size, output),
            Piece::End if framed => output.extend_from_slice(b"\r\n"),
            Piece::Start(_) | Piece::End => {}
            Piece::Last(trailers) => {
                if framed {
                    [b"0\r\n", &*trailers, b"\r\n"]
                        .into_iter()
                        .for_each(|part| output.extend_from_slice(part));
                }
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// In the middle of a long body this copies nothing: the buffers change places.
#[inline]
fn transfer(count: usize, input: &mut Buffer, output: &mut Buffer) {
    if count == input.len() {
        output.append(input);
    } else {
        output.extend_from_slice(&input[..count]);
        input.consume(count);
    }
}
