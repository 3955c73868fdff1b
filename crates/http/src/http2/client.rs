//! A client's connection. Each of its streams is a task, and runs the same transaction as HTTP/1.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::Reason;
use h2::server::{Builder, Connection};
use stillwell_runtime::net::{Buffer, Deadline, spawn};
use stillwell_runtime::{Client, Origin};

use super::client_stream::ClientStream;
use super::pipe::Pipe;
use super::resets::{self, Resets};
use super::{SEND_BUFFER, STREAM_WINDOW, connection_window};
use crate::backend::Affinity;
use crate::channel::{Channel, Translated};
use crate::failure::Failure;
use crate::listener::Listener;
use crate::transaction::{Caller, Transaction};

/// No HTTP/1 method has this name.
pub(crate) const PREFACE_START: &[u8] = b"PRI ";
/// How long a client that is owed nothing has to acknowledge GOAWAY.
const FAREWELL: Duration = Duration::from_secs(5);
/// The memory that a client's unread frames may cost beyond their data, at up to 256 bytes each. h2
/// would derive it from `max_streams`, but even one window of the smallest gRPC messages takes 13 MB.
const FRAME_BUDGET: usize = 16 * 1024 * 1024;

/// What a connection's task and its streams' tasks share.
struct Shared {
    listener: Arc<Listener>,
    origin: Origin,
    /// The answer to every request, if the client was not admitted.
    refusal: Option<Failure>,
    streams: Cell<usize>,
    idle_since: Cell<Instant>,
    resets: RefCell<Resets>,
    has_reset_too_many: Cell<bool>,
    connection_task: Waker,
}

/// Serves `client`, whose preface has begun in `input`, until all has been sent to it.
pub(crate) async fn serve(
    listener: &Arc<Listener>,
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
                listener: Arc::clone(listener),
                origin: client.origin(),
                refusal,
                streams: Cell::new(0),
                idle_since: Cell::new(now),
                resets: RefCell::new(Resets::new(now)),
                has_reset_too_many: Cell::new(false),
                connection_task: poll_fn(|context| Poll::Ready(context.waker().clone())).await,
            });
            let mut session = Session { connection, shared, phase: Phase::Open };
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
    client.deadline.set_after(Instant::now(), config.body_timeout);
    let sent = poll_fn(|context| pipe.poll_send(context, &mut client.stream));
    let _ = client.deadline.bound(sent).await;
}

struct Session {
    connection: Connection<Pipe, Bytes>,
    shared: Rc<Shared>,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Open,
    /// GOAWAY is sent. Streams that were on their way are still served.
    Closing,
    Aborting,
}

impl Session {
    fn poll(
        &mut self,
        context: &mut Context<'_>,
        client: &mut Client,
        pipe: &Pipe,
    ) -> Poll<Result<(), h2::Error>> {
        loop {
            if self.shared.has_reset_too_many.get() && self.phase != Phase::Aborting {
                self.shared.listener.counters.failures.count(Failure::TooManyResets);
                self.connection.abrupt_shutdown(Reason::ENHANCE_YOUR_CALM);
                self.phase = Phase::Aborting;
            }
            let ended = pipe.poll_run(context, &mut client.stream, |context| self.accept(context));
            if ended.is_ready() {
                return ended;
            }
            let is_refused = self.shared.refusal.is_some() && self.shared.streams.get() > 0;
            if !(is_refused && self.phase == Phase::Open) {
                ready!(self.poll_idle(context, client, pipe));
            }
            if self.phase != Phase::Open {
                return Poll::Ready(Ok(()));
            }
            self.connection.graceful_shutdown();
            self.shared.idle_since.set(Instant::now());
            self.phase = Phase::Closing;
        }
    }

    fn accept(&mut self, context: &mut Context<'_>) -> Poll<Result<(), h2::Error>> {
        while let Some(accepted) = ready!(self.connection.poll_accept(context)) {
            let (request, responder) = accepted?;
            let stream = ClientStream::new(request, responder);
            spawn(Running::new(stream, &self.shared).run());
        }
        Poll::Ready(Ok(()))
    }

    /// Ready once the connection has had no request for too long. Pings don't count.
    fn poll_idle(&self, context: &mut Context<'_>, client: &mut Client, pipe: &Pipe) -> Poll<()> {
        let Shared { listener, refusal, streams, idle_since, .. } = &*self.shared;
        if streams.get() > 0 && self.phase != Phase::Aborting {
            return Poll::Pending;
        }
        let timeout = match self.phase {
            Phase::Open if refusal.is_some() => FAREWELL,
            Phase::Open if client.poll_shed(idle_since.get()).is_ready() => Duration::ZERO,
            Phase::Open => listener.config.idle_timeout,
            Phase::Closing if self.connection.has_streams() || pipe.has_output() => {
                listener.config.body_timeout
            }
            Phase::Closing | Phase::Aborting => FAREWELL,
        };
        client.deadline.set_after(idle_since.get(), timeout);
        client.deadline.poll(context)
    }
}

/// A stream that counts in its connection's.
struct Running {
    stream: ClientStream,
    shared: Rc<Shared>,
}

impl Running {
    fn new(stream: ClientStream, shared: &Rc<Shared>) -> Self {
        shared.streams.update(|streams| streams + 1);
        Self { stream, shared: Rc::clone(shared) }
    }

    async fn run(mut self) {
        // One that was reset before it began never reaches a server.
        let failure = self.is_broken().then_some(Failure::ClientGone).or(self.shared.refusal);
        let (id, mut affinity, mut deadline) =
            (new_caller_id(), Affinity::default(), Deadline::new());
        let caller = Caller {
            channel: Channel::Translated(&mut self.stream),
            input: &mut Buffer::new(),
            deadline: &mut deadline,
            affinity: &mut affinity,
            origin: &self.shared.origin,
            id,
            is_first: false,
        };
        let mut transaction = Transaction::new(caller, &self.shared.listener);
        match failure {
            None => transaction.run().await,
            Some(failure) => transaction.fail(failure).await,
        };
        drop(transaction);
        affinity.end(id);
        self.stream.linger(&mut deadline).await;
    }

    fn is_broken(&mut self) -> bool {
        self.stream.poll_broken(&mut Context::from_waker(Waker::noop())).is_ready()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let was_reset = !self.stream.is_answered() && self.is_broken();
        let shared = &*self.shared;
        if !was_reset {
            shared.resets.borrow_mut().note_answer();
        } else if !shared.resets.borrow_mut().note_reset(Instant::now()) {
            shared.has_reset_too_many.set(true);
        }
        shared.streams.update(|streams| streams - 1);
        if shared.streams.get() == 0 {
            shared.idle_since.set(Instant::now());
        }
        if shared.streams.get() == 0 || shared.has_reset_too_many.get() {
            shared.connection_task.wake_by_ref();
        }
    }
}

/// Private connections stay on their owner's worker, where this differs from every client's id.
fn new_caller_id() -> u64 {
    thread_local!(static LAST: Cell<u64> = const { Cell::new(1 << 63) });
    LAST.set(LAST.get() + 1);
    LAST.get()
}
