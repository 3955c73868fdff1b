//! A client's connection. Each of its streams is a task, and runs the same transaction as HTTP/1.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::Reason;
use h2::server::{Builder, Connection};
use stillwell_runtime::net::{Buffer, recycled, spawn};
use stillwell_runtime::{Card, Client, Order};

use super::client_stream::ClientStream;
use super::pipe::Pipe;
use super::resets::{self, Resets};
use super::running::{LocalListener, Running, Shared};
use super::{SEND_BUFFER, STREAM_WINDOW, connection_window};
use crate::badge::{StreamEntry, Streams};
use crate::failure::Failure;
use crate::listener::Listener;
use crate::session::GRACE;

/// No HTTP/1 method has this name.
pub(crate) const PREFACE_START: &[u8] = b"PRI ";
/// How long a client that is owed nothing has to acknowledge GOAWAY.
const FAREWELL: Duration = Duration::from_secs(5);
/// The memory that a client's unread frames may cost beyond their data, at up to 256 bytes each. h2
/// would derive it from `max_streams`, but even one window of the smallest gRPC messages takes 13 MB.
const FRAME_BUDGET: usize = 16 * 1024 * 1024;

/// Serves `client`, whose preface has begun in `input`, until all has been sent to it.
pub(crate) async fn serve(
    listener: &mut Arc<Listener>,
    client: &mut Client,
    input: Buffer,
    refusal: Option<Failure>,
) {
    let (pipe, config, now) = (Pipe::new(input), &listener.config, Instant::now());
    let mut handshake = Builder::new()
        .max_concurrent_streams(config.max_streams)
        .max_header_list_size(config.max_head_size.try_into().unwrap_or(u32::MAX))
        .max_pending_accept_reset_streams(resets::BURST as usize)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(connection_window(config.max_streams))
        .data_frame_budget(FRAME_BUDGET)
        .max_send_buffer_size(SEND_BUFFER)
        .handshake(pipe.clone());
    client.deadline.set_after(now, config.head_timeout);
    let shaken = client.deadline.bound(poll_fn(|context| {
        pipe.poll_run(context, &mut client.stream, |context| Pin::new(&mut handshake).poll(context))
    }));
    let ended = match shaken.await {
        Ok(Ok(connection)) => {
            let shared = Rc::new(Shared {
                origin: client.origin(),
                refusal,
                resets: RefCell::new(Resets::new(now)),
                has_reset_too_many: Cell::new(false),
                connection_task: poll_fn(|context| Poll::Ready(context.waker().clone())).await,
            });
            let streams = Rc::<Streams>::default();
            client.card.set_note(Rc::<Streams>::clone(&streams));
            let mut session = Session {
                connection,
                for_streams: Rc::new(LocalListener(Arc::clone(listener))),
                listener,
                shared,
                streams,
                card: Rc::clone(&client.card),
                phase: Phase::Open,
                phase_since: now,
                has_been_asked: false,
            };
            poll_fn(|context| session.poll(context, client, &pipe)).await
        }
        Ok(Err(error)) => Err(error),
        Err(_) => return,
    };
    if let Err(error) = ended
        && error.is_library()
    {
        tracing::debug!(client = client.id, %error, "a client broke the rules of HTTP/2");
        listener.counters.failures.count(Failure::BadFrames);
    }
    client.deadline.set_after(Instant::now(), listener.config.body_timeout);
    let sent = poll_fn(|context| pipe.poll_send(context, &mut client.stream));
    let _ = client.deadline.bound(sent).await;
}

struct Session<'a> {
    connection: Connection<Pipe, Bytes>,
    listener: &'a mut Arc<Listener>,
    for_streams: Rc<LocalListener>,
    shared: Rc<Shared>,
    card: Rc<Card>,
    streams: Rc<Streams>,
    phase: Phase,
    phase_since: Instant,
    has_been_asked: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Open,
    /// GOAWAY is sent. Streams that were on their way are still served.
    Closing,
    Aborting,
}

impl Session<'_> {
    fn poll(
        &mut self,
        context: &mut Context<'_>,
        client: &mut Client,
        pipe: &Pipe,
    ) -> Poll<Result<(), h2::Error>> {
        if client.card.has(Order::Renew) {
            self.renew(client);
        }
        loop {
            if self.shared.has_reset_too_many.get() && self.phase != Phase::Aborting {
                self.listener.counters.failures.count(Failure::TooManyResets);
                self.connection.abrupt_shutdown(Reason::ENHANCE_YOUR_CALM);
                self.phase = Phase::Aborting;
            }
            let ended = pipe.poll_run(context, &mut client.stream, |context| self.accept(context));
            if ended.is_ready() {
                return ended;
            }
            let is_unwelcome = self.shared.refusal.is_some() || client.card.has(Order::Leave);
            if !(is_unwelcome && self.has_been_asked && self.phase == Phase::Open) {
                ready!(self.poll_idle(context, client, pipe));
            }
            if self.phase != Phase::Open {
                return Poll::Ready(Ok(()));
            }
            self.connection.graceful_shutdown();
            self.phase_since = Instant::now();
            self.phase = Phase::Closing;
        }
    }

    /// Streams that are under way keep the listener that they began with.
    #[cold]
    fn renew(&mut self, client: &Client) {
        // The handshake has fixed these for the whole connection.
        let settings =
            |it: &Listener| (it.config.http2, it.config.max_streams, it.config.max_head_size);
        let before = settings(self.listener);
        self.listener.follow(client);
        if settings(self.listener) != before {
            client.card.dismiss();
        }
        self.for_streams = Rc::new(LocalListener(Arc::clone(self.listener)));
    }

    fn accept(&mut self, context: &mut Context<'_>) -> Poll<Result<(), h2::Error>> {
        while let Some(accepted) = ready!(self.connection.poll_accept(context)) {
            let (request, responder) = accepted?;
            let stream = ClientStream::new(request, responder);
            let (listener, shared) = (Rc::clone(&self.for_streams), Rc::clone(&self.shared));
            let entry = StreamEntry::new(&self.card, &self.streams);
            self.has_been_asked = true;
            spawn(recycled(Running { stream, listener, shared, entry }.run()));
        }
        Poll::Ready(Ok(()))
    }

    /// Ready once the connection has had no request for too long. Pings don't count.
    fn poll_idle(&self, context: &mut Context<'_>, client: &mut Client, pipe: &Pipe) -> Poll<()> {
        let (refusal, listener) = (self.shared.refusal, &self.listener);
        let idle_since = client.card.since().max(self.phase_since);
        if self.streams.count() > 0 && self.phase != Phase::Aborting {
            return Poll::Pending;
        }
        let timeout = match self.phase {
            Phase::Open if refusal.is_some() => FAREWELL,
            // A client that gets GOAWAY before its first request may take that for a failure.
            Phase::Open if client.card.has(Order::Leave) => GRACE,
            Phase::Open if client.poll_shed(idle_since).is_ready() => Duration::ZERO,
            Phase::Open => listener.config.idle_timeout,
            Phase::Closing if self.connection.has_streams() || pipe.has_output() => {
                listener.config.body_timeout
            }
            Phase::Closing | Phase::Aborting => FAREWELL,
        };
        client.deadline.set_after(idle_since, timeout);
        client.deadline.poll(context)
    }
}
