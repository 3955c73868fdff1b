//! Reading and writing the two sockets.

use std::io;
use std::task::{Context, Poll};

use stillwell_runtime::net::Stream;

use super::Relay;
use crate::failure::Failure;
use crate::session::conversation::{Break, Pause};
use crate::visit::Figure;
use crate::wire::Lane;

impl Relay<'_> {
    #[inline]
    pub(super) fn write(&mut self, context: &mut Context<'_>) -> Result<(), Break> {
        let is_held = self.conversation.is_held();
        let (upstream, downstream) =
            (&mut self.session.upstream, &mut self.conversation.downstream);
        if upstream.has_output() {
            // A server that has stopped listening may have said why, and the next read will tell.
            let _ = drain(context, upstream, &mut self.lease.stream);
            if upstream.has_output() {
                self.client.stream.mute();
            }
        }
        let is_gone = downstream.has_output()
            && !is_held
            && drain(context, downstream, &mut self.client.stream)
                .map(|count| self.session.visit.add(Figure::Sent, count))
                .is_err();
        if is_gone && !self.leaving { Err(Break::ClientGone) } else { Ok(()) }
    }

    /// Tells whether anything came.
    #[inline]
    pub(super) fn read_server(&mut self, context: &mut Context<'_>) -> Result<bool, Break> {
        if self.conversation.downstream.has_output() && !self.conversation.is_held() {
            self.lease.stream.mute();
            return Ok(false);
        }
        match self.lease.stream.poll_read(context, self.conversation.downstream.inbox()) {
            Poll::Pending => Ok(false),
            Poll::Ready(Ok(1..)) => {
                self.fragment_due = None;
                self.hear_server().map(|()| true)
            }
            Poll::Ready(Ok(0)) => Err(Break::ServerFault(Failure::server_lost("it was closed"))),
            Poll::Ready(Err(error)) => Err(Break::ServerFault(Failure::server_lost(error))),
        }
    }

    #[inline]
    pub(super) fn read_client(
        &mut self,
        context: &mut Context<'_>,
        pause: Pause,
    ) -> Result<bool, Break> {
        if !matches!(pause, Pause::NeedsBytes | Pause::NeedsBody)
            || self.session.upstream.has_output()
            || self.conversation.is_held()
        {
            // What is still unread may end with a goodbye.
            if self.client.stream.poll_eof(context).is_ready() {
                self.start_grace();
            }
            return Ok(false);
        }
        match self.client.stream.poll_read(context, self.session.upstream.inbox()) {
            Poll::Pending => Ok(false),
            Poll::Ready(Ok(count @ 1..)) => {
                self.session.visit.add(Figure::Received, count);
                Ok(true)
            }
            Poll::Ready(_) => Err(Break::ClientGone),
        }
    }
}

/// Writes a lane's output for as long as the stream takes it, and tells how much that was. An error
/// drops it.
#[inline]
pub(in crate::session) fn drain(
    context: &mut Context<'_>,
    lane: &mut Lane,
    stream: &mut Stream,
) -> io::Result<usize> {
    let mut count = 0;
    while lane.has_output() {
        match stream.poll_write(context, lane.output()) {
            Poll::Pending => break,
            Poll::Ready(written) => {
                let written = written.inspect_err(|_| lane.drop_output())?;
                lane.written(written);
                count += written;
            }
        }
    }
    Ok(count)
}
