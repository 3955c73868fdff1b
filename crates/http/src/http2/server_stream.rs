//! One stream to a server: a request to write, and a response to read.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::Reason;
use h2::client::{ResponseFuture, SendRequest};
use http::Method;
use http::uri::Scheme;
use stillwell_runtime::net::Buffer;

use super::fields;
use super::inflow::Inflow;
use super::outflow::Outflow;
use super::pulse::Signs;
use crate::channel::Translated;
use crate::failure::Failure;

/// Dropping it cancels the stream, unless both messages are whole.
pub(crate) struct ServerStream {
    opener: SendRequest<Bytes>,
    scheme: Scheme,
    request: Option<Outflow>,
    response: Response,
    signs: Option<Arc<Signs>>,
    needs_http1: bool,
}

enum Response {
    NotAskedFor,
    /// The request could not be sent, or its stream has ended without a response.
    Failed(Failure),
    Awaited {
        future: ResponseFuture,
        is_to_head: bool,
    },
    Begun(Inflow),
}

impl ServerStream {
    pub(super) fn new(opener: SendRequest<Bytes>, scheme: Scheme) -> Self {
        Self {
            opener,
            scheme,
            request: None,
            response: Response::NotAskedFor,
            signs: None,
            needs_http1: false,
        }
    }

    pub(super) fn telling(mut self, signs: Arc<Signs>) -> Self {
        self.signs = Some(signs);
        self
    }

    /// Whether the server has ended it with `HTTP_1_1_REQUIRED`.
    pub(crate) fn needs_http1(&self) -> bool {
        self.needs_http1
    }

    fn write_head(&mut self, text: &[u8]) -> Result<usize, Failure> {
        let read = fields::read_request(text, self.scheme.clone())?;
        let begun = Outflow::begin(read, text, |head, is_all| {
            let is_to_head = head.method() == Method::HEAD;
            let (future, body) = self.opener.send_request(head, is_all)?;
            self.response = Response::Awaited { future, is_to_head };
            Ok(body)
        });
        // The connection has ended since it was lent.
        let (request, taken) = begun.map_err(|_| Failure::ServerRefused)?;
        self.request = Some(request);
        Ok(taken)
    }

    fn poll_response(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut Buffer,
    ) -> Poll<io::Result<usize>> {
        let (future, is_to_head) = match &mut self.response {
            Response::NotAskedFor => return Poll::Pending,
            Response::Failed(failure) => return Poll::Ready(Err(io::Error::other(*failure))),
            Response::Awaited { future, is_to_head } => (future, *is_to_head),
            Response::Begun(inflow) => {
                return inflow.poll_read(context, buffer).map_err(explain_cut);
            }
        };
        let mut text = Buffer::new();
        if let Some(interim) = ready!(future.poll_informational(context)) {
            let (head, ()) = interim.map_err(|error| self.fail(&error))?.into_parts();
            fields::write_response(&head, false, &mut text);
            buffer.extend_from_slice(&text);
            return Poll::Ready(Ok(text.len()));
        }
        let response = ready!(Pin::new(future).poll(context));
        let (head, body) = response.map_err(|error| self.fail(&error))?.into_parts();
        self.signs.iter().for_each(|signs| signs.note_answer());
        let framing = fields::write_response(&head, is_to_head, &mut text);
        self.response = Response::Begun(Inflow::new(text, framing, body));
        self.poll_response(context, buffer)
    }

    fn fail(&mut self, error: &h2::Error) -> io::Error {
        let failure = explain(error);
        self.needs_http1 = error.reason() == Some(Reason::HTTP_1_1_REQUIRED);
        self.response = Response::Failed(failure);
        io::Error::other(failure)
    }
}

impl Drop for ServerStream {
    fn drop(&mut self) {
        if let (Response::Awaited { .. }, Some(signs)) = (&self.response, &self.signs) {
            signs.note_giving_up();
        }
    }
}

impl Translated for ServerStream {
    fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut Buffer,
    ) -> Poll<io::Result<usize>> {
        self.poll_response(context, buffer)
    }

    /// As on a socket, it is the next read that says why a write has failed.
    fn poll_write(&mut self, context: &mut Context<'_>, text: &[u8]) -> Poll<io::Result<usize>> {
        let written = match &mut self.request {
            Some(request) => ready!(request.poll_write(context, text)).ok(),
            None => self.write_head(text).map_err(|why| self.response = Response::Failed(why)).ok(),
        };
        Poll::Ready(written.ok_or_else(|| io::ErrorKind::BrokenPipe.into()))
    }

    fn poll_broken(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.request.as_mut().map_or(Poll::Pending, |request| request.poll_broken(context))
    }
}

/// Why a stream has ended without a response.
fn explain(error: &h2::Error) -> Failure {
    tracing::debug!(%error, "an HTTP/2 server gave no response");
    // h2 fails with a server's GOAWAY only the streams above the last that it names.
    let never_ran = error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM);
    if error.is_remote() && never_ran {
        Failure::ServerRefused
    } else if error.is_library() {
        Failure::BadResponse
    } else {
        Failure::ServerClosed
    }
}

/// Tells a response that is malformed from one that has ended early.
fn explain_cut(error: h2::Error) -> io::Error {
    tracing::debug!(%error, "an HTTP/2 server did not finish its response");
    if error.reason().is_some() && !error.is_remote() {
        io::Error::other(Failure::BadResponse)
    } else {
        io::Error::other(error)
    }
}
