//! One end of an exchange, whichever version of HTTP it speaks.
//!
//! Inside the proxy every message is HTTP/1.1 text. An HTTP/2 stream is translated at the edge, so
//! checks, rules, retries and timeouts exist once.

use std::io;
use std::task::{Context, Poll};

use stillwell_runtime::Departure;
use stillwell_runtime::net::{Buffer, Stream, poll_share};

/// The methods mean what those of [`Stream`] do.
pub(crate) enum Channel<'a> {
    Socket(&'a mut Stream),
    Translated(&'a mut (dyn Translated + 'static)),
}

/// An HTTP/2 stream, which reads and writes one request and its response as text.
///
/// An error may hold the [`Failure`](crate::failure::Failure) that it amounts to.
pub(crate) trait Translated {
    fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut Buffer,
    ) -> Poll<io::Result<usize>>;

    /// `bytes` end in the middle of neither a head, a chunk's framing nor trailers.
    fn poll_write(&mut self, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>>;

    fn poll_broken(&mut self, context: &mut Context<'_>) -> Poll<()>;
}

impl Channel<'_> {
    #[inline]
    pub(crate) fn reborrow(&mut self) -> Channel<'_> {
        match self {
            Self::Socket(socket) => Channel::Socket(socket),
            Self::Translated(stream) => Channel::Translated(*stream),
        }
    }

    #[inline]
    pub(crate) fn socket(&mut self) -> Option<&mut Stream> {
        match self {
            Self::Socket(socket) => Some(socket),
            Self::Translated(_) => None,
        }
    }

    #[inline]
    pub(crate) fn is_http2(&self) -> bool {
        matches!(self, Self::Translated(_))
    }

    #[inline]
    pub(crate) fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut Buffer,
    ) -> Poll<io::Result<usize>> {
        match self {
            Self::Socket(socket) => socket.poll_read(context, buffer),
            // Another worker may keep a stream supplied for ever.
            Self::Translated(stream) => {
                std::task::ready!(poll_share(context));
                stream.poll_read(context, buffer)
            }
        }
    }

    #[inline]
    pub(crate) fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match self {
            Self::Socket(socket) => socket.poll_write(context, bytes),
            Self::Translated(stream) => stream.poll_write(context, bytes),
        }
    }

    /// Mutes this end while a write to `sink` is pending, unless that is an HTTP/2 stream, whose writes
    /// often wait for a moment.
    #[cold]
    pub(crate) fn mute_behind(&mut self, sink: &Channel<'_>) {
        self.socket().filter(|_| !sink.is_http2()).into_iter().for_each(Stream::mute);
    }

    #[inline]
    pub(crate) fn poll_drain(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut Buffer,
    ) -> Poll<io::Result<()>> {
        buffer.poll_drain(|bytes| self.poll_write(context, bytes))
    }

    #[inline]
    pub(crate) fn poll_broken(&mut self, context: &mut Context<'_>) -> Poll<()> {
        match self {
            Self::Socket(socket) => socket.poll_broken(context),
            Self::Translated(stream) => stream.poll_broken(context),
        }
    }

    /// Whether the peer has closed its side, or reset its stream.
    pub(crate) fn has_closed(&mut self, context: &mut Context<'_>) -> bool {
        match self {
            Self::Socket(socket) => socket.poll_eof(context).is_ready(),
            Self::Translated(stream) => stream.poll_broken(context).is_ready(),
        }
    }

    /// Ready once a client that has nothing more to send has left.
    pub(crate) fn poll_departure(
        &mut self,
        context: &mut Context<'_>,
        departure: &mut Departure,
    ) -> Poll<()> {
        match self {
            Self::Socket(socket) => departure.poll(context, socket),
            Self::Translated(stream) => stream.poll_broken(context),
        }
    }

    /// Tells a server that no more of the request comes. HTTP/2 can't, short of calling it whole.
    pub(crate) fn shutdown(&mut self) {
        self.socket().into_iter().for_each(Stream::shutdown);
    }

    #[cold]
    pub(crate) fn reset_on_close(&mut self, is_on: bool) {
        self.socket().into_iter().for_each(|socket| socket.reset_on_close(is_on));
    }

    /// A stream needs no telling: it is reset if it ends in the middle of a message.
    pub(crate) fn reset(&mut self) {
        self.socket().into_iter().for_each(Stream::reset);
    }
}
