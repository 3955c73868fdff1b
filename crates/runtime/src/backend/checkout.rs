//! Getting a connection: at once, from a sibling, or after a wait.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use stillwell_net::{Deadline, now, prefetch};
use stillwell_pool::{self as pool, Accept, CloseReason, Polled, Ticket, Wait, Want};

use super::stats::WaitEnd;
use super::watch::or_condemned;
use super::{Backend, Connection, DialError, Driver, Key, Lease, Link};
use crate::worker;

/// A server that drops this many new connections before a byte is sent will drop the next one too.
const DROPS_TOLERATED: u8 = 2;

#[derive(Debug)]
pub enum CheckoutError<R> {
    /// The server can't be reached or refuses us, and [`Want::patience`] says not to wait for it.
    Dial(Arc<DialError<R>>),
    /// `queue_timeout` has passed. `last_error` is set if the latest dial failed.
    TimedOut { waiting_for: Wait, last_error: Option<Arc<DialError<R>>> },
}

type Granted<D> = Result<pool::Lease<Connection<D>>, CheckoutError<<D as Driver>::Refusal>>;

/// The future of [`Backend::checkout`].
#[must_use = "futures do nothing unless awaited"]
pub struct Checkout<'a, 'd, D: Driver> {
    backend: &'a Backend<D>,
    key: &'a Key<D>,
    want: Want,
    deadline: &'d mut Deadline,
    /// Whether `deadline` is that of a wait which began before this one.
    inherits_deadline: bool,
    /// With when the wait began.
    ticket: Option<(Ticket, Instant)>,
    has_met_limit: bool,
    drops: u8,
}

impl<'a, 'd, D: Driver> Checkout<'a, 'd, D> {
    pub(super) fn new(
        backend: &'a Backend<D>,
        key: &'a Key<D>,
        want: Want,
        deadline: &'d mut Deadline,
    ) -> Self {
        Self {
            backend,
            key,
            want,
            deadline,
            inherits_deadline: false,
            ticket: None,
            has_met_limit: false,
            drops: 0,
        }
    }

    /// If the caller `has_waited` already, its deadline stays where it is.
    #[inline]
    pub fn after_waiting(mut self, has_waited: bool) -> Self {
        self.inherits_deadline = has_waited;
        self
    }

    #[inline]
    fn poll_grant(&mut self, context: &mut Context<'_>, now: Instant) -> Poll<Granted<D>> {
        let (backend, waker) = (self.backend, context.waker());
        if self.ticket.is_some() {
            return self.poll_queue(context, now);
        }
        match backend.visit_at(now, |pool, call| pool.checkout(call, self.key, self.want, waker)) {
            pool::Checkout::Ready(lease) => Poll::Ready(Ok(lease)),
            pool::Checkout::Queued(ticket, miss, wait) => {
                backend.stats.misses.count(miss);
                backend.stats.waits.count(wait);
                self.ticket = Some((ticket, now));
                self.has_met_limit = wait.is_at_limit();
                if !self.inherits_deadline {
                    self.deadline.set_after(now, self.queue_timeout());
                }
                ready!(self.deadline.poll(context));
                self.poll_queue(context, Instant::now())
            }
        }
    }

    fn poll_queue(&mut self, context: &mut Context<'_>, mut now: Instant) -> Poll<Granted<D>> {
        while let Some((ticket, since)) = self.ticket.take() {
            let (end, granted) = match self
                .backend
                .visit_at(now, |pool, call| pool.poll(call, ticket, context.waker()))
            {
                Polled::Ready(lease) => {
                    self.backend.stats.note_turn(lease.turn);
                    (WaitEnd::Served, Ok(lease))
                }
                Polled::DialFailed(error) => (WaitEnd::DialFailed, Err(CheckoutError::Dial(error))),
                Polled::TimedOut(waiting_for, last_error) => {
                    (WaitEnd::TimedOut, Err(CheckoutError::TimedOut { waiting_for, last_error }))
                }
                Polled::Waiting(ticket) => {
                    self.ticket = Some((ticket, since));
                    ready!(self.deadline.poll(context));
                    if self.inherits_deadline {
                        let (waiting_for, last_error) = (Wait::Connecting, None);
                        self.leave(WaitEnd::TimedOut);
                        return Poll::Ready(Err(CheckoutError::TimedOut {
                            waiting_for,
                            last_error,
                        }));
                    }
                    // A reload may have raised the timeout during the wait.
                    self.deadline.set_after(since, self.queue_timeout());
                    now = Instant::now();
                    continue;
                }
            };
            self.backend.stats.note_wait(end, now.saturating_duration_since(since));
            return Poll::Ready(granted);
        }
        Poll::Pending
    }

    fn queue_timeout(&self) -> Duration {
        self.key.queue_timeout().unwrap_or_else(|| self.backend.config().queue_timeout)
    }

    /// Brings the connection to this worker, and closes it if the server has ended it.
    #[inline]
    fn take_over(
        &self,
        mut lease: pool::Lease<Connection<D>>,
        now: Instant,
    ) -> Option<Lease<'a, D>> {
        let backend = self.backend;
        let verdict = if lease.bring_to(worker::current()) && !self.move_socket(&mut lease) {
            Some(CloseReason::Shed)
        } else {
            or_condemned(|| {
                backend.check(&mut lease).inspect(|_| {
                    let idle_for = now.saturating_duration_since(lease.idle_since());
                    backend.driver.ended_while_idle(self.key.server(), &lease.state, idle_for);
                })
            })
        };
        let mut lease = Lease::new(backend, self.key, lease, now);
        match verdict {
            None => return Some(lease),
            Some(reason) => lease.end(reason),
        }
        None
    }

    #[cold]
    fn leave(&mut self, end: WaitEnd) {
        let Some((ticket, since)) = self.ticket.take() else { return };
        self.backend.stats.note_wait(end, since.elapsed());
        let granted = self.backend.visit(|pool, call| pool.leave(call, ticket));
        // Nobody has watched it since it was granted, so it is checked like any other.
        if let Some(lease) = granted.and_then(|granted| self.take_over(granted, Instant::now())) {
            lease.put_back();
        }
    }

    /// Fails when the kernel lacks memory, for another epoll entry or for what was last written.
    fn move_socket(&self, connection: &mut Connection<D>) -> bool {
        self.backend.stats.takeovers.count();
        connection.stream.socket().is_none_or(|socket| socket.move_here().is_ok())
    }
}

impl<'a, D: Driver> Future for Checkout<'a, '_, D> {
    type Output = Result<Lease<'a, D>, CheckoutError<D::Refusal>>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let now = now();
        loop {
            let granted = ready!(self.poll_grant(context, now))?;
            prefetch::<Connection<D>>(&granted);
            let source = granted.source();
            let is_new = !granted.is_reused() && now <= granted.idle_since() + Accept::FRESH_FOR;
            if let Some(mut lease) = self.take_over(granted, now) {
                lease.is_scarce = self.has_met_limit;
                self.backend.stats.leases.count(source);
                self.key.count_use(worker::current());
                return Poll::Ready(Ok(lease));
            }
            self.drops += u8::from(is_new);
            if self.drops > DROPS_TOLERATED {
                return Poll::Ready(Err(CheckoutError::Dial(Arc::new(DialError::Dropped))));
            }
        }
    }
}

impl<D: Driver> Drop for Checkout<'_, '_, D> {
    #[inline]
    fn drop(&mut self) {
        if self.ticket.is_some() {
            self.leave(WaitEnd::Left);
        }
    }
}
