//! Getting a request to a server, over as many attempts as it takes.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use stillwell_runtime::balanced::{Outcome, Retry};
use stillwell_runtime::net::{Peer, Stream, now, recycled};
use stillwell_runtime::pool::CloseReason;
use stillwell_runtime::{Link as _, Origin};

use super::record::{Record, Witness, traffic_log};
use super::setback::Setback;
use super::{Caller, Next, Transaction};
use crate::backend::{Backend, Leaning, Lease, Link};
use crate::channel::Channel;
use crate::exchange::{Amend, Decline, Exchange, Limits, Stage, Upload};
use crate::failure::Failure;
use crate::reuse::Demand;
use crate::waiting::{note_if_given_up, unless_gone};
use crate::wire::{Request, Text};

/// As [`Amend`], and is told the slot of the member that has answered.
type AmendFrom<'a> = Option<&'a dyn Fn(&mut Text, usize)>;

impl Transaction<'_> {
    /// Has `backend` serve the request, and delivers the response.
    ///
    /// `origin` is what is hashed, and may be a client behind the caller. A PROXY header names the
    /// caller instead, since it speaks for a connection that many such clients share.
    #[inline]
    pub(super) async fn forward(
        &mut self,
        backend: &Arc<Backend>,
        request: Request,
        mut head: Text,
        origin: &Origin,
        amend: AmendFrom<'_>,
    ) -> Result<Next, Failure> {
        let mut leaning = self.lean(backend, &request, &mut head, origin);
        let mut upload = Upload::new(request, head.0, self.caller.input, backend.may_replay())?;
        loop {
            let mut lease = self.checkout(backend, &mut leaning, &mut upload).await?;
            let (slot, roster) = (lease.key().server(), backend.members.roster());
            if lease.state.introduction.is_some()
                && !recycled(self.introduce(backend, &mut lease)).await
            {
                self.pass_over(backend, lease, &mut leaning)?;
                continue;
            }
            let ticket = leaning.ticket;
            let stick = move |head: &mut Text| {
                amend.inspect(|amend| amend(head, slot));
                if backend.is_sticky() {
                    backend.stick(head, slot, ticket);
                }
            };
            let amend: Amend<'_> =
                if backend.is_sticky() || amend.is_some() { Some(&stick) } else { None };
            let (started, mut stream, mut cut) = (now(), None, roster.cut_off(slot));
            let (may_be_overrun, mut declined) = (lease.state.overrun.is_possible(), None);
            let server = match &mut lease.stream {
                Link::Http1(socket) => Channel::Socket(socket),
                Link::Http2(handle) => {
                    Channel::Translated(&mut **stream.insert(Box::new(handle.open())))
                }
            };
            let outcome = {
                let mut declines = |start: &[u8]| {
                    declined = backend.declines(&mut leaning.journey, slot, start, may_be_overrun);
                    declined.is_some()
                };
                let decline: Decline<'_> =
                    (may_be_overrun || backend.may_decline()).then_some(&mut declines);
                let exchange =
                    pin!(self.exchange(backend, server, &mut upload, amend, decline).run(started));
                unless_cut(exchange, &mut cut).await
            };
            let needs_http1 = stream.is_some_and(|it| it.needs_http1());
            let Caller { channel, badge, .. } = &mut self.caller;
            if lease.has_waited() || badge.card.has_waited() {
                note_if_given_up(&mut lease, channel, *badge, &self.download, outcome.err());
            }
            match outcome {
                Ok(_) if matches!(self.download.stage, Stage::Switched) => {
                    roster.report(slot, || Some(Outcome::Answered(101)));
                    return Ok(recycled(self.tunnel(lease, upload, &mut cut)).await);
                }
                Ok(was_in_step) => {
                    let keeps_client = self.settle(backend, lease, &upload, started, was_in_step);
                    self.let_go();
                    self.download.is_last = !keeps_client;
                    self.deliver().await?;
                    return Ok(if keeps_client {
                        Next::Request
                    } else {
                        self.ending(&upload.request)
                    });
                }
                Err(failure) => {
                    let setback = Setback { failure, started, declined, needs_http1 };
                    self.start_over(backend, lease, &mut leaning, &mut upload, setback)?;
                }
            }
        }
    }

    /// Also makes `head` ready for `backend`.
    #[inline]
    fn lean(
        &mut self,
        backend: &Backend,
        request: &Request,
        head: &mut Text,
        origin: &Origin,
    ) -> Leaning {
        let mut leaning = backend.leaning(
            head,
            request.needs_http1(),
            origin,
            self.caller.affinity,
            self.ignores_sticky,
        );
        backend.announce_close(head, &leaning);
        self.says_unavailable = backend.says_unavailable();
        if let Some(slot) = self.server {
            leaning.prefer(slot);
        }
        leaning
    }

    /// Gives up a connection whose introduction has failed. Fails unless there may be another attempt.
    #[cold]
    fn pass_over(
        &mut self,
        backend: &Backend,
        lease: Lease<'_>,
        leaning: &mut Leaning,
    ) -> Result<(), Failure> {
        let slot = lease.key().server();
        lease.close(CloseReason::ServerLost);
        self.let_go();
        backend.members.roster().report(slot, || Some(Outcome::Failed));
        let is_granted = backend.members.retry(&mut leaning.journey, slot, Retry::Unreachable);
        is_granted.then_some(()).ok_or(Failure::Unreachable)
    }

    #[inline]
    async fn checkout<'b>(
        &mut self,
        backend: &'b Backend,
        leaning: &mut Leaning,
        upload: &mut Upload,
    ) -> Result<Lease<'b>, Failure> {
        self.caller.badge.head_for(backend);
        let listener = self.listener;
        self.record(|Record { trail, .. }| {
            trail.ask(backend.members.roster());
            traffic_log(listener)
                .inspect(|_| trail.queue = backend.members.roster().queue_length());
        });
        let Caller { channel, input, deadline, affinity, badge, id, is_first, .. } =
            &mut self.caller;
        let demand = Demand {
            is_first: *is_first,
            is_replayable: upload.is_replayable(),
            is_retry: leaning.journey.has_replayed(),
        };
        let owner = (!affinity.is_empty()).then_some(*id);
        let mut lease = {
            let checkout = pin!(backend.checkout(leaning, demand, owner, deadline));
            unless_gone(checkout, backend, channel, input, upload, &mut self.download, *badge).await
        };
        if let Ok(lease) = &mut lease {
            badge.hold(lease.connection_id(), lease.since());
            // Its server may yet refuse our certificate, and then has read nothing.
            if !lease.is_reused() && lease.stream.socket().is_some_and(|it| it.is_tls()) {
                upload.keep();
            }
            // Only a write that fails at once proves that it may be sent again.
            if !(upload.is_replayable() && backend.replays_stale()) {
                lease.stream.socket().into_iter().for_each(Stream::write_next_at_once);
            }
        }
        self.record(|Record { trail, notes, .. }| {
            trail.note_journey(&leaning.journey, lease.as_ref().ok().map(|it| it.key().server()));
            if let Ok(lease) = &mut lease {
                trail.hold(lease.key().server(), lease.is_reused(), lease.since());
                if traffic_log(listener).is_some_and(|log| log.shows_own_address) {
                    notes.own_address = lease.stream.socket().and_then(|it| it.local_address());
                }
            }
            notes.stickiness =
                backend.stickiness(leaning.ticket.token, trail.member().map(|it| &**it));
        });
        lease
    }

    #[inline]
    pub(super) fn let_go(&mut self) {
        self.caller.badge.let_go();
        self.record(|record| record.trail.let_go());
    }

    /// Tells a new connection who its client is. Returns whether it is fit for the request.
    async fn introduce(&mut self, backend: &Backend, lease: &mut Lease<'_>) -> bool {
        let introduction = lease.state.introduction.take();
        let Some((introduction, socket)) = introduction.zip(lease.stream.socket()) else {
            return true;
        };
        let Caller { channel, origin, deadline, badge, .. } = &mut self.caller;
        // The origin is unknown if a reload has brought the header since the request began.
        let source = if let Peer::Ip(address) = badge.card.peer() { Some(address) } else { None };
        let destination = origin.destination.or_else(|| channel.socket()?.local_address());
        deadline.set_after(Instant::now(), backend.members.connect_timeout());
        let introduced = introduction.make(socket, source, destination, deadline).await;
        introduced.inspect_err(|error| tracing::debug!(%error, "cannot introduce a client")).is_ok()
    }

    #[inline]
    fn exchange<'e>(
        &'e mut self,
        backend: &Backend,
        server: Channel<'e>,
        upload: &'e mut Upload,
        amend: Amend<'e>,
        decline: Decline<'e>,
    ) -> Exchange<'e> {
        Exchange {
            client: self.caller.channel.reborrow(),
            client_input: self.caller.input,
            server,
            upload,
            download: &mut self.download,
            deadline: self.caller.deadline,
            amend,
            decline,
            limits: Limits {
                listener: &self.listener.config,
                response_timeout: backend.response_timeout(),
            },
            counters: &self.listener.counters,
            badge: self.caller.badge,
            witness: self.record.as_deref_mut().map(|record| Witness {
                record,
                listener: self.listener,
                origin: self.caller.origin,
            }),
        }
    }

    /// Ends the lease after a whole response, and tells whether the client may send another request.
    #[inline]
    fn settle(
        &mut self,
        backend: &Arc<Backend>,
        mut lease: Lease<'_>,
        upload: &Upload,
        started: Instant,
        was_in_step: bool,
    ) -> bool {
        let Stage::Body(response) = &self.download.stage else { return false };
        let outcome = || Some(Outcome::Answered(response.status));
        backend.members.roster().report(lease.key().server(), outcome);
        let keeps_client = response.keeps_client && upload.request.body.is_complete();
        if let Link::Http2(_) = lease.stream {
            lease.release();
            return keeps_client;
        }
        let idle_limit = &lease.key().identity().idle_limit;
        if let Some(limit) = response.idle_limit {
            idle_limit.advertised(limit);
        }
        if lease.is_reused() {
            idle_limit.survived(started.saturating_duration_since(lease.idle_since()));
        }
        // A server that answered before it had the whole body may take the rest for a request. Only
        // a connection that stays with this client is kept after that.
        let is_logged_in = upload.request.binds_connection || response.binds_connection;
        let is_in_step = upload.is_sent() && (was_in_step || is_logged_in);
        lease.state.is_personal |= response.may_have_left_body;
        lease.state.overrun.set_possible(response.may_overrun);
        if !self.download.input.is_empty() {
            lease.state.overrun.note_stray_bytes();
            lease.close(CloseReason::StrayBytes);
        } else if response.keeps_server && is_in_step && !lease.state.overrun.is_likely() {
            backend.release(lease, self.caller.id, self.caller.affinity, is_logged_in);
        } else {
            lease.close(CloseReason::NotReusable);
        }
        keeps_client
    }
}

/// Runs `work` unless `cut` says first that its server has been marked down.
#[inline]
pub(super) fn unless_cut<T>(
    mut work: Pin<&mut impl Future<Output = Result<T, Failure>>>,
    cut: &mut Option<Pin<Box<impl Future>>>,
) -> impl Future<Output = Result<T, Failure>> {
    poll_fn(move |context| {
        if cut.as_mut().is_some_and(|cut| cut.as_mut().poll(context).is_ready()) {
            return Poll::Ready(Err(Failure::ServerDown));
        }
        work.as_mut().poll(context)
    })
}
