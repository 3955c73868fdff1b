//! A message that arrives as frames, and is read as text.

use std::ops::{Deref, DerefMut};
use std::task::{Context, Poll, ready};

use h2::RecvStream;
use stillwell_runtime::net::{Buffer, contain};

use super::fields;
use crate::wire::{Framing, write_number_line};

pub(super) struct Inflow {
    body: Frames,
    /// What has been translated and not yet read.
    text: Buffer,
    /// What the stated length leaves to come, unless the body is in chunks.
    left: Option<u64>,
    has_ended: bool,
}

impl Inflow {
    /// `head` is the text that comes first.
    pub(super) fn new(head: Buffer, framing: Framing, body: RecvStream) -> Self {
        let left = match framing {
            Framing::Unstated => Some(0),
            Framing::Length(length) => Some(length),
            Framing::Chunked => None,
        };
        Self { body: Frames(Some(body)), text: head, left, has_ended: false }
    }

    /// The text is never whole before the stream has ended well, and nothing comes after it.
    pub(super) fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut Buffer,
    ) -> Poll<Result<usize, h2::Error>> {
        let looks_whole = |this: &Self| this.left == Some(0);
        // An end that is known comes with what precedes it: gRPC tells an error by a head that ends.
        while !self.has_ended
            && (self.text.len() < Buffer::BLOCK / 2
                || looks_whole(self)
                || self.body.is_end_stream())
        {
            match self.poll_frame(context) {
                Poll::Ready(Ok(())) => {}
                // An error is reported again, after what came before it.
                _ if !self.text.is_empty() && !looks_whole(self) => break,
                Poll::Ready(Err(error)) => return Poll::Ready(Err(error)),
                Poll::Pending => return Poll::Pending,
            }
        }
        let count = self.text.len();
        buffer.append(&mut self.text);
        if count == 0 { Poll::Pending } else { Poll::Ready(Ok(count)) }
    }

    /// Discards what is left. Ready once the sender has ended the stream, or reset it.
    pub(super) fn poll_discard(&mut self, context: &mut Context<'_>) -> Poll<()> {
        while !self.has_ended
            && let Some(Ok(data)) = ready!(self.body.poll_data(context))
            && self.body.flow_control().release_capacity(data.len()).is_ok()
        {}
        Poll::Ready(())
    }

    fn poll_frame(&mut self, context: &mut Context<'_>) -> Poll<Result<(), h2::Error>> {
        let Some(data) = ready!(self.body.poll_data(context)).transpose()? else {
            let trailers = ready!(self.body.poll_trailers(context))?;
            self.has_ended = true;
            if self.left.is_none() {
                self.text.extend_from_slice(b"0\r\n");
                trailers.inspect(|trailers| fields::write_trailers(trailers, &mut self.text));
                self.text.extend_from_slice(b"\r\n");
            }
            return Poll::Ready(Ok(()));
        };
        self.body.flow_control().release_capacity(data.len())?;
        match &mut self.left {
            // h2 holds a body to its stated length, but lets a 204 or a 304 have one.
            Some(left) => {
                *left = left.checked_sub(data.len() as u64).ok_or(h2::Reason::PROTOCOL_ERROR)?;
                self.text.extend_from_slice(&data);
            }
            None if data.is_empty() => {}
            None => {
                write_number_line::<16>(data.len() as u64, &mut self.text);
                self.text.extend_from_slice(&data);
                self.text.extend_from_slice(b"\r\n");
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// After a panic inside h2, every use of that connection panics, and so does dropping this. A second
/// panic that escaped from a task's unwinding would abort the process.
struct Frames(Option<RecvStream>);

impl Deref for Frames {
    type Target = RecvStream;

    fn deref(&self) -> &RecvStream {
        self.0.as_ref().expect("it is there until it is dropped")
    }
}

impl DerefMut for Frames {
    fn deref_mut(&mut self) -> &mut RecvStream {
        self.0.as_mut().expect("it is there until it is dropped")
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        let frames = self.0.take();
        contain(|| drop(frames));
    }
}
