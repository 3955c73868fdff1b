//! The request's half of an exchange.

use std::io::{self, ErrorKind};
use std::task::{Context, Poll, ready};

use stillwell_runtime::net::{Buffer, Pipe};

use super::splice;
use crate::channel::Channel;
use crate::failure::Failure;
use crate::wire::{Arrival, Request};

/// How much of a body is kept for a replay, and how much is read ahead while the request waits.
const MAX_KEPT_BODY: usize = 64 * 1024;

#[derive(Debug)]
pub(crate) struct Upload {
    pub(crate) request: Request,
    /// Bytes for the server, of which the first `sent` have gone.
    output: Buffer,
    sent: usize,
    /// Stands in for `output` once there can be no replay, and is kept only while it has bytes.
    pipe: Option<Pipe>,
    /// The length of the head and the largest body that is kept.
    keep_limit: usize,
    memory: Memory,
    /// It may be sent again although a server may have run it.
    may_replay: bool,
    /// The server may have some of it.
    has_left: bool,
    state: State,
    /// The client has asked for a 100 status, and has neither got one nor gone ahead without it.
    awaits_continue: bool,
}

/// Whether `output` still starts with the first byte of the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Memory {
    /// It does, for a replay.
    Keeping,
    /// It does, until the first write succeeds.
    Unsent,
    Forgotten,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Sending,
    Sent,
    /// The server takes no more.
    Stopped,
    /// The client gave up after the response had begun.
    Forsaken,
    /// A write met the server's reset, so the end of input that a read now reports is not an orderly one.
    Reset,
}

impl Upload {
    /// Takes as much of the body as came with `head` from `input`, so that both go out in one write.
    #[inline]
    pub(crate) fn new(
        request: Request,
        head: Buffer,
        input: &mut Buffer,
        may_replay: bool,
    ) -> Result<Self, Failure> {
        let mut upload = Self {
            keep_limit: head.len() + MAX_KEPT_BODY,
            memory: Memory::Unsent,
            may_replay: may_replay && request.is_idempotent,
            has_left: false,
            awaits_continue: request.expects_continue && input.is_empty(),
            request,
            output: head,
            sent: 0,
            pipe: None,
            state: State::Sending,
        };
        if upload.may_replay {
            upload.keep();
        }
        upload.take_body(input)?;
        Ok(upload)
    }

    /// Keeps what is sent until the response begins, unless there is too much of it.
    #[inline]
    pub(crate) fn keep(&mut self) {
        let to_come = self.request.body.bytes_left().unwrap_or(0);
        if self.memory == Memory::Unsent
            && to_come.saturating_add(self.output.len() as u64) <= self.keep_limit as u64
        {
            self.memory = Memory::Keeping;
        }
    }

    /// Whether a replay is sure to be possible. A chunked body that is still arriving may outgrow what is kept.
    #[inline]
    pub(crate) fn is_replayable(&self) -> bool {
        self.may_replay
            && self.memory == Memory::Keeping
            && self.request.body.bytes_left().is_some()
    }

    /// Whether it could be sent again now, although a server has run it.
    pub(super) fn can_rewind(&self) -> bool {
        self.may_replay && self.memory == Memory::Keeping
    }

    pub(crate) fn is_unsent(&self) -> bool {
        !self.has_left && self.memory != Memory::Forgotten
    }

    #[inline]
    pub(crate) fn is_sending(&self) -> bool {
        self.state == State::Sending
    }

    #[inline]
    pub(crate) fn is_sent(&self) -> bool {
        self.state == State::Sent
    }

    pub(super) fn met_reset(&self) -> bool {
        self.state == State::Reset
    }

    /// Whether it is the client's turn to send, as opposed to the server's to read or to answer.
    #[inline]
    pub(super) fn waits_for_client(&self) -> bool {
        let has_sent_all = self.sent == self.output.len() && self.pipe.is_none();
        self.is_sending() && has_sent_all && !self.awaits_continue
    }

    #[inline]
    pub(super) fn arrival(&self) -> Arrival {
        if self.request.body.is_complete() {
            Arrival::Complete
        } else if self.is_sending() && !self.awaits_continue {
            Arrival::Flowing
        } else {
            Arrival::Doubtful
        }
    }

    /// Starts over for another connection, if the whole request so far is still here and may be sent
    /// again after `failure`.
    pub(crate) fn rewind(&mut self, failure: Failure) -> bool {
        let never_ran =
            !self.has_left || matches!(failure, Failure::ServerRefused | Failure::Unreachable);
        (self.sent, self.state, self.has_left) = (0, State::Sending, false);
        self.memory != Memory::Forgotten && (never_ran || self.may_replay)
    }

    /// The server has begun to answer, so there will be no replay.
    #[inline]
    pub(super) fn forget(&mut self) {
        self.output.consume(self.sent);
        (self.sent, self.memory) = (0, Memory::Forgotten);
    }

    pub(super) fn continued(&mut self) {
        self.awaits_continue = false;
    }

    pub(super) fn forsake(&mut self) {
        self.state = State::Forsaken;
    }

    /// A server need not finish its response to a request that the client has not finished.
    #[inline]
    pub(super) fn excuse(&self, failure_of_server: Failure) -> Failure {
        if self.state == State::Forsaken { Failure::IncompleteRequest } else { failure_of_server }
    }

    /// Whether more of the body may be read before any of it is sent.
    pub(crate) fn has_room(&self) -> bool {
        !self.request.body.is_complete() && self.output.len() < self.keep_limit
    }

    /// Writes what is in hand; ready when the next thing to do, if any, is to receive.
    ///
    /// A failed write only ends the upload: the server may have answered before it closed.
    #[inline]
    pub(super) fn poll_send(
        &mut self,
        context: &mut Context<'_>,
        server: &mut Channel<'_>,
        moved: &mut bool,
    ) -> Poll<()> {
        while self.sent < self.output.len() {
            let written = server.poll_write(context, &self.output[self.sent..]);
            // Under TLS, a write that is pending may have sent a part.
            self.has_left |= !matches!(written, Poll::Ready(Err(_)));
            match ready!(written) {
                Ok(count) => self.sent += count,
                Err(error) => {
                    self.stop(&error);
                    return Poll::Ready(());
                }
            }
            *moved = true;
            if self.memory != Memory::Keeping {
                self.forget();
            }
        }
        if self.pipe.is_some()
            && let Err(error) = ready!(self.poll_drain_pipe(context, server, moved))
        {
            self.stop(&error);
        } else if self.request.body.is_complete() {
            self.state = State::Sent;
        }
        Poll::Ready(())
    }

    #[inline(never)]
    fn poll_drain_pipe(
        &mut self,
        context: &mut Context<'_>,
        server: &mut Channel<'_>,
        moved: &mut bool,
    ) -> Poll<io::Result<()>> {
        if let (Some(pipe), Some(server)) = (&mut self.pipe, server.socket()) {
            let before = pipe.len();
            let drained = pipe.poll_drain(context, server);
            *moved |= pipe.len() < before;
            ready!(drained)?;
        }
        self.pipe = None;
        Poll::Ready(Ok(()))
    }

    /// No more is sent, although the client may be slow to take the rest of its response.
    #[inline]
    pub(super) fn give_back_pipe(&mut self) {
        self.pipe = None;
    }

    #[cold]
    fn stop(&mut self, error: &io::Error) {
        let has_closed = error.kind() == ErrorKind::BrokenPipe;
        (self.state, self.pipe) = (if has_closed { State::Stopped } else { State::Reset }, None);
    }

    /// Like [`Self::poll_receive`] when all in hand has been sent, but splices what is not to be kept.
    #[inline(never)]
    pub(super) fn poll_take(
        &mut self,
        context: &mut Context<'_>,
        client: &mut Channel<'_>,
        input: &mut Buffer,
        server: &Channel<'_>,
    ) -> Poll<Result<usize, Failure>> {
        if self.memory == Memory::Forgotten {
            let taken = splice::poll_take(context, &mut self.request.body, client, server);
            self.pipe = ready!(taken).map_err(|_| Failure::ClientGone)?;
        }
        let Some(pipe) = &self.pipe else { return self.poll_receive(context, client, input) };
        self.awaits_continue = false;
        Poll::Ready(Ok(pipe.len()))
    }

    /// Reads more of the body, once, and tells how many bytes came.
    pub(crate) fn poll_receive(
        &mut self,
        context: &mut Context<'_>,
        client: &mut Channel<'_>,
        input: &mut Buffer,
    ) -> Poll<Result<usize, Failure>> {
        Poll::Ready(match ready!(client.poll_read(context, input)) {
            Ok(0) => Err(Failure::IncompleteRequest),
            Ok(count) => {
                self.awaits_continue = false;
                self.take_body(input).map(|()| count)
            }
            Err(_) => Err(Failure::ClientGone),
        })
    }

    #[inline]
    fn take_body(&mut self, input: &mut Buffer) -> Result<(), Failure> {
        self.request.body.relay(input, &mut self.output)?;
        if self.memory == Memory::Keeping && self.output.len() > self.keep_limit {
            if self.sent == 0 {
                self.memory = Memory::Unsent;
            } else {
                self.forget();
            }
        }
        Ok(())
    }
}
