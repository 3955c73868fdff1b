//! Getting a connection, and where that leads without a monitor.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use stillwell_runtime::net::{Deadline, recycled, sleep};
use stillwell_runtime::pool::{self, Fault, Patience, Want};
use stillwell_runtime::{CheckoutError, DialError, Driver as _};

use super::follow::Wait;
use super::{Driver, Lease, Pool, Servers};
use crate::failure::{Failure, Reason};

/// Between one round of all the servers and the next, when none of several can be used.
const ROUND_PAUSE: Duration = Duration::from_millis(250);

/// What a checkout does while no server can be reached. With a monitor, all wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhenDown {
    Wait,
    Fail,
}

/// Where a checkout goes first. Whoever reads it too early finds that server's keys suspended.
#[derive(Default)]
pub(super) struct Course {
    /// The last server that worked. Clients stay with it for as long as it does.
    current: AtomicUsize,
    /// There is no other to try.
    pub(super) is_lone: AtomicBool,
    pub(super) is_monitored: AtomicBool,
    /// Clients go to all of the servers instead.
    pub(super) is_round_robin: AtomicBool,
    turn: AtomicUsize,
}

/// A server that has not served a checkout, and why.
type Setback = (usize, Arc<DialError<Failure>>);

impl Course {
    #[inline]
    pub(super) fn is_monitored(&self) -> bool {
        self.is_monitored.load(Ordering::Acquire)
    }

    pub(super) fn current(&self) -> usize {
        self.current.load(Ordering::Acquire)
    }

    /// Tells whether that is another than before.
    pub(super) fn set_current(&self, server: usize) -> bool {
        self.current() != server && self.current.swap(server, Ordering::AcqRel) != server
    }

    #[inline]
    fn want(&self, when_down: WhenDown) -> Want {
        let waits_here = when_down == WhenDown::Wait && self.is_lone.load(Ordering::Relaxed);
        let patience = if waits_here { Patience::UntilDeadline } else { Patience::WhileConnected };
        Want { patience, ..Want::ANY }
    }
}

impl Servers {
    /// Waits for up to `queue_timeout`, and moves `deadline` if it does.
    #[inline]
    pub(crate) async fn checkout<'a>(
        &'a self,
        pool: &'a Pool,
        when_down: WhenDown,
        deadline: &mut Deadline,
    ) -> Result<Lease<'a>, Failure> {
        let mut setback = None;
        if !self.course.is_monitored() {
            let is_round_robin = self.course.is_round_robin.load(Ordering::Relaxed);
            let server =
                if is_round_robin { self.next_in_turn(pool) } else { self.course.current() };
            let want = self.course.want(when_down);
            match self.backend.checkout(pool.key(server), want, deadline).await {
                Ok(lease) => return Ok(lease),
                Err(CheckoutError::Dial(error)) if self.has_more_to_try(&error) => {
                    setback = Some((server, error));
                }
                Err(error) => return Err(checkout_failure(&error)),
            }
        }
        recycled(self.search(pool, when_down, deadline, setback)).await
    }

    /// A server to which `pool` has an idle connection, or else the next to be given a new one.
    #[inline(never)]
    fn next_in_turn(&self, pool: &Pool) -> usize {
        let (open, turn) = (self.open.load(), &self.course.turn);
        if open.is_empty() {
            return self.lobby;
        }
        let first = turn.load(Ordering::Relaxed) % open.len();
        let mut ahead = (first..open.len()).chain(0..first);
        let Some(idle) = ahead.find(|&place| pool.has_idle_at(open[place])) else {
            return open[turn.fetch_add(1, Ordering::Relaxed) % open.len()];
        };
        if pool.edition.config.rotate_idle {
            turn.store(idle + 1, Ordering::Relaxed);
        }
        open[idle]
    }

    fn has_more_to_try(&self, error: &DialError<Failure>) -> bool {
        matches!(error, DialError::OutOfService)
            || is_down(error) && !self.course.is_lone.load(Ordering::Relaxed)
    }

    /// A reload may add or remove the monitor during the wait.
    async fn search<'a>(
        &'a self,
        pool: &'a Pool,
        when_down: WhenDown,
        deadline: &mut Deadline,
        mut setback: Option<Setback>,
    ) -> Result<Lease<'a>, Failure> {
        let mut wait = Wait { servers: self, pool, deadline, has_begun: setback.is_some() };
        loop {
            let found = if self.course.is_monitored() {
                wait.follow(when_down).await?
            } else {
                if !std::mem::replace(&mut wait.has_begun, true) {
                    wait.deadline.set_after(Instant::now(), pool.queue_timeout());
                }
                recycled(self.fail_over(pool, when_down, wait.deadline, setback.take())).await?
            };
            if let Some(lease) = found {
                return Ok(lease);
            }
        }
    }

    /// Tries the other servers in the order of the list, and then all of them again. `None` if a
    /// reload or an operator has changed which they are.
    async fn fail_over<'a>(
        &'a self,
        pool: &'a Pool,
        when_down: WhenDown,
        deadline: &mut Deadline,
        setback: Option<Setback>,
    ) -> Result<Option<Lease<'a>>, Failure> {
        let setback = setback.filter(|(_, error)| !matches!(**error, DialError::OutOfService));
        let ((mut failed, mut last_error), mut queued) = (setback.unzip(), Deadline::new());
        let search = async {
            while !self.course.is_monitored() {
                let mut round = self.in_order();
                if round.is_empty() {
                    round.push(self.lobby);
                }
                for server in round.into_iter().filter(|&server| Some(server) != failed) {
                    let want = self.course.want(when_down);
                    match self.backend.checkout(pool.key(server), want, &mut queued).await {
                        Ok(lease) => {
                            self.settle_on(server);
                            return Ok(Some(lease));
                        }
                        Err(CheckoutError::Dial(error)) if is_down(&error) => match *error {
                            DialError::OutOfService => return Ok(None),
                            _ => last_error = Some(error),
                        },
                        Err(error) => return Err(checkout_failure(&error)),
                    }
                }
                if let (WhenDown::Fail, Some(error)) = (when_down, &last_error) {
                    return Err(dial_failure(error));
                }
                failed = None;
                sleep(ROUND_PAUSE).await;
            }
            Ok(None)
        };
        let found = deadline.bound(search).await;
        found.unwrap_or_else(|_| Err(self.timeout(pool, last_error.as_deref())))
    }

    #[cold]
    pub(super) fn timeout(&self, pool: &Pool, last_error: Option<&DialError<Failure>>) -> Failure {
        match () {
            () if self.backend.is_paused(&pool.name()) => paused(),
            () if self.open.load().is_empty() => queue_timeout(None)
                .with_sqlstate("57P03")
                .with_hint("An operator has drained or disabled every server of the backend."),
            () => queue_timeout(last_error),
        }
    }

    pub(crate) fn has_idle(&self, pool: &Pool) -> bool {
        self.in_use().is_some_and(|server| pool.has_idle_at(server))
    }

    /// Whether a checkout would find a connection idle, or might dial one.
    pub(crate) fn has_room(&self, pool: &Pool) -> bool {
        self.in_use().is_some_and(|server| pool.has_room(server))
    }

    /// The server that a checkout goes to first.
    pub(crate) fn in_use(&self) -> Option<usize> {
        if let Some(cluster) = self.cluster() {
            return cluster.view().destination.map(|place| place.server);
        }
        let (open, current) = (self.open.load(), self.course.current());
        if open.contains(&current) { Some(current) } else { open.first().copied() }
    }

    /// Without a monitor: the server in use, and then the other open ones in the order of the list.
    pub(crate) fn in_order(&self) -> Vec<usize> {
        let (mut open, current) = (self.open.load().to_vec(), self.course.current());
        open.sort_by_key(|&server| server != current);
        open
    }

    /// Without a monitor: `server` has worked, and is used from now on.
    pub(crate) fn settle_on(&self, server: usize) {
        if !self.course.is_monitored() && self.course.set_current(server) {
            self.backend.keep_warm_only(&[server]);
            let address = self.backend.server(server).map(|(_, it)| tracing::field::display(it));
            tracing::warn!(backend = %self.name, server = address, "moving to another PostgreSQL server");
        }
    }
}

/// For a client that has waited for all of `queue_timeout`.
pub(crate) fn paused() -> Failure {
    queue_timeout(None)
        .with_sqlstate("57P03")
        .with_hint("An operator has paused the database. Nothing was sent to a server.")
}

pub(crate) fn is_down(error: &DialError<Failure>) -> bool {
    match error {
        DialError::Refused(refusal) => Driver::fault(refusal) == Fault::Unreachable,
        DialError::Connect(error) => !stillwell_runtime::net::is_exhaustion(error),
        _ => true,
    }
}

pub(crate) fn dial_failure(error: &DialError<Failure>) -> Failure {
    match error {
        DialError::Refused(refusal) => refusal.clone(),
        error => Failure::unavailable(error),
    }
}

pub(super) fn checkout_failure(error: &CheckoutError<Failure>) -> Failure {
    match error {
        CheckoutError::Dial(error) => dial_failure(error),
        CheckoutError::TimedOut { waiting_for: pool::Wait::Paused, .. } => paused(),
        CheckoutError::TimedOut { last_error, .. } => queue_timeout(last_error.as_deref()),
    }
}

pub(crate) fn queue_timeout(last_error: Option<&DialError<Failure>>) -> Failure {
    let failure = Failure::new(Reason::QueueTimeout, "timed out waiting for a server connection");
    let Some(error) = last_error else {
        return failure.with_hint(
            "All connections are in use. Raise pool_size, max_connections or queue_timeout, \
             or look for long transactions and pinned sessions.",
        );
    };
    let failure = failure.with_hint(format!("The last attempt to connect failed: {error}"));
    if is_down(error) { failure.with_sqlstate("57P03") } else { failure }
}
