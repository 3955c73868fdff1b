//! Opening and closing server connections for the pool.
//!
//! Each runs as a task of its own, since no client waits for one connection in particular. The
//! pool's receipt is held by a guard, so that even a panic returns the budget.

use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use stillwell_config::Server;
use stillwell_net::{Claim, Deadline, Stream, check_descriptors, contain, is_out_of_ports};
use stillwell_pool::{Call, Census, CloseReason, Closed, Closing, Dial, Fault};

use super::balanced::Outcome;
use super::driver::Carried;
use super::{Backend, Connection, DialError, Driver, Greeted, Key, Link};
use crate::runtime::lock;

type Failure<D> = DialError<<D as Driver>::Refusal>;

impl<D: Driver> Backend<D> {
    /// A socket outside the pool and its budgets. The caller bounds how many it opens, and how long it waits.
    pub async fn connect(&self, server: usize) -> io::Result<Stream> {
        self.connect_or_shed(server, || Claim::Own, || true).await
    }

    /// If no descriptor or port is left and the need is `urgent`, frees one for the next attempt.
    async fn connect_or_shed(
        &self,
        server: usize,
        claim: impl FnOnce() -> Claim,
        urgent: impl FnOnce() -> bool,
    ) -> io::Result<Stream> {
        let (names, tcp) = (&self.shared.names, self.config().tcp);
        let (Server { address: configured, .. }, address) =
            self.server(server).ok_or(io::ErrorKind::AddrNotAvailable)?;
        let allowed = check_descriptors(Claim::Usual).or_else(|_| check_descriptors(claim()));
        let connected = match (allowed, self.roster.get()) {
            (Err(error), _) => Err(error),
            (_, Some(_)) => names.connect_member(&configured, &address, &tcp).await,
            (_, None) => names.connect(&address, &tcp).await,
        };
        match &connected {
            Err(error) if is_out_of_ports(error) => self.free_ports(urgent().into()),
            Err(error) if stillwell_net::is_exhaustion(error) => {
                self.shared.free_descriptors(urgent().into())
            }
            _ => {}
        }
        connected
    }

    fn free_ports(&self, count: usize) {
        self.sheds_for_port.store(true, Ordering::Relaxed);
        self.visit(|pool, call| pool.shed(call, count));
        self.sheds_for_port.store(false, Ordering::Relaxed);
    }

    pub(super) fn start_dial(&self, dial: Dial<Carried<D>>) {
        self.stats.dials.count(dial.reason);
        self.spawn(dial.worker, |backend| {
            let (key, dialling) = (Arc::clone(&dial.key), Dialling { backend, dial: Some(dial) });
            async move {
                let backend = &dialling.backend;
                // A balanced backend's servers have addresses only while its roster lasts.
                let roster = backend.roster.get().map(Weak::upgrade);
                if matches!(roster, Some(None)) {
                    return;
                }
                let mut deadline = Deadline::after(backend.config().connect_timeout);
                let opened = deadline.bound(backend.open(&key)).await;
                dialling.finish(opened.unwrap_or(Err(DialError::TimedOut)));
            }
        });
    }

    async fn open(&self, key: &Key<D>) -> Result<Greeted<D>, Failure<D>> {
        // A few waiters had better take turns at their key's connections. Closing another key's for
        // each of them would only make that key dial in its turn. Idle ones are of no use to them,
        // or they would not be waiting.
        let is_swamped = || {
            let Census { busy, waiting, .. } = self.census_of(key);
            waiting > busy
        };
        let claim = || match self.census_of(key) {
            Census { busy: 0, idle: 0, opening: ..=1, waiting: 1.., .. } => Claim::First,
            _ => Claim::Usual,
        };
        let stream = self
            .connect_or_shed(key.server(), claim, is_swamped)
            .await
            .map_err(DialError::Connect)?;
        let greeting = self.driver.greet(key.server(), key.identity(), stream);
        let mut greeted = greeting.await.map_err(DialError::Refused)?;
        // Another worker may be the first to have it.
        if let Greeted::Exclusive(link, _) = &mut greeted
            && let Some(stream) = link.socket()
        {
            stream.flushed().await;
        }
        Ok(greeted)
    }

    fn finish_dial(&self, dial: Dial<Carried<D>>, opened: Result<Greeted<D>, Failure<D>>) {
        match opened {
            Ok(Greeted::Multiplexed(connection)) => self.add_multiplexed(dial, connection),
            Ok(Greeted::Exclusive(mut stream, state)) => {
                let (key, mut id) = (Arc::clone(&dial.key), 0);
                let is_tls = stream.socket().is_some_and(|socket| socket.is_tls());
                let tag = self.tag(&key, contain(|| D::process(&state)).flatten(), is_tls);
                self.visit(|pool, call| {
                    pool.opened(call, dial, |given| {
                        id = given;
                        Connection {
                            stream,
                            state,
                            id: tag,
                            watch: self.new_watch(&key, given),
                            keeper: None,
                        }
                    });
                });
                // If no waiter has taken it, this sets its watch.
                self.inspect(&key, id);
            }
            Err(error) => {
                let (server, fault, error) =
                    (dial.key.server(), fault::<D>(&error), Arc::new(error));
                self.stats.dial_failures.count(fault);
                if self.visit(|pool, call| pool.dial_failed(call, dial, fault, Arc::clone(&error)))
                {
                    let (protocol, backend) = (self.protocol, &self.name);
                    let server =
                        self.server(server).map(|(_, address)| tracing::field::display(address));
                    tracing::warn!(%protocol, %backend, server, error = ?error.to_string(), "cannot connect");
                }
            }
        }
    }

    pub(super) fn start_close(&self, call: &mut Call<Carried<D>>, closing: Closing<Carried<D>>) {
        let (worker, reason) = (closing.worker(), closing.reason);
        self.stats.closes.count(reason);
        tracing::debug!(protocol = %self.protocol, backend = %self.name, ?reason, "closing a server connection");
        let (Connection { mut stream, state, id, keeper, .. }, receipt) = closing.into_parts();
        lock(&self.tags).remove(&id);
        if let (Some(keeper), Some(backend)) = (keeper, self.this.upgrade()) {
            return drop(keeper.send(Parting { backend, receipt: Some(receipt) }));
        }
        let Some(farewell) = contain(|| self.driver.farewell(&state, reason)).flatten() else {
            // An orderly close would keep the port for another minute.
            if reason == CloseReason::Shed && self.sheds_for_port.load(Ordering::Relaxed) {
                stream.socket().into_iter().for_each(Stream::reset);
            } else if is_given_up(reason) {
                stream.socket().into_iter().for_each(Stream::reset_if_backed_up);
            }
            drop(stream);
            return self.pool.closed(call, receipt);
        };
        self.spawn(worker, move |backend| {
            let parting = Parting { backend, receipt: Some(receipt) };
            async move {
                let mut deadline = Deadline::after(parting.backend.config().connect_timeout);
                if let Some(socket) = stream.socket()
                    && let Ok(Ok(())) = deadline.bound(socket.write_all(farewell)).await
                {
                    socket.linger(&mut deadline).await;
                }
                stream.socket().into_iter().for_each(Stream::reset_if_backed_up);
                drop(stream);
                drop(parting);
            }
        });
    }
}

/// Whether nobody is waiting any more for the server to get what was written to it.
fn is_given_up(reason: CloseReason) -> bool {
    use CloseReason::{Abandoned, ProtocolError, ServerLost, ServerTimeout};
    matches!(reason, Abandoned | ProtocolError | ServerLost | ServerTimeout)
}

fn fault<D: Driver>(error: &Failure<D>) -> Fault {
    match error {
        DialError::Refused(refusal) => contain(|| D::fault(refusal)).unwrap_or(Fault::Busy),
        DialError::Connect(error) if is_out_of_ports(error) => Fault::NoPort,
        DialError::Connect(error) if stillwell_net::is_exhaustion(error) => Fault::Exhausted,
        // A Unix socket's backlog is full.
        DialError::Connect(error) if error.kind() == io::ErrorKind::WouldBlock => Fault::Busy,
        DialError::Connect(_) | DialError::TimedOut | DialError::Dropped => Fault::Unreachable,
        DialError::OutOfService => Fault::Rejected,
    }
}

struct Dialling<D: Driver> {
    backend: Arc<Backend<D>>,
    dial: Option<Dial<Carried<D>>>,
}

impl<D: Driver> Dialling<D> {
    fn finish(mut self, opened: Result<Greeted<D>, Failure<D>>) {
        if let Some(dial) = self.dial.take() {
            let slot = dial.key.server();
            let (outcome, capacity) = match &opened {
                // A server can accept connections and fail all that follows, so this proves nothing.
                Ok(Greeted::Multiplexed(it)) => (None, Some(it.capacity)),
                Ok(Greeted::Exclusive(..)) => (None, None),
                Err(error) => (
                    (fault::<D>(error) == Fault::Unreachable).then_some(Outcome::Unreachable),
                    None,
                ),
            };
            let was = dial.key.reach();
            let key = Arc::clone(&dial.key);
            self.backend.finish_dial(dial, opened);
            if let Some(roster) = self.backend.roster() {
                roster.dialled(slot, outcome, capacity, key.reach() != was);
            }
        }
    }
}

impl<D: Driver> Drop for Dialling<D> {
    fn drop(&mut self) {
        if let Some(dial) = self.dial.take() {
            let error = Arc::new(DialError::Connect(io::Error::other("the attempt was cut short")));
            self.backend.visit(|pool, call| pool.dial_failed(call, dial, Fault::Busy, error));
        }
    }
}

pub(super) struct Parting<D: Driver> {
    backend: Arc<Backend<D>>,
    receipt: Option<Closed>,
}

impl<D: Driver> Drop for Parting<D> {
    fn drop(&mut self) {
        if let Some(receipt) = self.receipt.take() {
            self.backend.visit(|pool, call| pool.closed(call, receipt));
        }
    }
}
