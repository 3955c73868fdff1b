//! A connection to a server.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use h2::client::{Builder, Connection, SendRequest};
use http::uri::Scheme;
use stillwell_runtime::Engine;
use stillwell_runtime::net::Stream;
use stillwell_runtime::pool::CloseReason;

use super::pipe::Pipe;
use super::pulse::{Pulse, Signs};
use super::server_stream::ServerStream;
use super::{SEND_BUFFER, STREAM_WINDOW, connection_window};

/// The connection serves every listener, so each applies its own `max_head_size` later.
const MAX_HEAD_SIZE: u32 = 1024 * 1024;
/// h2 ends a connection whose unread frames are too small for what they cost, and with it the streams
/// of all clients. With this, they may average 16 bytes although every window is full.
const FRAME_BUDGET_PER_BYTE: usize = 16;
/// Likewise after this many malformed responses, or frames for streams that were cancelled long ago.
/// Its own limit is one that a connection with a long life reaches.
const MAX_STREAM_ERRORS: usize = 100_000;

pub(crate) struct Connected {
    pub(crate) handle: Handle,
    /// How many streams it may carry at once.
    pub(crate) capacity: u32,
    pub(crate) engine: Box<dyn Engine>,
}

/// Makes the handshake, and waits until the server has allowed a stream. The caller bounds the time.
pub(crate) async fn connect(mut socket: Stream, max_streams: u32) -> io::Result<Connected> {
    let (pipe, window) = (Pipe::default(), connection_window(max_streams));
    let mut builder = Builder::new();
    builder
        .enable_push(false)
        .initial_max_send_streams(0)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(window)
        .data_frame_budget(window as usize * FRAME_BUDGET_PER_BYTE)
        .max_local_error_reset_streams(Some(MAX_STREAM_ERRORS))
        .max_header_list_size(MAX_HEAD_SIZE)
        .max_send_buffer_size(SEND_BUFFER);
    let mut handshake = pin!(builder.handshake(pipe.clone()));
    let shaken = poll_fn(|context| {
        pipe.poll_run(context, &mut socket, |context| handshake.as_mut().poll(context))
    });
    let (opener, mut connection) = shaken.await.map_err(not_http2)?;
    let allowed = poll_fn(|context| {
        pipe.poll_run(context, &mut socket, |context| {
            if let Poll::Ready(ended) = Pin::new(&mut connection).poll(context) {
                let cause =
                    ended.err().map_or("it closed the connection".into(), |it| it.to_string());
                return Poll::Ready(Err(not_http2(cause)));
            }
            match connection.max_concurrent_send_streams() {
                0 => Poll::Pending,
                allowed => Poll::Ready(Ok(allowed)),
            }
        })
    });
    let capacity = allowed.await?.min(max_streams as usize) as u32;
    let scheme = if socket.is_tls() { Scheme::HTTPS } else { Scheme::HTTP };
    let signs = Arc::<Signs>::default();
    let pulse = Pulse::new(Arc::clone(&signs), connection.ping_pong());
    let handle = Handle(Arc::new((opener.clone(), scheme, signs)));
    let engine =
        Box::new(Running { socket, pipe, connection, opener: Some(opener), pulse, capacity });
    Ok(Connected { handle, capacity, engine })
}

fn not_http2(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("the server does not speak HTTP/2: {cause}"))
}

/// Opens streams on one connection, from any thread.
#[derive(Clone)]
pub(crate) struct Handle(Arc<(SendRequest<Bytes>, Scheme, Arc<Signs>)>);

impl Handle {
    pub(crate) fn open(&self) -> ServerStream {
        let (opener, scheme, signs) = &*self.0;
        ServerStream::new(opener.clone(), scheme.clone()).telling(Arc::clone(signs))
    }

    /// A stream on another thread can learn this before the connection's own task has told the pool.
    pub(crate) fn is_spent(&self) -> bool {
        is_spent(&mut self.0.0.clone())
    }
}

/// The connection has ended, the server has sent GOAWAY, or the stream ids have run out.
fn is_spent(opener: &mut SendRequest<Bytes>) -> bool {
    matches!(opener.poll_ready(&mut Context::from_waker(Waker::noop())), Poll::Ready(Err(_)))
}

struct Running {
    socket: Stream,
    pipe: Pipe,
    connection: Connection<Pipe, Bytes>,
    /// h2 says goodbye when the last of these is gone.
    opener: Option<SendRequest<Bytes>>,
    pulse: Pulse,
    /// What the pool was told.
    capacity: u32,
}

impl Running {
    /// The server has lowered its limit, and h2 would hold back any further stream that the pool lends.
    fn is_overbooked(&self) -> bool {
        let allowed = self.connection.max_concurrent_send_streams();
        allowed < self.capacity as usize && self.pulse.streams() >= allowed
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.socket.reset_if_backed_up();
    }
}

impl Engine for Running {
    fn poll_run(&mut self, context: &mut Context<'_>) -> Poll<CloseReason> {
        let Self { socket, pipe, connection, pulse, .. } = self;
        pulse.ask(context, pipe);
        let ended =
            pipe.poll_run(context, socket, |context| Pin::new(&mut *connection).poll(context));
        pulse.listen(context, pipe);
        let ended = ready!(ended);
        socket.shutdown();
        Poll::Ready(match ended {
            Ok(()) => CloseReason::ClosedWhileIdle,
            Err(error) => {
                tracing::debug!(%error, "an HTTP/2 connection to a server failed");
                if error.is_library() {
                    CloseReason::ProtocolError
                } else {
                    CloseReason::ServerLost
                }
            }
        })
    }

    fn is_spent(&mut self) -> bool {
        self.opener.as_mut().is_none_or(is_spent)
            || self.pulse.has_stopped()
            || self.is_overbooked()
    }

    fn close(&mut self) {
        self.opener = None;
    }
}
