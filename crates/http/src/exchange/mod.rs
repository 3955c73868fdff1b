//! One request and its response, moving in both directions at once.
//!
//! Each direction reads only when it has written all that it holds. That is the back-pressure, and
//! it bounds the memory.

mod compression;
mod download;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod splice;
mod upload;

use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

pub(crate) use compression::Compressor;
pub(crate) use download::{Download, Stage, Traffic};
use stillwell_config::http;
use stillwell_runtime::net::{Buffer, Deadline};
pub(crate) use upload::Upload;

use crate::badge::Badge;
use crate::channel::Channel;
use crate::failure::Failure;
use crate::metrics::ListenerCounters;
use crate::transaction::Witness;
use crate::wire::Text;

/// Changes the head of a final or 101 response before the client gets it.
pub(crate) type Amend<'a> = Option<&'a dyn Fn(&mut Text)>;

/// Is shown the first bytes of the answer to a replayable request. If it declines them, the attempt
/// ends with [`Failure::BadResponse`].
pub(crate) type Decline<'a> = Option<&'a mut dyn FnMut(&[u8]) -> bool>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits<'a> {
    pub(crate) listener: &'a http::Listener,
    /// How long the server may take to begin, from the last of the request that it took.
    pub(crate) response_timeout: Duration,
}

/// One attempt on one server connection.
pub(crate) struct Exchange<'a> {
    pub(crate) client: Channel<'a>,
    pub(crate) client_input: &'a mut Buffer,
    pub(crate) server: Channel<'a>,
    pub(crate) upload: &'a mut Upload,
    pub(crate) download: &'a mut Download,
    pub(crate) deadline: &'a mut Deadline,
    pub(crate) amend: Amend<'a>,
    pub(crate) decline: Decline<'a>,
    pub(crate) limits: Limits<'a>,
    pub(crate) counters: &'a ListenerCounters,
    pub(crate) badge: Badge<'a>,
    pub(crate) witness: Option<Witness<'a>>,
}

impl Exchange<'_> {
    /// Runs until the server's part is over, and tells whether it had the whole request by the end
    /// of its response.
    ///
    /// The end of the response is left in `download`: the server connection can go back to
    /// the pool before the client has it.
    #[inline]
    pub(crate) fn run(mut self, started: Instant) -> impl Future<Output = Result<bool, Failure>> {
        if self.server.is_http2() {
            // Such a server can prove that it never ran a request.
            self.upload.keep();
        }
        let (mut moved, mut was_early, mut known_time) = (true, false, Some(started));
        let mut had_half_closed = None;
        std::future::poll_fn(move |context| {
            loop {
                let may_go_on = self.step_upload(context, &mut moved)?
                    | self.step_download(context, &mut moved)?;
                if self.download.is_complete() {
                    was_early |= !self.upload.is_sent();
                    if !self.upload.is_sending() || !self.is_the_rest_wanted(context) {
                        self.upload.give_back_pipe();
                        return Poll::Ready(Ok(!was_early));
                    }
                }
                if !may_go_on {
                    let moved_at = std::mem::take(&mut moved)
                        .then(|| known_time.take().unwrap_or_else(Instant::now));
                    return self.poll_patience(context, moved_at, &mut had_half_closed).map(Err);
                }
            }
        })
    }

    /// Reads at most once, so that neither direction starves the other, and tells whether it did.
    #[inline]
    fn step_upload(
        &mut self,
        context: &mut Context<'_>,
        moved: &mut bool,
    ) -> Result<bool, Failure> {
        if self.upload.is_sending()
            && self.upload.poll_send(context, &mut self.server, moved).is_pending()
        {
            self.client.mute_behind(&self.server);
            return Ok(false);
        }
        if !self.upload.is_sending() {
            return Ok(false);
        }
        match self.upload.poll_take(context, &mut self.client, self.client_input, &self.server) {
            Poll::Pending => return Ok(false),
            Poll::Ready(Ok(count)) => {
                *moved = true;
                self.download.traffic.received += count as u64;
            }
            // A client that has seen an early response may well stop, and is still owed the rest of it.
            Poll::Ready(Err(Failure::IncompleteRequest)) if self.download.has_begun() => {
                self.upload.forsake();
                self.server.shutdown();
            }
            // Once it has all of its response, as a gRPC client does when a call ends early, it may go.
            Poll::Ready(Err(Failure::ClientGone))
                if self.download.is_complete() && self.download.in_hand() == 0 =>
            {
                self.upload.forsake();
            }
            Poll::Ready(Err(failure)) => return Err(failure),
        }
        Ok(true)
    }

    #[inline]
    fn step_download(
        &mut self,
        context: &mut Context<'_>,
        moved: &mut bool,
    ) -> Result<bool, Failure> {
        let download = &mut *self.download;
        // HTTP/2's flow control doesn't hold back interim responses. They are read whether or not
        // the client takes them, since only here is their number bounded.
        let is_held_back = download.poll_deliver(context, &mut self.client, moved)?.is_pending()
            && (download.has_begun() || !self.server.is_http2());
        if download.is_complete() {
            return Ok(false);
        }
        if is_held_back {
            self.server.mute_behind(&self.client);
            return Ok(false);
        }
        if download.has_begun() {
            match download.poll_splice(context, &self.client, &self.server) {
                Poll::Ready(false) => {}
                spliced => {
                    *moved |= spliced.is_ready();
                    return Ok(spliced.is_ready());
                }
            }
        }
        match self.server.poll_read(context, &mut download.input) {
            Poll::Pending => return Ok(false),
            Poll::Ready(Ok(1..)) if download.has_begun() => {
                *moved = true;
                download.digest_body()?;
            }
            Poll::Ready(Ok(1..)) => *moved |= self.hear_heads(context)?,
            Poll::Ready(Err(error))
                if let Some(&failure) = error.get_ref().and_then(|it| it.downcast_ref()) =>
            {
                return Err(failure);
            }
            Poll::Ready(Err(_))
                if matches!(download.stage, Stage::Silent)
                    && self.server.socket().is_some_and(|socket| socket.was_refused()) =>
            {
                return Err(Failure::Unreachable);
            }
            Poll::Ready(end) => {
                let was_cut = self.server.socket().is_some_and(|socket| socket.was_cut());
                let is_orderly = end.is_ok() && !was_cut && !self.upload.met_reset();
                download.end_of_input(is_orderly).map_err(|it| self.upload.excuse(it))?;
            }
        }
        Ok(true)
    }

    /// Takes in what has been read before the response has begun, and tells whether that was progress.
    #[inline]
    fn hear_heads(&mut self, context: &mut Context<'_>) -> Result<bool, Failure> {
        let download = &mut *self.download;
        if let Some(declines) = &mut self.decline
            && self.upload.can_rewind()
            && declines(&download.input)
        {
            download.input.clear();
            return Err(Failure::BadResponse);
        }
        self.upload.request.keep_alive &= !self.badge.is_last();
        if let Some(witness) = &mut self.witness {
            witness.peek(&download.input);
        }
        let moved =
            download.digest_heads(self.upload, self.limits.listener.max_head_size, self.amend)?;
        if let Some(status) = download.status() {
            self.counters.count_response(status);
            download.was_awaited = !download.is_complete() && !self.client.has_closed(context);
            if download.ends_by_close() {
                self.client.reset_on_close(true);
            }
            if let Some(witness) = &mut self.witness {
                witness.note_answer(self.badge.card, download);
            }
        }
        Ok(moved)
    }

    /// Whether the request is to go on although its response has ended.
    fn is_the_rest_wanted(&mut self, context: &mut Context<'_>) -> bool {
        let is_wanted = match &self.download.stage {
            Stage::Body(response) => response.wants_the_rest,
            _ => true,
        };
        is_wanted && self.server.poll_broken(context).is_pending()
    }

    /// Ready when waiting is no longer worth it. The timeout is that of whoever is holding things up.
    #[inline]
    fn poll_patience(
        &mut self,
        context: &mut Context<'_>,
        moved_at: Option<Instant>,
        had_half_closed: &mut Option<bool>,
    ) -> Poll<Failure> {
        if self.client.poll_broken(context).is_ready() {
            return Poll::Ready(Failure::ClientGone);
        }
        let is_stream = match &self.download.stage {
            Stage::Body(response) => response.is_stream,
            _ => self.client.is_http2() && self.upload.request.is_stream,
        };
        let mut pause = self.limits.listener.body_timeout;
        if is_stream {
            // It may be an hour before a write would show that the client has closed. So only a FIN
            // that came before the stream began is taken for a half-close.
            let has_closed = self.client.socket().is_some_and(|it| it.poll_eof(context).is_ready());
            if !*had_half_closed.get_or_insert(has_closed) && has_closed {
                return Poll::Ready(Failure::ClientGone);
            }
            pause = self.limits.listener.stream_timeout;
        }
        let (timeout, failure) = if self.download.in_hand() > 0 {
            (pause, Failure::SendTimeout)
        } else if self.upload.waits_for_client() {
            (pause, Failure::BodyTimeout)
        } else if self.download.has_begun() && !self.download.is_complete() {
            (pause, self.upload.excuse(Failure::ResponseTimeout))
        } else {
            (self.limits.response_timeout, Failure::ResponseTimeout)
        };
        if let Some(moved_at) = moved_at {
            self.deadline.set_after(moved_at, timeout);
        }
        ready!(self.deadline.poll(context));
        Poll::Ready(failure)
    }
}

/// Writes all of the output to a client that may pause for `timeout` at a time.
#[inline]
pub(crate) fn deliver<'a>(
    mut client: Channel<'a>,
    download: &'a mut Download,
    deadline: &'a mut Deadline,
    timeout: Duration,
) -> impl Future<Output = Result<(), Failure>> {
    let mut moved = true;
    std::future::poll_fn(move |context| {
        if let Poll::Ready(result) = download.poll_deliver(context, &mut client, &mut moved) {
            return Poll::Ready(result);
        }
        if std::mem::take(&mut moved) {
            deadline.set_after(Instant::now(), timeout);
        }
        deadline.poll(context).map(|()| Err(Failure::SendTimeout))
    })
}
