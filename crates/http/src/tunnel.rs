//! Bytes both ways between two streams: a TCP connection, or what follows a 101 response.

use std::io::{self, ErrorKind};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use stillwell_runtime::net::{Buffer, Deadline, Pipe, Stream};

/// How long nothing may move.
#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    pub(crate) idle: Duration,
    /// Once one direction has ended.
    pub(crate) half_closed: Duration,
}

/// Only the first two are in good order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Closed,
    /// The time ran out with everything delivered.
    Idle,
    /// The time ran out while one end did not read.
    Stalled,
    ClientBroke,
    ServerBroke,
}

/// A half-close is passed on as a half-close. Unless it has ended in good order, bytes may have been
/// lost, so dropping it has both ends reset.
pub(crate) struct Tunnel<'a> {
    pub(crate) client: End<'a>,
    pub(crate) server: End<'a>,
}

impl<'a> Tunnel<'a> {
    pub(crate) fn new(mut client: End<'a>, server: End<'a>) -> Self {
        // That starts the clock.
        client.has_moved = true;
        Self { client, server }
    }

    pub(crate) fn poll(
        &mut self,
        context: &mut Context<'_>,
        deadline: &mut Deadline,
        timeouts: Timeouts,
    ) -> Poll<Ending> {
        let ending = ready!(self.poll_ending(context, deadline, timeouts));
        if matches!(ending, Ending::Closed | Ending::Idle) {
            (self.client.flow, self.server.flow) = (Flow::Ended, Flow::Ended);
        }
        Poll::Ready(ending)
    }

    fn poll_ending(
        &mut self,
        context: &mut Context<'_>,
        deadline: &mut Deadline,
        timeouts: Timeouts,
    ) -> Poll<Ending> {
        let Self { client, server } = self;
        loop {
            let Ok(has_sent) = server.step(context, client) else {
                return Poll::Ready(Ending::ClientBroke);
            };
            let Ok(has_answered) = client.step(context, server) else {
                return Poll::Ready(Ending::ServerBroke);
            };
            if !has_sent && !has_answered {
                break;
            }
        }
        if client.is_over() && server.is_over() {
            return Poll::Ready(Ending::Closed);
        }
        if std::mem::take(&mut client.has_moved) | std::mem::take(&mut server.has_moved) {
            let is_half_closed = client.is_over() || server.is_over();
            let timeout = if is_half_closed { timeouts.half_closed } else { timeouts.idle };
            deadline.set_after(Instant::now(), timeout);
        }
        let is_delivered = client.in_hand() + server.in_hand() == 0;
        deadline.poll(context).map(|()| if is_delivered { Ending::Idle } else { Ending::Stalled })
    }
}

impl Drop for Tunnel<'_> {
    fn drop(&mut self) {
        if (self.client.flow, self.server.flow) != (Flow::Ended, Flow::Ended) {
            self.client.stream.reset();
            self.server.stream.reset();
        }
    }
}

/// One end of a tunnel, and the bytes that are on their way to it.
pub(crate) struct End<'a> {
    stream: &'a mut Stream,
    output: Buffer,
    /// Stands in for `output`, and is kept only while it has bytes.
    pipe: Option<Pipe>,
    flow: Flow,
    has_moved: bool,
    /// It went before it had all that was meant for it.
    pub(crate) has_gone: bool,
    /// Bytes that have been written to it, since its owner last took this count.
    pub(crate) written: u64,
}

/// The state of the direction that leads to an end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Copying,
    /// The last read filled its buffer, so the next is worth a pipe.
    Bulk,
    /// The other end has no more to say, and this one is still to be told.
    Ending,
    Ended,
    /// This end had said all that it had to say when it went.
    Gone,
    /// What it said before is still to be delivered, but may not be all.
    Broken,
}

impl<'a> End<'a> {
    pub(crate) fn new(stream: &'a mut Stream, output: Buffer) -> Self {
        let flow = Flow::Copying;
        Self { stream, output, pipe: None, flow, has_moved: false, has_gone: false, written: 0 }
    }

    /// Whether it has stopped sending, by a FIN or a reset.
    pub(crate) fn has_ended(&mut self, context: &mut Context<'_>) -> bool {
        self.stream.poll_eof(context).is_ready()
    }

    fn is_over(&self) -> bool {
        matches!(self.flow, Flow::Ended | Flow::Gone | Flow::Broken)
    }

    fn in_hand(&self) -> usize {
        self.output.len() + self.pipe.as_ref().map_or(0, Pipe::len)
    }

    /// Writes what is in hand, reads `source` at most once, and tells whether there may be more to
    /// do. An error is the source's.
    fn step(&mut self, context: &mut Context<'_>, source: &mut Self) -> io::Result<bool> {
        if self.is_over() {
            return Ok(false);
        }
        match self.poll_deliver(context) {
            Poll::Pending => {
                source.stream.mute();
                return Ok(false);
            }
            Poll::Ready(Ok(())) => {}
            // Only after a FIN does a reset give EPIPE. Either way this write has used the error up.
            Poll::Ready(Err(error)) => {
                let had_ended = error.kind() == ErrorKind::BrokenPipe;
                self.stop(if had_ended { Flow::Gone } else { Flow::Broken });
                return Ok(true);
            }
        }
        if self.flow == Flow::Ending {
            return Ok(self
                .stream
                .poll_shutdown(context)
                .map(|()| self.stop(Flow::Ended))
                .is_ready());
        }
        match self.poll_take(context, source.stream)? {
            Poll::Ready(0) if source.flow == Flow::Broken => {
                return Err(ErrorKind::ConnectionReset.into());
            }
            Poll::Ready(0) => {
                if source.stream.was_cut() {
                    self.stream.withhold_close_notify();
                }
                self.flow = Flow::Ending;
            }
            Poll::Ready(_) => {}
            // Nobody reads this end any more, so nothing else would notice that it has gone.
            Poll::Pending if source.is_over() && self.stream.poll_broken(context).is_ready() => {
                self.stop(Flow::Gone);
            }
            Poll::Pending => return Ok(false),
        }
        Ok(true)
    }

    fn stop(&mut self, flow: Flow) {
        self.output.clear();
        (self.pipe, self.flow, self.has_moved) = (None, flow, true);
        self.has_gone |= flow != Flow::Ended;
    }

    fn poll_deliver(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let before = self.in_hand();
        let delivered = match &mut self.pipe {
            Some(pipe) => pipe.poll_drain(context, self.stream),
            None => self.stream.poll_drain(context, &mut self.output),
        };
        self.pipe.take_if(|pipe| pipe.is_empty());
        let count = before - self.in_hand();
        self.has_moved |= count > 0;
        self.written += count as u64;
        delivered
    }

    fn poll_take(
        &mut self,
        context: &mut Context<'_>,
        source: &mut Stream,
    ) -> Poll<io::Result<usize>> {
        if self.flow == Flow::Bulk
            && let Some(mut pipe) = Pipe::borrow()
            && let count @ 1.. = ready!(pipe.poll_fill(context, source))?
        {
            self.pipe = Some(pipe);
            if count < Buffer::BLOCK {
                self.flow = Flow::Copying;
            }
            return Poll::Ready(Ok(count));
        }
        let count = ready!(source.poll_read(context, &mut self.output))?;
        let is_bulk = count == Buffer::BLOCK && !source.is_tls() && !self.stream.is_tls();
        self.flow = if is_bulk { Flow::Bulk } else { Flow::Copying };
        Poll::Ready(Ok(count))
    }
}
