//! The response's half of an exchange. Its owner does the reading and writing.

use std::task::{Context, Poll, ready};

use stillwell_runtime::net::{Buffer, Pipe, Stream};

use super::{Amend, Compressor, Upload, splice};
use crate::channel::Channel;
use crate::failure::Failure;
use crate::wire::{Body, Final, HeadScan, Response, Text};

/// Each 1xx response restarts `response_timeout`, so there can't be endlessly many.
const MAX_INTERIM_RESPONSES: u8 = 100;

#[derive(Default)]
pub(crate) struct Download {
    /// Bytes from the server. Any that are left after the response are stray, or begin a tunnel.
    pub(crate) input: Buffer,
    /// Bytes for the client.
    pub(crate) output: Buffer,
    /// Stands in for `output`, and is kept only while it has bytes.
    pipe: Option<Pipe>,
    /// The client's connection ends with what is in hand.
    pub(crate) is_last: bool,
    pub(crate) stage: Stage,
    pub(crate) traffic: Traffic,
    /// `None` unless the response may be compressed.
    pub(crate) compressor: Option<Box<Compressor>>,
    /// The response has come in pieces, and its client was still there for the first.
    pub(crate) was_awaited: bool,
    interim_responses: u8,
    /// The client has been sent the first byte of its answer ahead of the rest.
    is_heralded: bool,
}

/// Bytes from and to the client, over all attempts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traffic {
    pub(crate) received: u64,
    pub(crate) sent: u64,
}

#[derive(Debug, Default)]
pub(crate) enum Stage {
    /// Not a byte has come.
    #[default]
    Silent,
    Head(HeadScan),
    /// From here on the client has a status, and no failure can give it another.
    Body(Final),
    Switched,
}

impl Download {
    /// Sends the byte with which every answer begins, once. If the client has closed, rather than
    /// half-closed, that draws a reset.
    pub(crate) fn herald(&mut self, context: &mut Context<'_>, client: &mut Channel<'_>) {
        if self.traffic.sent == 0 && matches!(client.poll_write(context, b"H"), Poll::Ready(Ok(1)))
        {
            (self.is_heralded, self.traffic.sent) = (true, 1);
        }
    }

    /// Call before any of the output is sent.
    #[inline]
    pub(crate) fn skip_herald(&mut self) {
        if self.is_heralded && !self.output.is_empty() {
            self.output.consume(1);
            self.is_heralded = false;
        }
    }

    /// How many bytes wait to be sent to the client.
    #[inline]
    pub(super) fn in_hand(&self) -> usize {
        self.output.len() + self.pipe.as_ref().map_or(0, Pipe::len)
    }

    /// Ready once nothing is in hand.
    #[inline]
    pub(super) fn poll_deliver(
        &mut self,
        context: &mut Context<'_>,
        client: &mut Channel<'_>,
        moved: &mut bool,
    ) -> Poll<Result<(), Failure>> {
        if self.in_hand() == 0 {
            return Poll::Ready(Ok(()));
        }
        self.skip_herald();
        // The kernel must have it all before the death of this process may be an orderly close.
        if self.ends_by_close() {
            client.socket().into_iter().for_each(Stream::write_next_at_once);
        }
        let before = self.in_hand();
        let result = match (client, &mut self.pipe) {
            (Channel::Socket(socket), Some(pipe)) => pipe.poll_drain(context, socket),
            (Channel::Socket(socket), None) if self.is_last => {
                self.output.poll_drain(|bytes| socket.poll_write_last(context, bytes))
            }
            (client, _) => client.poll_drain(context, &mut self.output),
        };
        self.pipe.take_if(|pipe| pipe.is_empty());
        let count = before - self.in_hand();
        *moved |= count > 0;
        self.traffic.sent += count as u64;
        result.map_err(|_| Failure::ClientGone)
    }

    /// Takes more of a long body into a pipe, if nothing needs to see it, and tells whether it did.
    /// Nothing may be in hand. After an error, a read will find the body short.
    #[inline(never)]
    pub(super) fn poll_splice(
        &mut self,
        context: &mut Context<'_>,
        client: &Channel<'_>,
        server: &Channel<'_>,
    ) -> Poll<bool> {
        if let (Stage::Body(Final { body, .. }), None) = (&mut self.stage, &self.compressor) {
            self.pipe = ready!(splice::poll_take(context, body, server, client)).unwrap_or(None);
        }
        Poll::Ready(self.pipe.is_some())
    }

    #[inline]
    pub(crate) fn has_begun(&self) -> bool {
        self.status().is_some()
    }

    #[inline]
    pub(crate) fn status(&self) -> Option<u16> {
        match &self.stage {
            Stage::Silent | Stage::Head(_) => None,
            Stage::Body(response) => Some(response.status),
            Stage::Switched => Some(101),
        }
    }

    #[inline]
    pub(crate) fn is_complete(&self) -> bool {
        match &self.stage {
            Stage::Silent | Stage::Head(_) => false,
            Stage::Body(response) => response.body.is_complete(),
            Stage::Switched => true,
        }
    }

    /// Whether the client would take a close, whenever it came, for the end of the response.
    #[inline]
    pub(crate) fn ends_by_close(&self) -> bool {
        matches!(&self.stage, Stage::Body(response) if response.ends_by_close)
    }

    /// The server has closed. Only an orderly close can be the end of a body.
    pub(super) fn end_of_input(&mut self, is_orderly: bool) -> Result<(), Failure> {
        match &mut self.stage {
            Stage::Silent => return Err(Failure::ServerClosed),
            Stage::Body(response) if is_orderly => {
                let end = |body: &mut Body, output: &mut Buffer| {
                    body.end_of_input(output);
                    Ok(())
                };
                match &mut self.compressor {
                    None => end(&mut response.body, &mut self.output),
                    Some(compressor) => compressor.pass(&mut response.body, &mut self.output, end),
                }?;
            }
            _ => {}
        }
        if self.is_complete() { Ok(()) } else { Err(Failure::IncompleteResponse) }
    }

    #[inline]
    pub(super) fn digest_body(&mut self) -> Result<(), Failure> {
        let Self { input, output, compressor, stage, .. } = self;
        match stage {
            Stage::Body(response) => {
                relay(&mut response.body, input, output, compressor).map_err(blame_server)
            }
            _ => Ok(()),
        }
    }

    /// Turns new `input` into `output`, and tells whether that was progress: part of a head is not.
    #[inline]
    pub(super) fn digest_heads(
        &mut self,
        upload: &mut Upload,
        limit: usize,
        amend: Amend<'_>,
    ) -> Result<bool, Failure> {
        if let Stage::Silent = self.stage {
            upload.forget();
            self.stage = Stage::Head(HeadScan::default());
        }
        let mut moved = false;
        while let Stage::Head(scan) = &mut self.stage
            && scan.is_worth_parsing(&self.input, limit)
        {
            let mark = self.output.len();
            moved |= self
                .digest_head(mark, upload, limit, amend)
                .inspect_err(|_| self.output.truncate(mark))
                .map_err(blame_server)?;
        }
        Ok(moved)
    }

    /// The response begins only if the part of its body that came with the head is sound too.
    /// `mark` is the length of `output`.
    #[inline]
    fn digest_head(
        &mut self,
        mark: usize,
        upload: &mut Upload,
        limit: usize,
        amend: Amend<'_>,
    ) -> Result<bool, Failure> {
        self.stage = match Response::forward(
            &mut self.input,
            limit,
            &upload.request,
            upload.arrival(),
            &mut self.output,
        )? {
            None => return Ok(false),
            Some(Response::Interim(_)) if self.interim_responses == MAX_INTERIM_RESPONSES => {
                return Err(Failure::BadResponse);
            }
            Some(Response::Interim(status)) => {
                self.interim_responses += 1;
                if status == 100 {
                    upload.continued();
                }
                Stage::Head(HeadScan::default())
            }
            Some(Response::Switch) => {
                self.amend_head(mark, amend);
                Stage::Switched
            }
            Some(Response::Final(mut response)) => {
                self.amend_head(mark, amend);
                if self.compressor.is_some() {
                    self.begin_compressing(mark, &mut response);
                }
                relay(&mut response.body, &mut self.input, &mut self.output, &mut self.compressor)?;
                Stage::Body(response)
            }
        };
        Ok(true)
    }

    /// The head is what `output` has from `mark` on.
    #[inline]
    fn amend_head(&mut self, mark: usize, amend: Amend<'_>) {
        if let Some(amend) = amend {
            let mut head = Text(Buffer::from(&self.output[mark..]));
            amend(&mut head);
            self.output.truncate(mark);
            self.output.append(&mut head.0);
        }
    }

    #[cold]
    fn begin_compressing(&mut self, mark: usize, response: &mut Final) {
        let mut head = Text(Buffer::from(&self.output[mark..]));
        self.compressor.iter_mut().for_each(|compressor| compressor.begin(&mut head, response));
        self.output.truncate(mark);
        self.output.append(&mut head.0);
    }
}

#[inline]
fn relay(
    body: &mut Body,
    input: &mut Buffer,
    output: &mut Buffer,
    compressor: &mut Option<Box<Compressor>>,
) -> Result<(), Failure> {
    match compressor {
        None => body.relay(input, output),
        Some(compressor) => compressor.pass(body, output, |body, plain| body.relay(input, plain)),
    }
}

fn blame_server(cause: Failure) -> Failure {
    tracing::debug!(reason = <&str>::from(cause), "a server sent an invalid response");
    Failure::BadResponse
}
