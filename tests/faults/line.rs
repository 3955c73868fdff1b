//! The harness's end of a connection to the proxy, which any thread can cut, slow or freeze.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt::set_socket_linger;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

use crate::run::{Event, Run, any_size, milliseconds};

pub(crate) const RECEIVING: usize = 0;
pub(crate) const SENDING: usize = 1;

/// Dropping it closes the socket.
pub(crate) struct Line {
    pub(crate) control: Control,
    run: Arc<Run>,
    /// Here and below, a pair has one for each direction.
    cut_events: [Event; 2],
    pauses: [Option<Pin<Box<Sleep>>>; 2],
    chance: Rng,
}

#[derive(Clone)]
pub(crate) struct Control(Arc<Mutex<State>>);

#[derive(Default)]
pub(crate) struct State {
    pub(crate) id: u64,
    /// The bytes that may still pass before it is cut.
    pub(crate) fuses: [Option<usize>; 2],
    /// A cut is a reset rather than a close.
    pub(crate) prefers_reset: bool,
    /// Until it has received this much, the proxy would rightly take a close for an orderly end.
    pub(crate) must_reset_before: usize,
    pub(crate) frozen_until: Option<Instant>,
    pub(crate) slow_until: Option<Instant>,
    /// A fault has given the proxy cause to give it up without waiting for the server.
    pub(crate) is_tainted: bool,
    socket: Option<TcpStream>,
    received: usize,
    /// A write has used up the error that a read would otherwise report.
    has_failed: bool,
    wakers: [Option<Waker>; 2],
}

impl Line {
    pub(crate) fn new(
        run: &Arc<Run>,
        socket: TcpStream,
        cut_events: [Event; 2],
        mut chance: Rng,
    ) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let _ = socket.set_nodelay(true);
        let (id, prefers_reset) = (COUNT.fetch_add(1, Relaxed), chance.bool());
        let state = State { id, prefers_reset, socket: Some(socket), ..State::default() };
        let control = Control(Arc::new(state.into()));
        Self { control, run: Arc::clone(run), cut_events, pauses: [None, None], chance }
    }

    /// Has `transfer` move as many of `wanted` bytes as the faults allow.
    fn poll_move(
        &mut self,
        context: &mut Context<'_>,
        direction: usize,
        wanted: usize,
        transfer: impl FnOnce(&mut Context<'_>, Pin<&mut TcpStream>, usize) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        let (state, pause) = (&mut *self.control.state(), &mut self.pauses[direction]);
        state.wakers[direction] = Some(context.waker().clone());
        let is_slow = is_ahead(state.slow_until);
        let Some(socket) = &mut state.socket else {
            return Poll::Ready(Err(ErrorKind::ConnectionAborted.into()));
        };
        if let Some(until) = state.frozen_until.filter(|&until| is_ahead(Some(until))) {
            *pause = Some(Box::pin(tokio::time::sleep_until(until.into())));
        }
        if let Some(sleep) = pause {
            ready!(sleep.as_mut().poll(context));
            *pause = None;
        }
        let pace = if is_slow { 1 + any_size(&mut self.chance, 12) } else { wanted };
        let allowed = wanted.min(pace).min(state.fuses[direction].unwrap_or(wanted));
        let moved = match allowed {
            0 => Ok(0),
            _ => ready!(transfer(context, Pin::new(socket), allowed)),
        };
        let count = moved.inspect_err(|_| state.has_failed = true)?;
        state.received += if direction == RECEIVING { count } else { 0 };
        if is_slow {
            *pause = Some(Box::pin(tokio::time::sleep(milliseconds(&mut self.chance, 10))));
        }
        state.fuses[direction] = state.fuses[direction].map(|fuse| fuse - count);
        if state.fuses[direction] == Some(0) {
            state.cut();
            self.run.count(self.cut_events[direction]);
        }
        Poll::Ready(match count {
            0 if state.has_failed || state.socket.is_none() => Err(ErrorKind::BrokenPipe.into()),
            _ => Ok(count),
        })
    }
}

impl AsyncRead for Line {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        target: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let wanted = target.remaining().min(64 * 1024);
        let read = self.poll_move(context, RECEIVING, wanted, |context, socket, allowed| {
            let mut part = ReadBuf::new(target.initialize_unfilled_to(allowed));
            socket.poll_read(context, &mut part).map_ok(|()| part.filled().len())
        });
        read.map_ok(|count| target.advance(count))
    }
}

impl AsyncWrite for Line {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_move(context, SENDING, bytes.len(), |context, socket, allowed| {
            socket.poll_write(context, &bytes[..allowed])
        })
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match &mut self.control.state().socket {
            Some(socket) => Pin::new(socket).poll_shutdown(context),
            None => Poll::Ready(Err(ErrorKind::ConnectionAborted.into())),
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.control.state().socket = None;
    }
}

impl Control {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

impl State {
    pub(crate) fn cut(&mut self) {
        self.is_tainted = true;
        if self.prefers_reset || self.received < self.must_reset_before {
            self.reset();
        }
        self.close();
    }

    pub(crate) fn reset(&mut self) {
        if let Some(socket) = &self.socket {
            set_socket_linger(socket, Some(Duration::ZERO)).unwrap();
        }
        self.close();
    }

    fn close(&mut self) {
        self.socket = None;
        self.wakers.iter_mut().filter_map(Option::take).for_each(Waker::wake);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.socket.is_none()
    }

    /// Asks the kernel, so the answer is right however far behind the reader is.
    pub(crate) fn is_open_at_both_ends(&self) -> bool {
        self.socket.as_ref().is_some_and(|socket| {
            let mut polled = [PollFd::new(socket, PollFlags::RDHUP)];
            poll(&mut polled, Some(&Timespec::default())) == Ok(0)
        })
    }

    pub(crate) fn is_impeded(&self) -> bool {
        is_ahead(self.frozen_until) || is_ahead(self.slow_until)
    }
}

pub(crate) fn is_ahead(moment: Option<Instant>) -> bool {
    moment.is_some_and(|moment| Instant::now() < moment)
}
