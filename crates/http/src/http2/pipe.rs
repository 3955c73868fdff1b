//! Between a socket and h2.
//!
//! h2 reads and writes memory, and the owner of the socket moves the bytes. So the frames of all
//! streams leave in one write, and the socket stays at hand.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use stillwell_runtime::net::{Buffer, Stream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A clone is the same pipe.
#[derive(Clone, Default)]
pub(super) struct Pipe(Rc<RefCell<Bytes>>);

#[derive(Default)]
struct Bytes {
    input: Buffer,
    output: Buffer,
    has_input_ended: bool,
    has_heard: bool,
    is_output_broken: bool,
    /// h2 has found `output` full, and nothing but [`Pipe::poll_run`] will wake it.
    is_writer_waiting: bool,
}

impl Pipe {
    /// `input` is what has been read from the socket already.
    pub(super) fn new(input: Buffer) -> Self {
        Self(Rc::new(RefCell::new(Bytes { input, ..Bytes::default() })))
    }

    /// Polls `engine`, which reads and writes this pipe, for as long as `socket` keeps it busy.
    pub(super) fn poll_run<T>(
        &self,
        context: &mut Context<'_>,
        socket: &mut Stream,
        mut engine: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.0.borrow_mut().receive(context, socket);
        loop {
            let outcome = engine(context);
            let bytes = &mut *self.0.borrow_mut();
            let may_write_on = bytes.send(context, socket).is_ready()
                && std::mem::take(&mut bytes.is_writer_waiting);
            if outcome.is_ready() || !(bytes.receive(context, socket) || may_write_on) {
                return outcome;
            }
        }
    }

    /// Ready once all that h2 has written has been taken by the socket, or never will be.
    pub(super) fn poll_send(&self, context: &mut Context<'_>, socket: &mut Stream) -> Poll<()> {
        self.0.borrow_mut().send(context, socket)
    }

    /// Whether anything has come from the socket since the last call.
    pub(super) fn take_heard(&self) -> bool {
        std::mem::take(&mut self.0.borrow_mut().has_heard)
    }

    pub(super) fn has_output(&self) -> bool {
        !self.0.borrow().output.is_empty()
    }
}

#[cfg(any(test, feature = "fuzzing"))]
impl Pipe {
    /// Tells whether there was anything to pass.
    pub(super) fn pass_to(&self, peer: &Self, most: usize) -> bool {
        let output = &mut self.0.borrow_mut().output;
        let count = most.min(output.len());
        peer.0.borrow_mut().input.extend_from_slice(&output[..count]);
        output.consume(count);
        count > 0
    }
}

impl Bytes {
    /// Tells whether there is news for h2.
    fn receive(&mut self, context: &mut Context<'_>, socket: &mut Stream) -> bool {
        if self.has_input_ended || !self.input.is_empty() {
            return false;
        }
        let read = socket.poll_read(context, &mut self.input);
        self.has_input_ended = matches!(read, Poll::Ready(Ok(0) | Err(_)));
        self.has_heard |= read.is_ready();
        read.is_ready()
    }

    /// After an error the output is discarded, and h2 still reads the peer's last words.
    fn send(&mut self, context: &mut Context<'_>, socket: &mut Stream) -> Poll<()> {
        if self.is_output_broken
            || std::task::ready!(socket.poll_drain(context, &mut self.output)).is_err()
        {
            self.is_output_broken = true;
            self.output.clear();
        }
        Poll::Ready(())
    }
}

impl AsyncRead for Pipe {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        target: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Bytes { input, has_input_ended, .. } = &mut *self.0.borrow_mut();
        if input.is_empty() && !*has_input_ended {
            return Poll::Pending;
        }
        let count = input.len().min(target.remaining());
        target.put_slice(&input[..count]);
        input.consume(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Bytes { output, is_writer_waiting, .. } = &mut *self.0.borrow_mut();
        let count = bytes.len().min(Buffer::BLOCK - output.len());
        if count == 0 && !bytes.is_empty() {
            *is_writer_waiting = true;
            return Poll::Pending;
        }
        output.extend_from_slice(&bytes[..count]);
        Poll::Ready(Ok(count))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
