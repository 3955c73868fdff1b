//! One stream of a client: a request to read, and a response to write.

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http::{Method, Request};
use stillwell_runtime::net::{Buffer, Deadline, contain};

use super::fields;
use super::inflow::Inflow;
use super::outflow::Outflow;
use crate::channel::Translated;

const LINGER: Duration = Duration::from_secs(2);

/// Dropping it resets the stream, unless the response is whole.
pub(super) struct ClientStream {
    request: Inflow,
    responder: SendResponse<Bytes>,
    response: Option<Outflow>,
    is_head: bool,
}

impl ClientStream {
    pub(super) fn new(request: Request<RecvStream>, responder: SendResponse<Bytes>) -> Self {
        let ((head, body), mut text) = (request.into_parts(), Buffer::new());
        let framing = fields::write_request(&head, body.is_end_stream(), &mut text);
        Self {
            request: Inflow::new(text, framing, body),
            responder,
            response: None,
            is_head: head.method == Method::HEAD,
        }
    }

    pub(super) fn is_answered(&self) -> bool {
        self.response.as_ref().is_some_and(Outflow::has_ended)
    }

    /// Gives a client that has its answer some time to stop sending.
    ///
    /// RFC 9113, section 8.1, allows a reset at once, but curl then loses the answer.
    pub(super) async fn linger(&mut self, deadline: &mut Deadline) {
        let mut context = Context::from_waker(Waker::noop());
        if self.is_answered() && self.request.poll_discard(&mut context).is_pending() {
            deadline.set_after(Instant::now(), LINGER);
            let _ = deadline.bound(poll_fn(|context| self.request.poll_discard(context))).await;
        }
    }

    fn write_head(&mut self, text: &[u8]) -> Result<usize, h2::Error> {
        let read = fields::read_response(text, self.is_head).ok_or(Reason::INTERNAL_ERROR)?;
        if read.head.status().is_informational() {
            return self.responder.send_informational(read.head).map(|()| read.length);
        }
        let (response, taken) =
            Outflow::begin(read, text, |head, is_all| self.responder.send_response(head, is_all))?;
        self.response = Some(response);
        Ok(taken)
    }
}

impl Translated for ClientStream {
    fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut Buffer,
    ) -> Poll<io::Result<usize>> {
        self.request.poll_read(context, buffer).map_err(io::Error::other)
    }

    fn poll_write(&mut self, context: &mut Context<'_>, text: &[u8]) -> Poll<io::Result<usize>> {
        let written = match &mut self.response {
            Some(response) => response.poll_write(context, text),
            None => Poll::Ready(self.write_head(text)),
        };
        written.map_err(io::Error::other)
    }

    fn poll_broken(&mut self, context: &mut Context<'_>) -> Poll<()> {
        match &mut self.response {
            Some(response) => response.poll_broken(context),
            None => self.responder.poll_reset(context).map(drop),
        }
    }
}

impl Drop for ClientStream {
    /// h2's own reason would be CANCEL, which gRPC reports as the caller's doing.
    fn drop(&mut self) {
        if !self.is_answered() {
            contain(|| self.responder.send_reset(Reason::INTERNAL_ERROR));
        }
    }
}
